#include "cli/command.h"

#include "base/file.h"
#include "base/numbers.h"
#include "compute/view.h"
#include "data/augment.h"
#include "formats/json.h"
#include "tasks/model_store.h"
#include "tasks/room.h"
#include "train/settings.h"

#include <string.h>

/* The rest of darknet's [net] keys. */
static const Option darknet_options[] = {
    UNUSED_OPTION(seen),
    UNUSED_OPTION(max_epochs),
    UNUSED_OPTION(try_fix_nan),
    UNUSED_OPTION(loss_scale),
    UNUSED_OPTION(optimized_memory),
    UNUSED_OPTION(workspace_size_limit_MB),
    UNUSED_OPTION(use_cuda_graph),
    UNUSED_OPTION(max_chart_loss),
    UNUSED_OPTION(show_receptive_field),
    UNUSED_OPTION(notruth),
    UNUSED_OPTION(resize_step),
    UNUSED_OPTION(dynamic_minibatch),
    UNUSED_OPTION(mosaic_bound),
    UNUSED_OPTION(augment_speed),
    UNUSED_OPTION(sequential_subdivisions),
    UNUSED_OPTION(seq_scales),
    UNUSED_OPTION(contrastive_jit_flip),
    UNUSED_OPTION(contrastive_color),
    UNUSED_OPTION(num_sigmas_reject_badlabels),
    OFF_OPTION(time_steps, 1),
    OFF_OPTION(blur, 0),
    OFF_OPTION(gaussian_noise, 0),
    OFF_OPTION(track, 0),
    OFF_OPTION(contrastive, 0),
    OFF_OPTION(unsupervised, 0),
    OFF_OPTION(attention, 0),
    OFF_OPTION(adversarial_lr, 0),
    OFF_OPTION(weights_reject_freq, 0),
    OFF_OPTION(equidistant_point, 0),
    OFF_OPTION(badlabels_rejection_percentage, 0),
    OFF_OPTION(random, 0),
    OFF_OPTION(center, 0),
    OFF_OPTION(clip, 0),
    OFF_OPTION(min_ratio, 1),
    OFF_OPTION(max_ratio, 2),
    END_OPTIONS,
};

const Option *const net_section_tables[] = {
    net_options,          model_options, preprocessing_options, train_options, data_options,
    augmentation_options, plan_options,  darknet_options,       nullptr,
};

bool apply_overrides(Config *config, const Invocation *invocation, Error *error) {
    for (int i = 0; i < invocation->override_count; i++)
        if (!config_override(config, invocation->overrides[i], error))
            return false;
    return options_check_keys(&config->sections[0], net_section_tables, error);
}

/* The name decides where it can, so that a damaged file is refused as what it was meant to be. */
bool is_model(const char *path) {
    if (path_is_folder(path) || path_has_extension(path, ".safetensors"))
        return true;
    Mapping mapping;
    Error unreadable;
    if (path_has_extension(path, ".cfg") || !file_map(path, &mapping, &unreadable))
        return false;
    bool binary = mapping.data && memchr(mapping.data, '\0', MIN(mapping.bytes, sizeof(uint64_t)));
    file_unmap(&mapping);
    return binary;
}

Model *open_cfg_or_model(const Invocation *invocation, Error *error) {
    const char *path = invocation->operands[0];
    Safetensors *file = nullptr;
    Config *config = nullptr;
    if (is_model(path)) {
        file = model_open_file(path, error);
        config = file ? model_stored_config(file, error) : nullptr;
    } else {
        config = config_load(path, error);
    }
    if (config && apply_overrides(config, invocation, error))
        return file ? model_restore(file, config, invocation->device, error)
                    : model_create(config, nullptr, invocation->device, error);
    config_destroy(config);
    safetensors_close(file);
    return nullptr;
}

int prediction_batch(const Model *model, const Device *device) {
    enum { INPUT_VALUES = 1 << 20, ACCELERATOR_FACTOR = 16, MAX_BATCH = 128 };
    int64_t fitting = INPUT_VALUES / shape_sample_count(net_input_shape(model->net));
    if (device->accelerator)
        fitting *= ACCELERATOR_FACTOR;
    return room_for_prediction(model->net, device,
                               (int)CLAMP(fitting, pool_threads(device->pool), MAX_BATCH));
}

void print_classes(FILE *stream, const Names *classes, const int *sizes) {
    enum { MAX_SHOWN = 20 };
    for (int i = 0; i < MIN(classes->count, MAX_SHOWN); i++) {
        fprintf(stream, "%s%s", i ? ", " : "", classes->items[i]);
        if (sizes)
            fprintf(stream, " (%d)", sizes[i]);
    }
    fputs(classes->count > MAX_SHOWN ? ", ...\n" : "\n", stream);
}

int64_t count_parameters(const Net *net) {
    int64_t count = 0;
    for (int layer = 0; layer < net_layer_count(net); layer++)
        count += net_layer_report(net, layer).parameters;
    return count;
}

json_t *shape_json(Shape shape) {
    if (shape_is_image(shape))
        return json_pack("[i,i,i]", shape_channels(shape), shape_height(shape), shape_width(shape));
    json_t *sizes = json_array();
    for (int axis = 1; axis < shape.rank; axis++)
        json_array_append_new(sizes, json_integer(shape.sizes[axis]));
    return sizes;
}

json_t *layer_json(LayerReport layer) {
    return json_pack("{s:s, s:o*, s:o, s:I, s:I}", "type", layer.type, "name",
                     layer.name ? json_text(layer.name) : nullptr, "output", shape_json(layer.output),
                     "parameters", (json_int_t)layer.parameters, "flops", (json_int_t)layer.forward_flops);
}

void print_message(const char *message) {
    fprintf(stderr, "nnc: %s\n", message);
}

void print_json(json_t *object) {
    json_dumpf(object, stdout, JSON_COMPACT | JSON_REAL_PRECISION(15));
    putchar('\n');
    json_decref(object);
}
