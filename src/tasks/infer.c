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

static void mirror(Shape shape, const float *from, float *to) {
    int64_t width = shape_width(shape);
    int64_t channels = shape_channels(shape);
    for (int64_t line = 0; line < (int64_t)shape_batch(shape) * shape_height(shape); line++)
        for (int64_t x = 0; x < width; x++)
            memcpy(to + (line * width + x) * channels, from + (line * width + width - 1 - x) * channels,
                   (size_t)channels * sizeof *to);
}

/* Gives the outputs for the mirrored input, which it then puts back. The caller frees them. */
static float *run_mirrored(Net *net) {
    Shape shape = net_input_shape(net);
    float *pictures = copy_of(net_input(net), shape);
    mirror(shape, pictures, net_input(net));
    net_forward(net, &(Pass){0});
    float *outputs = copy_of(net_output(net), net_output_shape(net));
    memcpy(net_input(net), pictures, (size_t)shape_count(shape) * sizeof *pictures);
    free(pictures);
    return outputs;
}

bool infer(Model *model, bool scored, Error *error) {
    float *mirrored = model->settings.mirror_average ? run_mirrored(model->net) : NULL;
    net_forward(model->net, &(Pass){.scored = scored});
    float *outputs = (float *)net_output(model->net);
    for (int64_t i = 0; mirrored && i < shape_count(net_output_shape(model->net)); i++)
        outputs[i] = (outputs[i] + mirrored[i]) / 2;
    free(mirrored);
    return net_wait(model->net, error);
}
