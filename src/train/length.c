#include "train/length.h"

#include "base/memory.h"
#include "base/numbers.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

bool key_gives_length(const char *key) {
    return strcmp(key, "epochs") == 0 || strcmp(key, "max_batches") == 0;
}

bool key_follows_length(const char *key) {
    return strcmp(key, "burn_in") == 0 || strcmp(key, "steps") == 0 || strcmp(key, "step") == 0 ||
           strcmp(key, "sgdr_cycle") == 0;
}

int64_t epoch_end(int64_t epochs, int64_t samples, int batch) {
    return divide_up(epochs * samples, batch);
}

static double number_at(const Section *net, const char *key) {
    const Entry *entry = section_find(net, key);
    return entry ? strtod(entry->value, nullptr) : 0;
}

WrittenLength length_as_written(const Section *net) {
    return (WrittenLength){number_at(net, "epochs"), number_at(net, "max_batches"),
                           number_at(net, "min_batches")};
}

/* The epochs, or as many more as it takes to reach min_batches. */
static double enough_epochs(WrittenLength length, int64_t samples, int batch) {
    bool enough = ceil(length.epochs * (double)samples / batch) >= length.min_batches;
    return enough ? length.epochs : ceil(length.min_batches * batch / (double)samples);
}

double length_in_steps(WrittenLength length, int64_t samples, int batch) {
    return length.epochs > 0 ? ceil(enough_epochs(length, samples, batch) * (double)samples / batch)
                             : length.max_batches;
}

static bool overridden(const Section *net, const char *key) {
    return entry_is_override(section_find(net, key));
}

/* Rewrites a key of the cfg as these numbers times `factor`. A count of updates never shrinks to none. */
static void scale_key(Section *net, const char *key, const double *numbers, int count, double factor) {
    const Entry *entry = section_find(net, key);
    if (!entry || overridden(net, key) || count == 0)
        return;
    char *text = nullptr;
    for (int i = 0; i < count; i++) {
        double scaled = numbers[i] > 0 ? CLAMP(round(numbers[i] * factor), 1, INT_MAX) : numbers[i];
        append_text(&text, "%s%.0f", i > 0 ? "," : "", scaled);
    }
    section_set(net, key, text, entry->place);
    free(text);
}

static void scale_schedule(Section *net, const TrainSettings *settings, double factor) {
    scale_key(net, "burn_in", &(double){settings->burn_in}, 1, factor);
    scale_key(net, "step", &(double){settings->step}, 1, factor);
    scale_key(net, "sgdr_cycle", &(double){settings->sgdr_cycle}, 1, factor);
    scale_key(net, "steps", settings->steps.items, settings->steps.count, factor);
}

/* Removes the cfg's length if the command line gives one in the other unit. */
static bool keep_one_length(Section *net, Error *error) {
    if (overridden(net, "epochs") != overridden(net, "max_batches"))
        section_remove(net, overridden(net, "epochs") ? "max_batches" : "epochs");
    const Entry *epochs = section_find(net, "epochs");
    const Entry *steps = section_find(net, "max_batches");
    if (epochs && steps)
        return FAIL_AT(error, epochs->place, "epochs and max_batches both give the run's length; keep one");
    if (!epochs && number_at(net, "max_batches") == 0)
        return FAIL_AT(error, steps ? steps->place : net->place,
                       "there is nothing to train without a length; add epochs=N or max_batches=N");
    return true;
}

static void lengthen_short_run(Section *net, TrainSettings *settings, int64_t samples) {
    if (!settings->epochs || (overridden(net, "epochs") && !overridden(net, "min_batches")))
        return;
    double epochs = MIN(enough_epochs(length_as_written(net), samples, settings->batch), INT_MAX);
    settings->epochs = (int)epochs;
    section_set_number(net, "epochs", settings->epochs);
}

bool length_resolve(Section *net, WrittenLength written, int64_t samples, TrainSettings *settings,
                    Error *error) {
    if (!train_settings_read(net, settings, error) || !keep_one_length(net, error) ||
        !train_settings_read(net, settings, error))
        return false;
    lengthen_short_run(net, settings, samples);
    int64_t steps =
        settings->epochs ? epoch_end(settings->epochs, samples, settings->batch) : settings->max_batches;
    if (steps > INT_MAX)
        return FAIL_AT(error, section_find(net, "epochs")->place,
                       "epochs=%d comes to more than %d updates; ask for fewer", settings->epochs, INT_MAX);
    double written_steps = length_in_steps(written, samples, settings->batch);
    if (written_steps > 0 && written_steps != (double)steps)
        scale_schedule(net, settings, (double)steps / written_steps);
    if (!settings->epochs && overridden(net, "min_batches"))
        notice("min_batches has no effect with max_batches");
    section_remove(net, "min_batches");
    if (!train_settings_read(net, settings, error))
        return false;
    settings->max_batches = (int)steps;
    if (settings->burn_in > steps)
        notice("burn_in=%d is more than the run's %d steps, so the rate never reaches learning_rate",
               settings->burn_in, settings->max_batches);
    return true;
}
