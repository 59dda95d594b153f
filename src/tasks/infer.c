#include "tasks/infer.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

bool infer_check(const Model *model, Error *error) {
    const Net *net = model->net;
    if (!model->settings.mirror_average ||
        (net_input_shape(net).channels_last && net_input_count(net) == 1 && net_has_loss(net) &&
         shape_channels(net_output_shape(net)) == shape_sample_count(net_output_shape(net))))
        return true;
    return FAIL_AT(error, section_find(model->config->sections, "mirror_average")->place,
                   "mirror_average is for nets that give scores to one picture as a whole; remove it");
}

static float *copy_of(const float *values, Shape shape) {
    size_t count = (size_t)shape_count(shape);
    return memcpy(allocate(count, sizeof *values), values, count * sizeof *values);
}

static void swap_pixels(float *one, float *other, int channels) {
    for (int channel = 0; channel < channels; channel++) {
        float value = one[channel];
        one[channel] = other[channel];
        other[channel] = value;
    }
}

static void mirror_input(Net *net, Loader *loader) {
    if (loader && loader_device_bytes(loader)) {
        loader_mirror_on_device(loader);
        return;
    }
    Shape shape = net_input_shape(net);
    int64_t width = shape_width(shape);
    int channels = shape_channels(shape);
    float *line = net_input(net);
    for (const float *end = line + shape_count(shape); line < end; line += width * channels)
        for (int64_t x = 0; x < width / 2; x++)
            swap_pixels(line + x * channels, line + (width - 1 - x) * channels, channels);
}

/* Gives the outputs for the mirrored input, which it then puts back. The caller frees them. */
static float *run_mirrored(Net *net, Loader *loader) {
    mirror_input(net, loader);
    net_forward(net, &(Pass){});
    float *outputs = copy_of(net_output(net), net_output_shape(net));
    mirror_input(net, loader);
    return outputs;
}

bool infer(Model *model, Loader *loader, bool scored, Error *error) {
    float *mirrored = model->settings.mirror_average ? run_mirrored(model->net, loader) : nullptr;
    net_forward(model->net, &(Pass){.scored = scored});
    float *outputs = (float *)net_output(model->net);
    for (int64_t i = 0; mirrored && i < shape_count(net_output_shape(model->net)); i++)
        outputs[i] = (outputs[i] + mirrored[i]) / 2;
    free(mirrored);
    return net_wait(model->net, error);
}
