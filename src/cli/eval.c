/* nnc eval: a model's scores on one split of a data set. */
#include "base/clock.h"
#include "cli/command.h"
#include "cli/progress.h"
#include "data/source.h"
#include "tasks/feed.h"
#include "tasks/model_store.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    int split; /* a SplitKind, or -1 */
} EvalFlags;

static const Option flags_table[] = {
    CHOICE_OPTION(EvalFlags, split, .choices = split_names, .fallback = -1,
                  .fallback_help = "test, else val, else all of the data", .help = "the split to score"),
    END_OPTIONS,
};

static bool choose_split(const Model *model, Dataset *dataset, LoaderSetup *setup, int asked, Error *error) {
    /* The cfg's seed holds out the very samples that training did. Of other data it would pick others. */
    bool learned_from = dataset->fingerprint == model->data_fingerprint;
    if (learned_from)
        dataset_hold_out(dataset, &setup->settings);
    int split = asked >= 0 ? asked : SPLIT_TEST;
    while (asked < 0 && split > SPLIT_TRAIN && dataset->splits[split].count == 0)
        split--;
    setup->split = (SplitKind)split;
    if (dataset->splits[split].count == 0) {
        char *found = dataset_text(dataset);
        error_set(error, (Place){dataset->path, 0}, "there is no %s split (%s)%s", split_names[split], found,
                  split == SPLIT_VALIDATION && !learned_from
                      ? "; the samples that training held out are known only for the very data that it read"
                      : "");
        free(found);
        return false;
    }
    if (asked < 0 && split == SPLIT_TRAIN)
        notice("%s", learned_from
                         ? "the model learned from these very samples, so the scores flatter it"
                         : "scoring all the samples; any that the model learned from will flatter it");
    return true;
}

static bool show_progress(void *started, int64_t done, int64_t total) {
    if (progress_is_due())
        progress_show(done, "%" PRId64 " of %" PRId64 "  %.0f/s", done, total,
                      (double)done / (clock_seconds() - *(double *)started));
    return true;
}

static bool score(Model *model, Dataset *dataset, const Invocation *invocation, Error *error) {
    const EvalFlags *flags = invocation->flags;
    LoaderSetup setup = {
        .dataset = dataset, .preprocessing = model->preprocessing, .pool = invocation->device->pool};
    if (!options_read(&model->config->sections[0], data_options, &setup.settings, error) ||
        !model_match_classes(model, dataset, error) ||
        !choose_split(model, dataset, &setup, flags->split, error))
        return false;
    setup.settings.cache_mib = 0;
    double started = clock_seconds();
    EvaluationSetup job = {
        .loader = loader_for_evaluation(&setup, false, error),
        .split = &dataset->splits[setup.split],
        .batch = prediction_batch(model, invocation->device),
        .proceed = show_progress,
        .context = &started,
    };
    if (!job.loader)
        return false;
    preprocess_report_unscaled(&model->preprocessing, &job.split->samples->source->array);
    Evaluation evaluation;
    progress_start(0, job.split->count, invocation->quiet);
    bool scored = feed_check(model, job.loader, nullptr, error) &&
                  model->task->evaluate(model, &job, &evaluation, error);
    progress_clear();
    loader_destroy(job.loader);
    if (!scored)
        return false;

    bool whole = dataset->unsplit && !dataset->held_out;
    const char *split = whole ? "all" : split_names[setup.split];
    if (invocation->json) {
        json_t *result = evaluation_json(&evaluation);
        json_object_set_new(result, "split", json_string(split));
        print_json(result);
    } else {
        char *text = evaluation_text(&evaluation);
        printf("%s: %lld samples, %s\n", split, (long long)evaluation.samples, text);
        free(text);
    }
    return true;
}

static int run(const Invocation *invocation, Error *error) {
    Model *model = model_load(invocation->operands[0], invocation->device, error);
    bool scorable =
        model && (net_has_loss(model->net) || FAIL(error, "the model has no loss to score it by"));
    Dataset *dataset = scorable ? feed_open_data(model->config, model->task != &classify_task,
                                                 invocation->operands[1], error)
                                : nullptr;
    bool scored = dataset && score(model, dataset, invocation, error);
    dataset_close(dataset);
    model_destroy(model);
    return scored ? STATUS_DONE : STATUS_FAILED;
}

const Command eval_command = {
    .name = "eval",
    .usage = "WEIGHTS DATA [--split train|val|test]",
    .summary = "score a model on a data set",
    .flags = flags_table,
    .flags_size = sizeof(EvalFlags),
    .min_operands = 2,
    .max_operands = 2,
    .run = run,
};
