/* Convolution: a library does the products, on bare operands, and a transfer then takes them through the
 * Sink. */
#include "base/numbers.h"
#include "cuda/operations.h"

enum { ALIGNMENT = 256, MATRIX_GRAIN = 8 };

typedef enum {
    POINTWISE, /* the input is a matrix already */
    UNFOLDED,  /* too few channels for cuDNN's tiles, so it is copied into one */
    FILTERED,
} Method;

/* Input and output are those of the convolution itself, also where the layer is its adjoint. */
typedef struct {
    Method method;
    const ConvolutionShape *shape;
    ElementType type;
    int64_t input_rows, output_rows;
    int depth, width; /* the weights of one output, and how many are stored */
} Layout;

static Layout layout_of(const Device *device, const ConvolutionShape *shape) {
    Slide y = shape->window.y, x = shape->window.x;
    int depth = y.taps * x.taps * (shape->inputs / shape->groups);
    int width = (int)round_up(depth, MATRIX_GRAIN);
    int64_t rows = (int64_t)shape->batch * y.outputs * x.outputs;
    Method method = FILTERED;
    if (shape->groups == 1 && slide_keeps_positions(&y) && slide_keeps_positions(&x))
        method = POINTWISE;
    else if (shape->groups == 1 && shape->inputs < MATRIX_GRAIN && rows * width <= INT32_MAX)
        method = UNFOLDED;
    return (Layout){method,
                    shape,
                    device->precision,
                    (int64_t)shape->batch * y.inputs * x.inputs,
                    rows,
                    depth,
                    method == UNFOLDED ? width : depth};
}

static size_t bytes_of(const Layout *layout, int64_t count) {
    return (size_t)round_up(count * (int64_t)element_bytes(layout->type), ALIGNMENT);
}

static size_t weight_bytes(const Layout *layout) {
    return bytes_of(layout, (int64_t)layout->shape->outputs * layout->width);
}

static size_t matrix_bytes(const Layout *layout) {
    return layout->method == UNFOLDED ? bytes_of(layout, layout->output_rows * layout->width) : 0;
}

/* The workspace has a matrix and then a result. What is saved is the input's matrix, or a packed gradient. */
ConvolutionBytes cuda_convolution_bytes(Device *device, const ConvolutionShape *shape) {
    Layout layout = layout_of(device, shape);
    int64_t result = MAX(layout.input_rows * shape->inputs, layout.output_rows * shape->outputs);
    size_t saved = layout.method == FILTERED ? weight_bytes(&layout) : matrix_bytes(&layout);
    return (ConvolutionBytes){matrix_bytes(&layout) + bytes_of(&layout, result), weight_bytes(&layout),
                              shape->training ? saved : 0, .takes_operands = true};
}

static Packing packing_of(const Layout *layout, float *master, void *packed) {
    return (Packing){master, packed, layout->depth, layout->shape->outputs, layout->width};
}

void cuda_convolution_prepare(Device *device, const Convolution *job) {
    Packings *waiting = &gpu_of(device)->packings;
    if (waiting->count == MAX_PACKINGS)
        pack_weights(device);
    Layout layout = layout_of(device, &job->shape);
    waiting->items[waiting->count++] = packing_of(&layout, (float *)job->weights, job->prepared);
}

static Filtering filtering_of(const Layout *layout, FilterTensor result) {
    const ConvolutionShape *shape = layout->shape;
    return (Filtering){shape->batch,  shape->inputs, shape->outputs, shape->groups,
                       shape->window, layout->type,  result};
}

static Unfolding unfolding_of(const Layout *layout, const void *tensor, void *matrix) {
    const ConvolutionShape *shape = layout->shape;
    return (Unfolding){shape->batch, shape->inputs,  layout->width, shape->window,
                       layout->type, (void *)tensor, matrix};
}

static Product product_of(const Layout *layout, int64_t rows, int columns, int64_t depth) {
    return (Product){
        (int)rows, columns, (int)depth, 1, .c_step = columns, .type = layout->type, .c_type = layout->type,
        .alpha = 1};
}

/* The input as the method takes it. */
static const void *arranged(Device *device, const Layout *layout, const Convolution *job, const void *input) {
    if (layout->method != UNFOLDED)
        return input;
    Unfolding unfolding = unfolding_of(layout, input, job->saved ? job->saved : job->workspace);
    unfold(device, &unfolding);
    return unfolding.matrix;
}

static void make_output(Device *device, const Layout *layout, const Convolution *job, const void *input,
                        void *output) {
    if (layout->method == FILTERED) {
        filter(device, filtering_of(layout, FILTER_OUTPUT), (const void *[]){input, job->prepared, output});
        return;
    }
    Product product = product_of(layout, layout->output_rows, job->shape.outputs, layout->width);
    product.a_step = product.b_step = layout->width;
    product.transpose_b = true;
    multiply(device, product, input, job->prepared, output);
}

static void make_input(Device *device, const Layout *layout, const Convolution *job, const void *output,
                       void *input) {
    if (layout->method == FILTERED) {
        filter(device, filtering_of(layout, FILTER_INPUT), (const void *[]){input, job->prepared, output});
        return;
    }
    Product product = product_of(layout, layout->output_rows, layout->width, job->shape.outputs);
    product.a_step = job->shape.outputs;
    product.b_step = layout->width;
    multiply(device, product, output, job->prepared, layout->method == UNFOLDED ? job->workspace : input);
    Unfolding unfolding = unfolding_of(layout, input, job->workspace);
    if (layout->method == UNFOLDED)
        fold(device, &unfolding);
}

static void make_weights(Device *device, const Layout *layout, const Convolution *job, const void *input,
                         const void *output) {
    if (layout->method == FILTERED) {
        filter(device, filtering_of(layout, FILTER_WEIGHTS), (const void *[]){input, job->saved, output});
        Packing packing = packing_of(layout, job->weight_gradient, job->saved);
        unpack_gradient(device, &packing, job->accumulate);
        return;
    }
    Product product = product_of(layout, layout->depth, job->shape.outputs, layout->output_rows);
    product.a_step = layout->width;
    product.b_step = job->shape.outputs;
    product.transpose_a = true;
    product.c_type = TYPE_F32;
    product.beta = job->accumulate;
    multiply(device, product, input, output, job->weight_gradient);
}

/* Makes the output from an arranged input, or the other way round, and takes it through the Sink. */
static void make(Device *device, const Layout *layout, const Convolution *job, FilterTensor result,
                 const void *from, const Sink *sink) {
    bool in_place = sink->type == layout->type && sink->addend != sink->data;
    void *bare = in_place ? (void *)sink->data : (char *)job->workspace + matrix_bytes(layout);
    (result == FILTER_OUTPUT ? make_output : make_input)(device, layout, job, from, bare);
    if (in_place && sink_is_bare(sink))
        return;
    Source source = bare_source(bare, sink->channels, layout->type);
    int64_t rows = result == FILTER_OUTPUT ? layout->output_rows : layout->input_rows;
    cuda_transfer(device, &(Transfer){&source, 1, *sink, rows, sink->channels, 0, 0});
}

void cuda_convolve(Device *device, const Convolution *job) {
    Layout layout = layout_of(device, &job->shape);
    pack_weights(device);
    if (job->shape.transposed)
        make(device, &layout, job, FILTER_INPUT, job->input.data, &job->output);
    else
        make(device, &layout, job, FILTER_OUTPUT, arranged(device, &layout, job, job->input.data),
             &job->output);
}

void cuda_convolve_backward(Device *device, const Convolution *job) {
    Layout layout = layout_of(device, &job->shape);
    bool transposed = job->shape.transposed;
    const void *input = layout.method == UNFOLDED ? job->saved : job->input.data;
    const void *output = job->output_gradient.data;
    if (transposed) {
        input = arranged(device, &layout, job, job->output_gradient.data);
        output = job->input.data;
    }
    if (job->weight_gradient) {
        if (job->may_lag)
            gpu_begin_aside(gpu_of(device));
        make_weights(device, &layout, job, input, output);
        gpu_end_aside(gpu_of(device));
    }
    if (job->input_gradient.data)
        make(device, &layout, job, transposed ? FILTER_OUTPUT : FILTER_INPUT, transposed ? input : output,
             &job->input_gradient);
}
