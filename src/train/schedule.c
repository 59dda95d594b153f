#include "train/schedule.h"

#include "base/numbers.h"

#include <math.h>

/* Where PyTorch's OneCycleLR starts and ends, as shares of its peak. */
constexpr double ONECYCLE_START = 1 / 25.0;
constexpr double ONECYCLE_END = 1 / 25e4;

/* `done` as a share of `total`, from 0 to 1. */
static double share(double done, double total) {
    return total > 0 ? CLAMP(done / total, 0, 1) : 0;
}

/* Half a cosine wave, from `from` at progress 0 to `to` at 1. */
static double ease(double from, double to, double progress) {
    return to + (from - to) * (1 + cos(M_PI * progress)) / 2;
}

static double product_of_scales(const TrainSettings *settings, double step) {
    double product = 1;
    for (int i = 0; i < settings->steps.count && settings->steps.items[i] <= step; i++)
        product *= settings->scales.items[i];
    return product;
}

static double progress_in_cycle(const TrainSettings *settings, double step) {
    double cycle = settings->sgdr_cycle ? settings->sgdr_cycle : settings->max_batches;
    if (cycle == 0)
        return 0;
    if (settings->sgdr_mult == 1)
        return (fmod(step - 1, cycle) + 1) / cycle;
    while (step > cycle) {
        step -= cycle;
        cycle *= settings->sgdr_mult;
    }
    return step / cycle;
}

static double onecycle_peak(const TrainSettings *settings) {
    return (double)settings->peak * settings->max_batches;
}

static double onecycle_factor(const TrainSettings *settings, double step) {
    double peak = MAX(onecycle_peak(settings), 1);
    if (step < peak)
        return ease(ONECYCLE_START, 1, share(step - 1, peak - 1));
    return ease(1, ONECYCLE_END, share(step - peak, settings->max_batches - peak));
}

double schedule_rate(const TrainSettings *settings, int64_t step) {
    double rate = settings->learning_rate;
    double lowest = MIN(settings->learning_rate_min, rate);
    double n = (double)step;
    if (step < settings->burn_in)
        return rate * pow(n / settings->burn_in, settings->power);
    switch (settings->policy) {
    case POLICY_CONSTANT: break;
    case POLICY_STEP: return rate * pow(settings->scale, floor(n / settings->step));
    case POLICY_STEPS: return rate * product_of_scales(settings, n);
    case POLICY_POLY: return rate * pow(1 - share(n, settings->max_batches), settings->power);
    case POLICY_EXP: return rate * pow(settings->gamma, n);
    case POLICY_SIGMOID: return rate / (1 + exp(settings->gamma * (n - settings->step)));
    case POLICY_SGDR: return ease(rate, lowest, progress_in_cycle(settings, n));
    case POLICY_COSINE:
        return ease(rate, lowest,
                    share(n - 1 - settings->burn_in, settings->max_batches - settings->burn_in));
    case POLICY_ONECYCLE: return rate * onecycle_factor(settings, n);
    }
    return rate;
}

bool schedule_warming_up(const TrainSettings *settings, int64_t step) {
    return step < settings->burn_in ||
           (settings->policy == POLICY_ONECYCLE && (double)step < onecycle_peak(settings));
}
