/* Winograd's method, for up to 3 x 3 taps at stride 1. Pixels and weights pass through a stage that fits in
 * L1. */
#include "cpu/kernels/correlation.h"
#include "cpu/kernels/winograd_transforms.h"

enum { STAGE_FLOATS = 9 * 1024, STAGE_CHANNELS = 64 };

ALWAYS_INLINE Square across_planes(Planes planes, int m, int64_t row, int64_t column) {
    return (Square){planes.data + row * planes.row + column, (m + 2) * planes.plane, planes.plane};
}

/* Transforms a run's tiles between the staged pixels and the planes. */
ALWAYS_INLINE void transform_run(Transform transform, int m, CellRun run, const Region *stage,
                                 Planes planes) {
    for (int y = 0; y < run.lines; y++)
        for (int x = 0; x < run.count; x++)
            for (int64_t channel = 0; channel < stage->channels.count; channel += LANES) {
                Square pixels = {stage->buffer + m * (y * stage->line_step + x * stage->step) + channel,
                                 stage->line_step, stage->step};
                Square points = across_planes(planes, m, y * run.count + x, channel);
                if (transform == OUTPUTS)
                    transform_tile(transform, m, points, pixels);
                else
                    transform_tile(transform, m, pixels, points);
            }
}

ALWAYS_INLINE Span input_span(const Slide *slide, int m, int first_tile, int tiles) {
    return (Span){slide->inputs, first_tile * m - slide->padding, 1, tiles * m + 2};
}

/* Inputs and partners are read and then transformed; outputs are transformed and then written. */
ALWAYS_INLINE void transform_cells(Transform transform, int m, const Correlation *correlation, Range cells,
                                   Range channels, Planes planes, int slot) {
    _Alignas(64) float stage[STAGE_FLOATS];
    ptrdiff_t step = round_up(MIN(channels.count, STAGE_CHANNELS), LANES);
    /* A single line of tiles has the most halo, so whatever rectangle has as many tiles fits too. */
    int64_t most = (STAGE_FLOATS / step / (m + 2) - 2) / m;
    for (int64_t done = 0; done < cells.count;) {
        CellRun run = cell_run(correlation, m, cells.first + done, MIN(most, cells.count - done));
        for (int64_t skip = 0; skip < channels.count; skip += step) {
            Range some = {channels.first + skip, MIN(step, channels.count - skip)};
            Region region = output_region(correlation, run, m, some, stage, step);
            if (transform == INPUTS) {
                region.y = input_span(&correlation->y.slide, m, run.y, run.lines);
                region.x = input_span(&correlation->x.slide, m, run.x, run.count);
                region.channels = some;
                region.line_step = region.x.count * step;
            }
            if (transform != OUTPUTS)
                region_read(transform == INPUTS ? correlation->source : correlation->partner, &region);
            transform_run(transform, m, run, &region,
                          (Planes){planes.data + done * planes.row + skip, planes.row, planes.plane});
            if (transform == OUTPUTS)
                region_write(correlation->sink, &region, slot);
        }
        done += (int64_t)run.lines * run.count;
    }
}

/* The correlation's tap at this place in a square of 3 x 3, or -1 where a smaller kernel has none. */
static int tap_in_square(const Correlation *correlation, int place) {
    int width = correlation->x.slide.taps;
    return place / 3 < correlation->y.slide.taps && place % 3 < width ? place / 3 * width + place % 3 : -1;
}

/* FILTER packs the panel, and FILTER_ADJOINT unpacks it. */
ALWAYS_INLINE void transform_panel(Transform transform, int m, const Correlation *correlation,
                                   const Panel *panel, bool add) {
    _Alignas(64) float stage[STAGE_FLOATS];
    /* A block is long in the direction in which the weights are contiguous. */
    ptrdiff_t width = correlation->weights.transposed ? LANES : PANEL;
    ptrdiff_t tap_step = STAGE_FLOATS / 9;
    ptrdiff_t height = tap_step / width;
    for (int64_t column = 0; column < panel->columns.count; column += width)
        for (int64_t row = 0; row < panel->depth.count; row += height) {
            Range inputs = {panel->depth.first + row, MIN(height, panel->depth.count - row)};
            Range columns = {panel->columns.first + column, MIN(width, panel->columns.count - column)};
            for (int place = 0; place < 9 && transform == FILTER; place++) {
                int tap = tap_in_square(correlation, place);
                if (tap >= 0)
                    read_weights(correlation, tap, inputs, columns, stage + place * tap_step, width);
                else
                    memset(stage + place * tap_step, 0, (size_t)tap_step * sizeof *stage);
            }
            for (int64_t input = 0; input < inputs.count; input++)
                for (int64_t skip = 0; skip < columns.count; skip += LANES) {
                    Square taps = {stage + input * width + skip, 3 * tap_step, tap_step};
                    Square points = across_planes(panel->planes, m, row + input, column + skip);
                    if (transform == FILTER)
                        transform_tile(transform, m, taps, points);
                    else
                        transform_tile(transform, m, points, taps);
                }
            for (int place = 0; place < 9 && transform == FILTER_ADJOINT; place++) {
                int tap = tap_in_square(correlation, place);
                if (tap >= 0)
                    write_gradients(correlation, tap, inputs, columns, stage + place * tap_step, width, add);
            }
        }
}

#define WINOGRAD_METHOD(m)                                                                                 \
    static void read_inputs_##m(const Correlation *correlation, Range cells, Planes to) {                  \
        transform_cells(INPUTS, m, correlation, cells, correlation->inputs, to, 0);                        \
    }                                                                                                      \
    static void read_partners_##m(const Correlation *correlation, Range cells, Range columns, Planes to) { \
        transform_cells(OUTPUTS_ADJOINT, m, correlation, cells, columns, to, 0);                           \
    }                                                                                                      \
    static void write_outputs_##m(const Correlation *correlation, Range cells, Range columns, Planes from, \
                                  int slot) {                                                              \
        transform_cells(OUTPUTS, m, correlation, cells, columns, from, slot);                              \
    }                                                                                                      \
    static void pack_weights_##m(const Correlation *correlation, const Panel *to) {                        \
        transform_panel(FILTER, m, correlation, to, false);                                                \
    }                                                                                                      \
    static void unpack_gradients_##m(const Correlation *correlation, const Panel *from, bool add) {        \
        transform_panel(FILTER_ADJOINT, m, correlation, from, add);                                        \
    }                                                                                                      \
    const Method winograd_##m##_method = {m,                                                               \
                                          ((m) + 2) * ((m) + 2),                                           \
                                          read_inputs_##m,                                                 \
                                          read_partners_##m,                                               \
                                          write_outputs_##m,                                               \
                                          pack_weights_##m,                                                \
                                          unpack_gradients_##m}

WINOGRAD_METHOD(2);
WINOGRAD_METHOD(4);
