/* Winograd's method, for up to 5 x 5 taps at stride 1. Pixels and weights pass through a stage that fits in
 * L1. */
#include "cpu/kernels/correlation.h"
#include "cpu/kernels/winograd_transforms.h"

enum { STAGE_FLOATS = 9 * 1024, STAGE_CHANNELS = 64 };

ALWAYS_INLINE Square across_planes(Planes planes, Form form, int64_t row, int64_t column) {
    return (Square){planes.data + row * planes.row + column, form_points(form) * planes.plane, planes.plane};
}

/* Transforms a run's tiles between the staged pixels and the planes. */
ALWAYS_INLINE void transform_run(Transform transform, Form form, CellRun run, const Region *stage,
                                 Planes planes) {
    for (int y = 0; y < run.lines; y++)
        for (int x = 0; x < run.count; x++)
            for (int64_t channel = 0; channel < stage->channels.count; channel += LANES) {
                Square pixels = {stage->buffer + form.tile * (y * stage->line_step + x * stage->step) +
                                     channel,
                                 stage->line_step, stage->step};
                Square points = across_planes(planes, form, y * run.count + x, channel);
                if (transform == OUTPUTS)
                    transform_tile(transform, form, points, pixels);
                else
                    transform_tile(transform, form, pixels, points);
            }
}

ALWAYS_INLINE Span input_span(const Slide *slide, Form form, int first_tile, int tiles) {
    return (Span){slide->inputs, first_tile * form.tile - slide->padding, 1,
                  tiles * form.tile + form.taps - 1};
}

/* Inputs and partners are read and then transformed; outputs are transformed and then written. */
ALWAYS_INLINE void transform_cells(Transform transform, Form form, const Correlation *correlation,
                                   Range cells, Range channels, Planes planes, int slot) {
    alignas(64) float stage[STAGE_FLOATS];
    ptrdiff_t step = round_up(MIN(channels.count, STAGE_CHANNELS), LANES);
    /* A single line of tiles has the most halo, so whatever rectangle has as many tiles fits too. */
    int64_t most = (STAGE_FLOATS / step / form_points(form) - (form.taps - 1)) / form.tile;
    for (int64_t done = 0; done < cells.count;) {
        CellRun run = cell_run(correlation, form.tile, cells.first + done, MIN(most, cells.count - done));
        for (int64_t skip = 0; skip < channels.count; skip += step) {
            Range some = {channels.first + skip, MIN(step, channels.count - skip)};
            Region region = output_region(correlation, run, form.tile, some, stage, step);
            if (transform == INPUTS) {
                region.y = input_span(&correlation->y.slide, form, run.y, run.lines);
                region.x = input_span(&correlation->x.slide, form, run.x, run.count);
                region.channels = some;
                region.line_step = region.x.count * step;
            }
            if (transform != OUTPUTS)
                region_read(transform == INPUTS ? correlation->source : correlation->partner, &region);
            transform_run(transform, form, run, &region,
                          (Planes){planes.data + done * planes.row + skip, planes.row, planes.plane});
            if (transform == OUTPUTS)
                region_write(correlation->sink, &region, slot);
        }
        done += (int64_t)run.lines * run.count;
    }
}

/* A square of form.taps x form.taps matrices, of which a smaller kernel fills one corner. */
typedef struct {
    float *data;
    ptrdiff_t row, place;
    int side;
} StagedTaps;

static float *staged_tap(StagedTaps stage, const Correlation *correlation, int tap) {
    int width = correlation->x.slide.taps;
    return stage.data + (tap / width * stage.side + tap % width) * stage.place;
}

ALWAYS_INLINE void transform_taps(Transform transform, Form form, StagedTaps stage, Planes planes,
                                  int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column += LANES) {
            Square taps = {stage.data + row * stage.row + column, form.taps * stage.place, stage.place};
            Square points = across_planes(planes, form, row, column);
            if (transform == FILTER)
                transform_tile(transform, form, taps, points);
            else
                transform_tile(transform, form, points, taps);
        }
}

/* FILTER packs the panel, and FILTER_ADJOINT unpacks it. */
ALWAYS_INLINE void transform_panel(Transform transform, Form form, const Correlation *correlation,
                                   const Panel *panel, bool add) {
    alignas(64) float floats[STAGE_FLOATS];
    /* A block is long in the direction in which the weights are contiguous. */
    ptrdiff_t width = correlation->weights.transposed ? LANES : PANEL;
    ptrdiff_t height = STAGE_FLOATS / (form.taps * form.taps) / (LANES * LANES) * (LANES * LANES) / width;
    StagedTaps stage = {floats, width, height * width, form.taps};
    int taps = correlation_taps(correlation);
    if (transform == FILTER && taps < form.taps * form.taps)
        memset(floats, 0, sizeof floats);
    for (int64_t column = 0; column < panel->columns.count; column += width)
        for (int64_t row = 0; row < panel->depth.count; row += height) {
            Range inputs = range_block(panel->depth.first + row, height, range_end(panel->depth));
            Range columns = range_block(panel->columns.first + column, width, range_end(panel->columns));
            Planes planes = panel->planes;
            planes.data += row * planes.row + column;
            for (int tap = 0; tap < taps && transform == FILTER; tap++)
                read_weights(correlation, tap, inputs, columns, staged_tap(stage, correlation, tap), width);
            transform_taps(transform, form, stage, planes, inputs.count, columns.count);
            for (int tap = 0; tap < taps && transform == FILTER_ADJOINT; tap++)
                write_gradients(correlation, tap, inputs, columns, staged_tap(stage, correlation, tap), width,
                                add);
        }
}

#define WINOGRAD_METHOD(m, r)                                                                          \
    static void read_inputs_##m##r(const Correlation *correlation, Range cells, Planes to) {           \
        transform_cells(INPUTS, (Form){m, r}, correlation, cells, correlation->inputs, to, 0);         \
    }                                                                                                  \
    static void read_partners_##m##r(const Correlation *correlation, Range cells, Range columns,       \
                                     Planes to) {                                                      \
        transform_cells(OUTPUTS_ADJOINT, (Form){m, r}, correlation, cells, columns, to, 0);            \
    }                                                                                                  \
    static void write_outputs_##m##r(const Correlation *correlation, Range cells, Range columns,       \
                                     Planes from, int slot) {                                          \
        transform_cells(OUTPUTS, (Form){m, r}, correlation, cells, columns, from, slot);               \
    }                                                                                                  \
    static void pack_weights_##m##r(const Correlation *correlation, const Panel *to) {                 \
        transform_panel(FILTER, (Form){m, r}, correlation, to, false);                                 \
    }                                                                                                  \
    static void unpack_gradients_##m##r(const Correlation *correlation, const Panel *from, bool add) { \
        transform_panel(FILTER_ADJOINT, (Form){m, r}, correlation, from, add);                         \
    }                                                                                                  \
    const Method winograd_##m##_##r = {m,                                                              \
                                       r,                                                              \
                                       ((m) + (r) - 1) * ((m) + (r) - 1),                              \
                                       read_inputs_##m##r,                                             \
                                       read_partners_##m##r,                                           \
                                       write_outputs_##m##r,                                           \
                                       pack_weights_##m##r,                                            \
                                       unpack_gradients_##m##r}

WINOGRAD_METHOD(2, 3);
WINOGRAD_METHOD(4, 3);
WINOGRAD_METHOD(2, 5);
