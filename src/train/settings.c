#include "train/settings.h"

#include "base/numbers.h"
#include "data/dataset.h"

static const char *const optimizers[] = {"sgd", "adam", "adamw", "rmsprop", "lamb", "muon", nullptr};
static const char *const policies[] = {"constant", "step", "steps",  "poly",     "exp",
                                       "sigmoid",  "sgdr", "cosine", "onecycle", nullptr};

/* Averages with a weight of 1 on the past never move, and their bias correction divides by zero. */
#define BELOW_ONE 0.999999

const Option train_options[] = {
    INT_OPTION(TrainSettings, batch, .fallback = 1, .min = 1, .max = 1 << 20,
               .help = "samples for each update"),
    INT_OPTION(TrainSettings, subdivisions, .fallback = 1, .min = 1,
               .help = "passes that a batch is split into, to save memory; it must divide batch"),
    INT_OPTION(TrainSettings, epochs, .min = 1, .fallback_help = "none",
               .help = "the run's length, in passes over the training set"),
    INT_OPTION(TrainSettings, max_batches, .fallback_help = "none", .help = "the run's length, in updates"),
    INT_OPTION(TrainSettings, min_batches,
               .help = "adds epochs until a small set gets this many updates, unless the command line "
                       "gives a length without it"),

    CHOICE_OPTION(TrainSettings, optimizer, .choices = optimizers, .help = "the update rule"),
    FLAG_OPTION(TrainSettings, adam, .help = "darknet's way to write optimizer=adam"),
    FLOAT_OPTION(TrainSettings, learning_rate, .fallback = 0.001, .help = "the rate that the policy scales"),
    FLOAT_OPTION(TrainSettings, decay, .fallback = 0.0001,
                 .help = "weight decay; biases and the scales of norms have none"),
    FLOAT_OPTION(TrainSettings, momentum, .fallback = 0.9, .max = 1, .help = "for sgd, rmsprop and muon"),
    FLAG_OPTION(TrainSettings, nesterov, .help = "Nesterov's momentum, for sgd; muon always uses it"),
    FLOAT_OPTION(TrainSettings, dampening, .max = 1,
                 .help = "share of each gradient that is kept out of sgd's momentum"),
    FLOAT_OPTION(TrainSettings, B1, .fallback = 0.9, .max = BELOW_ONE,
                 .help = "how slowly Adam's mean gradient moves"),
    FLOAT_OPTION(TrainSettings, B2, .fallback = 0.999, .fallback_help = "0.999, or 0.99 for rmsprop",
                 .max = BELOW_ONE, .help = "how slowly the mean squared gradient moves"),
    FLOAT_OPTION(TrainSettings, eps, .fallback = 1e-8, .min = 1e-30,
                 .help = "added to the root of that mean"),
    FLAG_OPTION(TrainSettings, amsgrad, .help = "adam and adamw divide by the largest such mean so far"),
    FLOAT_OPTION(TrainSettings, clip_norm,
                 .help = "scales the gradients down until their joint 2-norm is at most this; 0 is off"),
    FLOAT_OPTION(TrainSettings, clip_value, .help = "then limits each one's magnitude to this; 0 is off"),
    INT_OPTION(TrainSettings, muon_steps, .fallback = 5, .min = 1, .max = 20,
               .help = "Newton-Schulz iterations for each update"),
    FLOAT_OPTION(TrainSettings, ema_alpha, .max = BELOW_ONE,
                 .help = "evaluate and save a running average of the weights, which keeps this share of "
                         "itself at each update; 0 is off"),

    CHOICE_OPTION(TrainSettings, policy, .choices = policies, .help = "how the rate changes over the run"),
    INT_OPTION(TrainSettings, burn_in, .help = "updates over which the rate first climbs from zero"),
    FLOAT_OPTION(TrainSettings, power, .fallback = 4, .help = "the exponent of burn_in's climb, and of poly"),
    INT_OPTION(TrainSettings, step, .fallback = 1, .min = 1,
               .help = "updates between the drops of policy=step; the midpoint of sigmoid"),
    FLOAT_OPTION(TrainSettings, scale, .fallback = 1, .help = "the factor of each drop of policy=step"),
    NUMBERS_OPTION(TrainSettings, steps, .whole = true, .min = INT32_MIN, .max = INT32_MAX,
                   .help = "the updates at which policy=steps changes the rate"),
    NUMBERS_OPTION(TrainSettings, scales, .help = "the factor at each of steps"),
    FLOAT_OPTION(TrainSettings, gamma, .fallback = 1,
                 .help = "the factor for each update of exp; the steepness of sigmoid"),
    INT_OPTION(TrainSettings, sgdr_cycle, .min = 1, .fallback_help = "the run's length",
               .help = "updates in the first cycle of sgdr"),
    INT_OPTION(TrainSettings, sgdr_mult, .fallback = 2, .min = 1,
               .help = "how many times longer each cycle of sgdr is than the one before"),
    FLOAT_OPTION(TrainSettings, learning_rate_min, .fallback = -1, .fallback_help = "1e-5 for sgdr, else 0",
                 .help = "the rate that sgdr and cosine fall to"),
    FLOAT_OPTION(TrainSettings, peak, .fallback = 0.3, .max = 1,
                 .help = "share of the run after which onecycle reaches learning_rate"),
    END_OPTIONS,
};

static bool check_optimizer(const Section *net, TrainSettings *settings, Error *error) {
    if (settings->adam && !section_find(net, "optimizer"))
        settings->optimizer = OPTIMIZER_ADAM;
    if (settings->adam && settings->optimizer != OPTIMIZER_ADAM)
        return FAIL_AT(error, section_place_of(net, "adam"), "adam=1 contradicts optimizer=%s; set adam=0",
                       optimizers[settings->optimizer]);
    if (settings->optimizer == OPTIMIZER_SGD && settings->nesterov && settings->dampening != 0)
        return FAIL_AT(error, section_place_of(net, "dampening"), "nesterov=1 needs dampening=0");
    if (settings->amsgrad && settings->optimizer != OPTIMIZER_ADAM && settings->optimizer != OPTIMIZER_ADAMW)
        return FAIL_AT(error, section_place_of(net, "amsgrad"),
                       "amsgrad=1 is for adam and adamw, not for optimizer=%s",
                       optimizers[settings->optimizer]);
    if (settings->optimizer == OPTIMIZER_RMSPROP && !section_find(net, "B2"))
        settings->B2 = 0.99F;
    return true;
}

bool train_settings_read(const Section *net, TrainSettings *settings, Error *error) {
    DataSettings data;
    if (!options_read(net, data_options, &data, error))
        return false;
    *settings = (TrainSettings){.seed = data.seed};
    if (!options_read(net, train_options, settings, error) || !check_optimizer(net, settings, error))
        return false;
    if (settings->batch % settings->subdivisions != 0)
        return FAIL_AT(error, section_place_of(net, "subdivisions"),
                       "batch=%d is not a multiple of subdivisions=%d; change one of them", settings->batch,
                       settings->subdivisions);
    if (settings->policy == POLICY_STEPS &&
        (settings->steps.count == 0 || settings->steps.count != settings->scales.count))
        return FAIL_AT(error, section_place_of(net, "policy"),
                       "policy=steps needs a list of steps and as many scales; there are %d and %d",
                       settings->steps.count, settings->scales.count);
    if (settings->learning_rate_min < 0)
        settings->learning_rate_min = settings->policy == POLICY_SGDR ? 1e-5F : 0;
    return true;
}

typedef struct {
    const char *key;
    bool is_read;
} KeyUse;

static void report_idle(const Section *net, const KeyUse *uses, int count, const char *chooser,
                        const char *choice) {
    for (const KeyUse *use = uses; use < uses + count; use++)
        if (!use->is_read && section_find(net, use->key))
            notice_at(section_place_of(net, use->key), "%s has no effect with %s=%s", use->key, chooser,
                      choice);
}

void train_settings_report_idle(const Section *net, const TrainSettings *settings) {
    bool sgd = settings->optimizer == OPTIMIZER_SGD, rmsprop = settings->optimizer == OPTIMIZER_RMSPROP,
         muon = settings->optimizer == OPTIMIZER_MUON;
    const KeyUse by_optimizer[] = {
        {"momentum", sgd || rmsprop || muon},
        {"nesterov", sgd || muon},
        {"dampening", sgd},
        {"B1", !sgd && !rmsprop},
        {"B2", !sgd},
        {"eps", !sgd},
        {"muon_steps", muon},
    };
    report_idle(net, by_optimizer, COUNT_OF(by_optimizer), "optimizer", optimizers[settings->optimizer]);

    Policy policy = settings->policy;
    const KeyUse by_policy[] = {
        {"power", policy == POLICY_POLY || settings->burn_in > 0},
        {"step", policy == POLICY_STEP || policy == POLICY_SIGMOID},
        {"scale", policy == POLICY_STEP},
        {"steps", policy == POLICY_STEPS},
        {"scales", policy == POLICY_STEPS},
        {"gamma", policy == POLICY_EXP || policy == POLICY_SIGMOID},
        {"sgdr_cycle", policy == POLICY_SGDR},
        {"sgdr_mult", policy == POLICY_SGDR},
        {"learning_rate_min", policy == POLICY_SGDR || policy == POLICY_COSINE},
        {"peak", policy == POLICY_ONECYCLE},
    };
    report_idle(net, by_policy, COUNT_OF(by_policy), "policy", policies[policy]);
}
