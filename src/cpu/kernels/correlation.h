/*
 * Every dense convolution, forward or backward, is a Correlation: a Source slides under some taps of the
 * weights, into a Sink. A Method turns it into matrix products, one per plane:
 *
 *     outputs[cell][column]           = sum over depth of  inputs[cell][depth] * weights[depth][column]
 *     weight gradients[depth][column] = sum over cells of  inputs[cell][depth] * partners[cell][column]
 *
 * A cell is an output pixel for the direct method, and a tile of them for Winograd's. The partner is a tensor
 * shaped like the output. Going backward, the Source is the output's gradient, the Sink is the input's, and
 * the partner is the input, so both gradients share one reading of the Source.
 */
#pragma once

#include "compute/jobs/convolution.h"
#include "cpu/kernels/product.h"
#include "cpu/kernels/region.h"

typedef struct {
    Slide slide;
    int size, first, step;           /* output o is at first + o * step of the Sink's `size` */
    int kernel, first_tap, tap_step; /* tap t is at first_tap + t * tap_step of the weights' `kernel` */
} Axis;

typedef struct {
    const float *values;
    float *gradient;
    ptrdiff_t tap_step, row_step;
    bool transposed; /* a row holds one output's weights, not one input's */
    bool accumulate;
} Weights;

typedef struct {
    int batch;
    Axis y, x;
    Range inputs, outputs; /* channels */
    const Source *source;
    const Sink *sink;      /* Null when no output is wanted */
    const Source *partner; /* Null when no weight gradient is */
    Weights weights;
    bool predicting; /* the weights are packed once, ahead */
} Correlation;

/* One matrix per plane, with a row for each cell. */
typedef struct {
    float *data;
    ptrdiff_t row, plane;
} Planes;

/* One panel of packed weights, or of their gradients: for each plane, a row for each depth. */
typedef struct {
    Range depth, columns;
    Planes planes;
} Panel;

typedef struct {
    int tile;      /* a cell has tile x tile outputs */
    int most_taps; /* on each axis */
    int planes;
    void (*read_inputs)(const Correlation *, Range cells, Planes to);
    void (*read_partners)(const Correlation *, Range cells, Range columns, Planes to);
    void (*write_outputs)(const Correlation *, Range cells, Range columns, Planes from, int slot);
    void (*pack_weights)(const Correlation *, const Panel *to);
    void (*unpack_gradients)(const Correlation *, const Panel *from, bool add);
} Method;

extern const Method direct_method PER_ISA(direct_method);
extern const Method winograd_2_3 PER_ISA(winograd_2_3);
extern const Method winograd_4_3 PER_ISA(winograd_4_3);
extern const Method winograd_2_5 PER_ISA(winograd_2_5);

/* How a correlation is cut into tasks, and into blocks that fit the caches. */
typedef struct {
    const Method *method;
    int64_t cells;
    int depth, columns;
    int per_word; /* values that the products take from 32 bits: 1, or 2 in bf16 */
    int panel;    /* columns */
    /*
     * By cells, each task takes some cells against all the weights, which are packed first. By columns, for
     * large weights on few cells, the inputs are read first, and each task takes some columns and packs its
     * own.
     */
    bool by_columns;
    bool shares_inputs; /* by columns: or else each thread reads them all for itself */
    int parts;          /* of the cells: by columns, within each block of columns */
    int column_parts;
    int cell_block, depth_block, column_block;
    bool fetches_weights,
        fetches_inputs; /* those do not stay in L2, so each product fetches the next one's */
} Blocking;

Blocking choose_blocking(const Device *device, const Correlation *correlation) PER_ISA(choose_blocking);

ConvolutionBytes correlation_bytes(const Device *device, const Correlation *correlation)
    PER_ISA(correlation_bytes);
/* Both return how many floats of `prepared` are this correlation's. */
int64_t correlation_prepare(Device *device, const Correlation *correlation, float *prepared, float *workspace)
    PER_ISA(correlation_prepare);
int64_t correlate(Device *device, const Correlation *correlation, float *prepared, float *workspace)
    PER_ISA(correlate);

static inline int correlation_taps(const Correlation *correlation) {
    return correlation->y.slide.taps * correlation->x.slide.taps;
}

static inline int correlation_products(const Correlation *correlation) {
    return (correlation->sink != nullptr) + (correlation->partner != nullptr);
}

/* Cells in a rectangle of one image: part of a line, or several whole lines. */
typedef struct {
    int image, y, x, lines, count;
} CellRun;

static inline CellRun cell_run(const Correlation *correlation, int tile, int64_t cell, int64_t most) {
    int height = (int)divide_up(correlation->y.slide.outputs, tile);
    int width = (int)divide_up(correlation->x.slide.outputs, tile);
    int line = (int)cell / width;
    CellRun run = {line / height, line % height, (int)cell % width, 1, 0};
    run.count = (int)MIN(most, width - run.x);
    if (run.count == width)
        run.lines = MIN((int)most / width, height - run.y);
    return run;
}

/* Prediction's tensors are in some core's cache, and fetching far ahead would take them from their thread. */
static inline ptrdiff_t region_ahead(const Correlation *correlation) {
    return correlation->predicting ? LINE_FLOATS : 0;
}

/* Where a run's outputs lie in the Sink and the partner. */
static inline Region output_region(const Correlation *correlation, CellRun run, int tile, Range columns,
                                   float *buffer, ptrdiff_t step) {
    const Axis *y = &correlation->y;
    const Axis *x = &correlation->x;
    return (Region){
        .image = run.image,
        .y = {y->size, y->first + run.y * tile * y->step, y->step, run.lines * tile},
        .x = {x->size, x->first + run.x * tile * x->step, x->step, run.count * tile},
        .channels = {correlation->outputs.first + columns.first, columns.count},
        .buffer = buffer,
        .step = step,
        .line_step = step * run.count * tile,
        .ahead = region_ahead(correlation),
    };
}

/* In the direct method, the depths from `first` on that belong to one tap. */
typedef struct {
    int tap;
    Range inputs;
} TapRun;

static inline TapRun tap_run(const Correlation *correlation, int64_t first, int64_t end) {
    int inputs = (int)correlation->inputs.count;
    return (TapRun){(int)first / inputs, range_block((int)first % inputs, end - first, inputs)};
}

static inline ptrdiff_t weights_offset(const Correlation *correlation, int tap, int64_t input,
                                       int64_t column) {
    const Axis *y = &correlation->y;
    const Axis *x = &correlation->x;
    const Weights *weights = &correlation->weights;
    int kernel_y = y->first_tap + tap / x->slide.taps * y->tap_step;
    int kernel_x = x->first_tap + tap % x->slide.taps * x->tap_step;
    return (kernel_y * x->kernel + kernel_x) * weights->tap_step +
           (weights->transposed ? column * weights->row_step + input : input * weights->row_step + column);
}

/* Copies one tap's weights, as a matrix of inputs x columns. */
static inline void read_weights(const Correlation *correlation, int tap, Range inputs, Range columns,
                                float *to, ptrdiff_t to_row) {
    const Weights *weights = &correlation->weights;
    matrix_copy(&(MatrixCopy){
        .rows = weights->transposed ? columns.count : inputs.count,
        .columns = weights->transposed ? inputs.count : columns.count,
        .from = weights->values + weights_offset(correlation, tap, inputs.first, columns.first),
        .from_row = weights->row_step,
        .to = to,
        .to_row = to_row,
        .transpose = weights->transposed,
    });
}

static inline void write_gradients(const Correlation *correlation, int tap, Range inputs, Range columns,
                                   const float *from, ptrdiff_t from_row, bool add) {
    const Weights *weights = &correlation->weights;
    matrix_copy(&(MatrixCopy){
        .rows = inputs.count,
        .columns = columns.count,
        .from = from,
        .from_row = from_row,
        .to = weights->gradient + weights_offset(correlation, tap, inputs.first, columns.first),
        .to_row = weights->row_step,
        .transpose = weights->transposed,
        .add = add,
    });
}
