/* Convolution and its two gradients, as cuDNN graphs of one operation. */
#include "base/numbers.h"
#include "cuda/nvidia/graph.h"

static Descriptor image(Graph *graph, const Filtering *shape, FilterTensor id, int64_t count,
                        int64_t channels, int64_t height, int64_t width) {
    return graph_tensor(graph, id, cudnn_type(shape->type), (int64_t[]){count, channels, height, width},
                        (int64_t[]){height * width * channels, 1, width * channels, channels});
}

/* The same as in front if that gives the right size, since most engines take no other. */
static int64_t padding_after(Slide slide) {
    int64_t least = (int64_t)(slide.outputs - 1) * slide.stride + (slide.taps - 1) * slide.dilation + 1 -
                    slide.inputs - slide.padding;
    return least <= slide.padding && slide.padding < least + slide.stride ? slide.padding : MAX(least, 0);
}

static Descriptor sliding(Graph *graph, Slide y, Slide x) {
    int64_t strides[] = {y.stride, x.stride}, dilations[] = {y.dilation, x.dilation};
    int64_t before[] = {y.padding, x.padding}, after[] = {padding_after(y), padding_after(x)};
    return DESCRIBE(graph, CONVOLUTION, DATA_TYPE(CONVOLUTION_COMP_TYPE, CUDNN_DATA_FLOAT),
                    ONE(CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, int, CUDNN_CROSS_CORRELATION),
                    INTEGER(CONVOLUTION_SPATIAL_DIMS, 2), INTEGERS(CONVOLUTION_FILTER_STRIDES, 2, strides),
                    INTEGERS(CONVOLUTION_DILATIONS, 2, dilations),
                    INTEGERS(CONVOLUTION_PRE_PADDINGS, 2, before),
                    INTEGERS(CONVOLUTION_POST_PADDINGS, 2, after));
}

/* The three operations differ only in their attributes' names. */
#define CONVOLUTION(kind, names, input_name, weights_name, output_name)           \
    DESCRIBE(&graph, OPERATION_CONVOLUTION_##kind,                                \
             DESCRIPTOR(OPERATION_CONVOLUTION_##names##_CONV_DESC, window),       \
             DESCRIPTOR(OPERATION_CONVOLUTION_##names##_##input_name, input),     \
             DESCRIPTOR(OPERATION_CONVOLUTION_##names##_##weights_name, weights), \
             DESCRIPTOR(OPERATION_CONVOLUTION_##names##_##output_name, output),   \
             ONE(OPERATION_CONVOLUTION_##names##_ALPHA, FLOAT, float, 1),         \
             ONE(OPERATION_CONVOLUTION_##names##_BETA, FLOAT, float, 0))

Graph filtering_graph(const Filtering *shape) {
    Graph graph = {.is_strict = shape->type == TYPE_F32};
    Slide y = shape->window.y, x = shape->window.x;
    Descriptor input = image(&graph, shape, FILTER_INPUT, shape->batch, shape->inputs, y.inputs, x.inputs);
    Descriptor weights =
        image(&graph, shape, FILTER_WEIGHTS, shape->outputs, shape->inputs / shape->groups, y.taps, x.taps);
    Descriptor output =
        image(&graph, shape, FILTER_OUTPUT, shape->batch, shape->outputs, y.outputs, x.outputs);
    Descriptor window = sliding(&graph, y, x);
    switch (shape->result) {
    case FILTER_INPUT: graph_add(&graph, CONVOLUTION(BACKWARD_DATA, BWD_DATA, DX, W, DY)); break;
    case FILTER_WEIGHTS: graph_add(&graph, CONVOLUTION(BACKWARD_FILTER, BWD_FILTER, X, DW, DY)); break;
    default: graph_add(&graph, CONVOLUTION(FORWARD, FORWARD, X, W, Y));
    }
    return graph;
}

void *vendor_plan_filtering(const void *filtering) {
    Graph graph = filtering_graph(filtering);
    return graph_plan(&graph);
}

void vendor_filter(void *plan, Stream stream, const Operand *operands) {
    graph_run(plan, stream, operands, FILTER_TENSORS);
}
