/* Setting a run up. loop.c runs it. */
#include "train/run.h"

#include "base/file.h"
#include "base/memory.h"
#include "tasks/automatic.h"
#include "tasks/feed.h"
#include "tasks/model_store.h"
#include "train/advice.h"
#include "train/checkpoint.h"
#include "train/resume.h"
#include "train/whiten.h"

#include <stdlib.h>
#include <string.h>

/* What setting up needs and the run does not keep. */
typedef struct {
    const RunRequest *request;
    Config *config; /* until a model takes it over */
    TrainSettings settings;
    Safetensors *checkpoint;
    Config *stored_config;
    int64_t steps;
} Setup;

static Config *hand_over(Config **config) {
    Config *taken = *config;
    *config = nullptr;
    return taken;
}

static bool open_data(Run *run, Setup *setup, Error *error) {
    Section *net = &setup->config->sections[0];
    if (!options_read(net, data_options, &run->data_settings, error))
        return false;
    run->dataset =
        feed_open_data(setup->config, !automatic_wants_labels(setup->config), setup->request->data, error);
    if (!run->dataset)
        return false;
    dataset_hold_out(run->dataset, &run->data_settings);
    if (run_samples(run) == 0)
        return FAIL_AT(error, (Place){.file = run->dataset->path}, "there is no training split here");
    return length_resolve(net, setup->request->written, run_samples(run), &setup->settings, error);
}

static bool fill_batch(void *context, int64_t pass, Error *error) {
    Run *run = context;
    int64_t position = pass * settings_pass_size(&run->stepper.settings);
    return run->model->task->fill_batch(run->model, run->training, position, error);
}

static LoaderSetup loader_setup(const Run *run, const Setup *setup, SplitKind split) {
    return (LoaderSetup){run->dataset, split, run->model->preprocessing, run->data_settings,
                         setup->request->device->pool};
}

static bool open_loaders(Run *run, const Setup *setup, Error *error) {
    const Model *model = run->model;
    if (!augmentation_read(&run->augmentation, &model->config->sections[0], &model->preprocessing, error))
        return false;
    if (!dataset_resizable(run->dataset))
        augmentation_drop_colour(&run->augmentation);
    LoaderSetup training = loader_setup(run, setup, SPLIT_TRAIN);
    run->training = loader_for_training(&training, &run->augmentation, error);
    if (!run->training || !feed_check(model, run->training, &run->augmentation, error))
        return false;
    if (run->dataset->splits[SPLIT_VALIDATION].count == 0)
        return true;
    LoaderSetup validation = loader_setup(run, setup, SPLIT_VALIDATION);
    run->validation = loader_for_evaluation(&validation, true, error);
    return run->validation && feed_check(model, run->validation, nullptr, error);
}

/*
 * A lack of memory is to show now and not after an epoch. An accelerator also runs the plan once, since its
 * libraries take memory of their own at first use.
 */
static bool try_validation(Run *run, Error *error) {
    Stepper *stepper = &run->stepper;
    int batch = MIN(settings_pass_size(&stepper->settings), loader_split(run->validation)->count);
    if (!net_plan(stepper->net, NET_PREDICT, batch, error))
        return false;
    if (stepper->device->accelerator)
        net_forward(stepper->net, &(Pass){.scored = true});
    return stepper_plan(stepper, error);
}

static bool open_stepper(Run *run, const Setup *setup, Error *error) {
    Net *net = run->model->net;
    if (!net_has_loss(net))
        return FAIL_AT(error, (Place){.file = run->model->config->file},
                       "the net has no loss to train on; end it with a [softmax] layer or a [cost]");
    if (!stepper_open(&run->stepper, net, setup->request->device, &setup->settings, error))
        return false;
    run->stepper.fill = fill_batch;
    run->stepper.context = run;
    run->stepper.steps = setup->steps;
    return !run->validation || try_validation(run, error);
}

/* That reads every sample, which is in vain for a run with less than an epoch to go. */
static bool move_data_to_device(Run *run, Error *error) {
    const Stepper *stepper = &run->stepper;
    if ((stepper->settings.max_batches - stepper->steps) * stepper->settings.batch < run_samples(run))
        return true;
    int batch = settings_pass_size(&stepper->settings);
    return feed_move_to_device(run->model, run->training, stepper->device, batch, error) &&
           (!run->validation ||
            feed_move_to_device(run->model, run->validation, stepper->device, batch, error));
}

static bool write_config(const Run *run, Error *error) {
    char *text = config_text(run->model->config);
    bool written = file_write(run->folder.config, text, strlen(text), error);
    free(text);
    return written;
}

/* The checkpoint of step 0 tests the disk, and lets even a run that is killed at once be resumed. */
static bool fill_new_folder(Run *run, Error *error) {
    checkpoint_start_average(run);
    return checkpoint_save(run, error) && write_config(run, error);
}

static bool start(Run *run, Setup *setup, Error *error) {
    const RunRequest *request = setup->request;
    if (!request->out && run_folder_defaults_into(request->data))
        return FAIL(error, "the run would be written inside the data, %s; choose a folder with --out",
                    request->data);
    if (!resume_overrides(request, &run->history, error) || !open_data(run, setup, error))
        return false;
    run->model =
        model_start(hand_over(&setup->config), run->dataset, request->weights, request->device, error);
    if (!run->model || !open_loaders(run, setup, error) || !open_stepper(run, setup, error))
        return false;
    LoaderSetup training = loader_setup(run, setup, SPLIT_TRAIN);
    if (!request->weights && !whiten_first_layer(run->model, &training, error))
        return false;
    if (!move_data_to_device(run, error))
        return false;
    request->before_writing();
    if (run_folder_claim(&run->folder, request->out, run->model->config->file, error) &&
        fill_new_folder(run, error)) {
        advise_on(run);
        return true;
    }
    run_folder_abandon(&run->folder);
    return false;
}

static bool open_checkpoint(Run *run, Setup *setup, Error *error) {
    if (!run_folder_reopen(&run->folder, setup->request->out, setup->config->file, error))
        return false;
    setup->checkpoint = model_open_file(run->folder.last, error);
    if (!setup->checkpoint ||
        !checkpoint_read_history(setup->checkpoint, &setup->steps, &run->history, error))
        return false;
    setup->stored_config = model_stored_config(setup->checkpoint, error);
    return setup->stored_config != nullptr;
}

static bool check_same_data(const Run *run, Error *error) {
    if (run->model->data_fingerprint == run->dataset->fingerprint)
        return true;
    return FAIL_AT(
        error, (Place){.file = run->dataset->path},
        "this is not the data that %s was trained on, or it has changed; to learn from it, start a "
        "new run with --weights %s",
        run->folder.path, run->folder.path);
}

/* Building the requested net fills in its automatic values, so that it can be compared. */
static bool check_same_config(Run *run, Setup *setup, Error *error) {
    automatic_inherit(setup->config, run->model);
    Model *requested = model_create(hand_over(&setup->config), run->dataset, setup->request->device, error);
    bool same = requested && resume_config(run->model->config, requested->config, error);
    model_destroy(requested);
    return same;
}

static bool resume(Run *run, Setup *setup, Error *error) {
    if (!open_checkpoint(run, setup, error) || !resume_overrides(setup->request, &run->history, error) ||
        !open_data(run, setup, error))
        return false;
    WrittenLength before = length_as_written(&setup->stored_config->sections[0]);
    run->model =
        model_restore(setup->checkpoint, hand_over(&setup->stored_config), setup->request->device, error);
    setup->checkpoint = nullptr;
    if (!run->model || !check_same_data(run, error) || !check_same_config(run, setup, error) ||
        !open_loaders(run, setup, error) || !open_stepper(run, setup, error) ||
        !checkpoint_read_optimizer(run, error) || !move_data_to_device(run, error))
        return false;
    if (run_finished(run))
        return true;
    if (setup->request->weights)
        notice("--weights has no effect with --resume: the run goes on from its own checkpoint");
    double steps_before = length_in_steps(before, run_samples(run), setup->settings.batch);
    if (steps_before != setup->settings.max_batches)
        notice(
            "the length changes from %.0f to %d steps; the rate now follows the schedule of a run that long",
            steps_before, setup->settings.max_batches);
    setup->request->before_writing();
    return run_folder_rewind_log(&run->folder, setup->steps, error) && write_config(run, error);
}

Run *run_open(const RunRequest *request, Error *error) {
    Run *run = allocate(1, sizeof *run);
    Setup setup = {.request = request, .config = request->config};
    bool opened = request->resume ? resume(run, &setup, error) : start(run, &setup, error);
    config_destroy(setup.config);
    config_destroy(setup.stored_config);
    safetensors_close(setup.checkpoint);
    if (opened)
        return run;
    run_close(run);
    return nullptr;
}

void run_close(Run *run) {
    if (!run)
        return;
    run_folder_close(&run->folder);
    json_decref(run->history.overrides);
    json_decref(run->history.stored);
    pages_release(&run->unsaved_best);
    stepper_close(&run->stepper);
    loader_destroy(run->validation);
    loader_destroy(run->training);
    model_destroy(run->model);
    dataset_close(run->dataset);
    free(run);
}
