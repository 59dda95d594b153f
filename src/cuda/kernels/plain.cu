/* Products and convolutions by their definitions, with a thread for each result. */
#include "cuda/kernels/window.h"

typedef struct {
    Product shape;
    const void *a, *b, *c;
} PlainProduct;

KERNEL(plain_product, PlainProduct, job) {
    const Product *shape = &job->shape;
    EACH_INDEX (index, (int64_t)shape->count * shape->rows * shape->columns) {
        Pixel place = pixel_at(index, shape->rows, shape->columns);
        int64_t a = place.image * shape->a_next + place.y * (shape->transpose_a ? 1 : shape->a_step);
        int64_t b = place.image * shape->b_next + place.x * (shape->transpose_b ? shape->b_step : 1);
        int64_t c = place.image * shape->c_next + place.y * shape->c_step + place.x;
        float sum = 0;
        for (int64_t term = 0; term < shape->depth; term++)
            sum += load_value(job->a, a + term * (shape->transpose_a ? shape->a_step : 1), shape->type) *
                   load_value(job->b, b + term * (shape->transpose_b ? 1 : shape->b_step), shape->type);
        float before = shape->beta == 0 ? 0 : shape->beta * load_value(job->c, c, shape->c_type);
        store_value(job->c, c, shape->c_type, shape->alpha * sum + before);
    }
}

void multiply_plainly(Device *device, const void *product, const Operand *operands) {
    PlainProduct job = {*(const Product *)product, operands[0].data, operands[1].data, operands[2].data};
    LAUNCH(device, plain_product,
           blocks_for(device, (int64_t)job.shape.count * job.shape.rows * job.shape.columns), &job);
}

typedef struct {
    Filtering shape;
    const void *tensors[FILTER_TENSORS];
    int64_t count;
    int group_inputs, group_outputs;
} PlainFiltering;

FORMULA float value_of(const PlainFiltering *job, FilterTensor tensor, int64_t at) {
    return load_value(job->tensors[tensor], at, job->shape.type);
}

FORMULA float weight_of(const PlainFiltering *job, int64_t output, int tap_y, int tap_x, int input) {
    const Window *window = &job->shape.window;
    return value_of(job, FILTER_WEIGHTS,
                    ((output * window->y.taps + tap_y) * window->x.taps + tap_x) * job->group_inputs + input);
}

FORMULA float output_at(const PlainFiltering *job, uint32_t index) {
    const Filtering *shape = &job->shape;
    const Window *window = &shape->window;
    Pixel pixel = pixel_at(index / shape->outputs, window->y.outputs, window->x.outputs);
    int output = (int)(index % shape->outputs), first = output / job->group_outputs * job->group_inputs;
    float sum = 0;
    EACH_TAP (&window->y, pixel.y, tap_y, y)
        EACH_TAP (&window->x, pixel.x, tap_x, x)
            for (int input = 0; input < job->group_inputs; input++)
                sum += value_of(job, FILTER_INPUT,
                                input_row(window, pixel.image, y, x) * shape->inputs + first + input) *
                       weight_of(job, output, tap_y, tap_x, input);
    return sum;
}

FORMULA float input_at(const PlainFiltering *job, uint32_t index) {
    const Filtering *shape = &job->shape;
    const Window *window = &shape->window;
    Pixel pixel = pixel_at(index / shape->inputs, window->y.inputs, window->x.inputs);
    int input = (int)(index % shape->inputs), first = input / job->group_inputs * job->group_outputs;
    float sum = 0;
    EACH_OUTPUT_OVER (&window->y, pixel.y, y, tap_y)
        EACH_OUTPUT_OVER (&window->x, pixel.x, x, tap_x)
            for (int output = first; output < first + job->group_outputs; output++)
                sum += value_of(job, FILTER_OUTPUT,
                                output_row(window, pixel.image, y, x) * shape->outputs + output) *
                       weight_of(job, output, tap_y, tap_x, input % job->group_inputs);
    return sum;
}

FORMULA float weight_at(const PlainFiltering *job, uint32_t index) {
    const Filtering *shape = &job->shape;
    const Window *window = &shape->window;
    Pixel tap = pixel_at(index / job->group_inputs, window->y.taps, window->x.taps);
    int output = tap.image,
        input = output / job->group_outputs * job->group_inputs + (int)(index % job->group_inputs);
    float total = 0;
    for (int image = 0; image < shape->batch; image++) {
        float sum = 0;
        for (int down = 0; down < window->y.outputs; down++)
            for (int across = 0; across < window->x.outputs; across++) {
                int y = input_under(&window->y, down, tap.y), x = input_under(&window->x, across, tap.x);
                if (is_inside(&window->y, y) && is_inside(&window->x, x))
                    sum +=
                        value_of(job, FILTER_INPUT, input_row(window, image, y, x) * shape->inputs + input) *
                        value_of(job, FILTER_OUTPUT,
                                 output_row(window, image, down, across) * shape->outputs + output);
            }
        total += sum;
    }
    return total;
}

KERNEL(plain_filtering, PlainFiltering, job) {
    FilterTensor result = job->shape.result;
    EACH_INDEX (index, job->count)
        store_value(job->tensors[result], index, job->shape.type,
                    result == FILTER_OUTPUT  ? output_at(job, index)
                    : result == FILTER_INPUT ? input_at(job, index)
                                             : weight_at(job, index));
}

void filter_plainly(Device *device, const void *filtering, const Operand *operands) {
    const Filtering *shape = (const Filtering *)filtering;
    PlainFiltering job = {*shape,
                          {operands[0].data, operands[1].data, operands[2].data},
                          operands[shape->result].count,
                          shape->inputs / shape->groups,
                          shape->outputs / shape->groups};
    LAUNCH(device, plain_filtering, blocks_for(device, job.count), &job);
}
