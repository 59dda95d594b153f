/* The direct method, for any kernel: a cell's row holds the inputs under each tap in turn. */
#include "cpu/kernels/correlation.h"

static Span tap_span(const Slide *slide, int first_output, int count, int tap) {
    return (Span){slide->inputs, first_output * slide->stride - slide->padding + tap * slide->dilation,
                  slide->stride, count};
}

static void read_each_tap(const Correlation *correlation, CellRun run, float *to, ptrdiff_t row,
                          ptrdiff_t line) {
    for (int tap_y = 0; tap_y < correlation->y.slide.taps; tap_y++)
        for (int tap_x = 0; tap_x < correlation->x.slide.taps; tap_x++, to += correlation->inputs.count)
            region_read(correlation->source,
                        &(Region){run.image, tap_span(&correlation->y.slide, run.y, run.lines, tap_y),
                                  tap_span(&correlation->x.slide, run.x, run.count, tap_x),
                                  correlation->inputs, to, row, line, region_ahead(correlation)});
}

/* Copies `length` floats from `at`, `at + step`, ... of a line of pixels that ends at `end`. */
static void copy_lines_of_taps(const float *pixels, int at, int step, int end, int length, float *to,
                               ptrdiff_t row, int count) {
    Range inside = span_inside((Span){end - (int)round_up(length, LANES) + 1, at, step, count});
    /* Whole vectors overrun into the next line of taps, which comes later, or into the row's padding. */
    for (int done = 0; done < length; done += LANES)
        for (int64_t cell = inside.first; cell < range_end(inside); cell++)
            lane_store(to + cell * row + done, lane_load(pixels + at + cell * step + done));
    for (int64_t cell = inside.first > 0 ? 0 : inside.count; cell < count;
         cell += cell + 1 == inside.first ? inside.count + 1 : 1) {
        int64_t first = at + cell * step;
        int64_t skipped = CLAMP(-first, 0, length);
        int64_t copied = MIN(length, end - first) - skipped;
        zero_pixels(to + cell * row, 1, 0, length);
        for (int64_t done = 0; done < copied; done += LANES)
            lane_store_first(to + cell * row + skipped + done,
                             lane_load_first(pixels + first + skipped + done, copied - done), copied - done);
    }
}

/* With few channels, as in a picture, a tap is a fraction of a vector. A line of taps is one run of memory.
 */
static void read_lines_of_taps(const Correlation *correlation, CellRun run, float *to, ptrdiff_t row) {
    const Slide *y = &correlation->y.slide;
    const Slide *x = &correlation->x.slide;
    int channels = correlation->source->channels;
    int length = x->taps * channels;
    for (int line = 0; line < run.lines; line++)
        for (int tap_y = 0; tap_y < y->taps; tap_y++) {
            float *start = to + line * run.count * row + tap_y * length;
            int input_y = tap_span(y, run.y + line, 1, tap_y).first;
            if (input_y < 0 || input_y >= y->inputs) {
                zero_pixels(start, run.count, row, length);
                continue;
            }
            const float *pixels =
                correlation->source->data + ((int64_t)run.image * y->inputs + input_y) * x->inputs * channels;
            int end = x->inputs * channels;
            int step = x->stride * channels;
            int at = tap_span(x, run.x, 1, 0).first * channels;
            copy_lines_of_taps(pixels, at, step, end, length, start, row, run.count);
        }
}

static void read_inputs(const Correlation *correlation, Range cells, Planes to) {
    const Source *source = correlation->source;
    bool narrow = source->channels < LANES && source->channels == correlation->inputs.count &&
                  correlation->x.slide.taps > 1 && correlation->x.slide.dilation == 1 &&
                  source_is_plain(source);
    for (int64_t done = 0; done < cells.count;) {
        CellRun run = cell_run(correlation, 1, cells.first + done, cells.count - done);
        if (narrow)
            read_lines_of_taps(correlation, run, to.data + done * to.row, to.row);
        else
            read_each_tap(correlation, run, to.data + done * to.row, to.row, run.count * to.row);
        done += (int64_t)run.lines * run.count;
    }
}

static void read_partners(const Correlation *correlation, Range cells, Range columns, Planes to) {
    for (int64_t done = 0; done < cells.count;) {
        CellRun run = cell_run(correlation, 1, cells.first + done, cells.count - done);
        Region region = output_region(correlation, run, 1, columns, to.data + done * to.row, to.row);
        region_read(correlation->partner, &region);
        done += (int64_t)run.lines * run.count;
    }
}

static void write_outputs(const Correlation *correlation, Range cells, Range columns, Planes from, int slot) {
    for (int64_t done = 0; done < cells.count;) {
        CellRun run = cell_run(correlation, 1, cells.first + done, cells.count - done);
        Region region = output_region(correlation, run, 1, columns, from.data + done * from.row, from.row);
        region_write(correlation->sink, &region, slot);
        done += (int64_t)run.lines * run.count;
    }
}

static void pack_weights(const Correlation *correlation, const Panel *to) {
    for (int64_t done = 0; done < to->depth.count;) {
        TapRun run = tap_run(correlation, to->depth.first + done, range_end(to->depth));
        read_weights(correlation, run.tap, run.inputs, to->columns, to->planes.data + done * to->planes.row,
                     to->planes.row);
        done += run.inputs.count;
    }
}

static void unpack_gradients(const Correlation *correlation, const Panel *from, bool add) {
    for (int64_t done = 0; done < from->depth.count;) {
        TapRun run = tap_run(correlation, from->depth.first + done, range_end(from->depth));
        write_gradients(correlation, run.tap, run.inputs, from->columns,
                        from->planes.data + done * from->planes.row, from->planes.row, add);
        done += run.inputs.count;
    }
}

const Method direct_method = {
    1, INT32_MAX, 1, read_inputs, read_partners, write_outputs, pack_weights, unpack_gradients};
