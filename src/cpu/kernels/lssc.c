/* LSSC. The lanes are channels, so a block is sixteen vectors, and no value moves between lanes. */
#include "cpu/kernels/lane_math.h"
#include "cpu/kernels/region.h"

#include "compute/lssc_formulas.h"

/* Some channels of one block. */
typedef struct {
    float *values, *ends, *steps; /* the last two are words of the code */
    const float *ahead; /* as many values of the next line of blocks, in memory's order, to be fetched */
    const ptrdiff_t *pixels;
    int64_t count;
} Block;

ALWAYS_INLINE void compress_block(Block block) {
    lane values[LSSC_PIXELS];
    UNROLL
    for (int pixel = 0; pixel < LSSC_PIXELS; pixel++) {
        if (pixel % LINE_VECTORS == 0)
            fetch_to_l2(block.ahead + pixel * LANES);
        values[pixel] = lane_load_first(block.values + block.pixels[pixel], block.count);
    }
    BlockCode code = encoded(values);
    lane_store_first(block.ends, (lane)code.ends, block.count);
    lane_store_first(block.steps, (lane)code.steps, block.count);
}

ALWAYS_INLINE void decompress_block(Block block) {
    Levels levels = levels_of((bit_lane)lane_load_first(block.ends, block.count));
    bit_lane steps = (bit_lane)lane_load_first(block.steps, block.count);
    UNROLL
    for (int pixel = 0; pixel < LSSC_PIXELS; pixel++) {
        if (pixel % LINE_VECTORS == 0)
            fetch_to_write(block.ahead + pixel * LANES);
        lane_store_first(block.values + block.pixels[pixel], decoded(levels, steps, pixel), block.count);
    }
}

typedef struct {
    const Lssc *job;
    int64_t lines; /* of blocks, in the whole batch */
    int tasks;
} Work;

/* A pixel past the edge stands for the block's first: it gets the same step, and is written to the same
 * place. */
static void locate_pixels(Shape shape, int64_t y, int64_t x, ptrdiff_t pixels[LSSC_PIXELS]) {
    for (int pixel = 0; pixel < LSSC_PIXELS; pixel++) {
        ptrdiff_t down = pixel / LSSC_SIDE, across = pixel % LSSC_SIDE;
        bool inside = y + down < shape_height(shape) && x + across < shape_width(shape);
        pixels[pixel] = inside ? (down * shape_width(shape) + across) * shape_channels(shape) : 0;
    }
}

ALWAYS_INLINE void visit_blocks(const Work *work, int task, void (*visit)(Block)) {
    const Lssc job = *work->job;
    int64_t height = shape_height(job.shape), width = shape_width(job.shape),
            channels = shape_channels(job.shape);
    int64_t lines_of_image = divide_up(height, LSSC_SIDE);
    Range lines = range_part(work->lines, 1, work->tasks, task);
    float *code = (float *)job.code + lines.first * divide_up(width, LSSC_SIDE) * 2 * channels;
    ptrdiff_t pixels[LSSC_PIXELS];
    for (int64_t line = lines.first; line < range_end(lines); line++)
        for (int64_t x = 0, y = line % lines_of_image * LSSC_SIDE; x < width;
             x += LSSC_SIDE, code += 2 * channels) {
            if (x == 0 || x + LSSC_SIDE > width)
                locate_pixels(job.shape, y, x, pixels);
            float *values = job.values + ((line / lines_of_image * height + y) * width + x) * channels;
            const float *ahead = values + (LSSC_SIDE * width + (LSSC_SIDE - 1) * x) * channels;
            int64_t at = 0;
            for (; at + LANES <= channels; at += LANES)
                visit((Block){values + at, code + at, code + channels + at, ahead + at * LSSC_PIXELS, pixels,
                              LANES});
            if (at < channels)
                visit((Block){values + at, code + at, code + channels + at, ahead + at * LSSC_PIXELS, pixels,
                              channels % LANES});
        }
}

static void compress_task(void *work, int task, [[maybe_unused]] int thread) {
    visit_blocks(work, task, compress_block);
}

static void decompress_task(void *work, int task, [[maybe_unused]] int thread) {
    visit_blocks(work, task, decompress_block);
}

static void run(Device *device, const Lssc *job, Task *task) {
    Work work = {job, shape_batch(job->shape) * divide_up(shape_height(job->shape), LSSC_SIDE)};
    work.tasks = task_count(device, shape_count(job->shape), work.lines);
    pool_run(device->pool, work.tasks, task, &work);
}

void PRIMITIVE(compress)(Device *device, const Lssc *job) {
    run(device, job, compress_task);
}

void PRIMITIVE(decompress)(Device *device, const Lssc *job) {
    run(device, job, decompress_task);
}
