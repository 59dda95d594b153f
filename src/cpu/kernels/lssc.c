/* LSSC. The lanes are channels, so a block is sixteen vectors, and no value moves between lanes. */
#include "compute/jobs/lssc.h"
#include "cpu/kernels/lane_math.h"

#include "compute/map_formulas.h"
#include "cpu/kernels/region.h"

static const uint32_t SIGN = 0x80000000, HALF_TO_FLOAT_EXPONENT = (127 - 15) << 23;

/* What is too large for a half is held at the largest. */
ALWAYS_INLINE lane nearest_half(lane x) {
    return lane_round_to_f16(lane_min(lane_of(65504), lane_max(lane_of(-65504), x)));
}

/* Subnormal halves go by way of whole numbers, since subnormal floats are flushed to zero. */
ALWAYS_INLINE bit_lane bits_of_half(lane half) {
    lane size = (lane)((bit_lane)half & ~SIGN);
    int_lane subnormal = __builtin_convertvector(lane_min(size, lane_of(1)) * 0x1p24F, int_lane);
    bit_lane normal = ((bit_lane)size - HALF_TO_FLOAT_EXPONENT) >> 13 & 0x7fff;
    return (bit_lane)lane_select(size < 0x1p-14F, (lane)subnormal, (lane)normal) |
           ((bit_lane)half & SIGN) >> 16;
}

ALWAYS_INLINE lane half_of_bits(bit_lane bits) {
    int_lane size = (int_lane)(bits & 0x7fff);
    lane subnormal = __builtin_convertvector(size, lane) * 0x1p-24F;
    lane normal = (lane)(((bit_lane)size << 13) + HALF_TO_FLOAT_EXPONENT);
    return (lane)((bit_lane)lane_select(size < 0x400, subnormal, normal) | (bits << 16 & SIGN));
}

/* Some channels of one block. */
typedef struct {
    float *values, *ends, *steps; /* the last two are words of the code */
    const float *ahead; /* as many values of the next line of blocks, in memory's order, to be fetched */
    const ptrdiff_t *pixels;
    int64_t count;
} Block;

ALWAYS_INLINE void compress_block(Block block) {
    lane values[LSSC_PIXELS];
    lane low = lane_load_first(block.values, block.count), high = low;
    UNROLL
    for (int pixel = 0; pixel < LSSC_PIXELS; pixel++) {
        if (pixel % LINE_VECTORS == 0)
            fetch_to_l2(block.ahead + pixel * LANES);
        values[pixel] = lane_load_first(block.values + block.pixels[pixel], block.count);
        low = lane_min(low, values[pixel]);
        high = lane_max(high, values[pixel]);
    }
    low = nearest_half(low);
    high = nearest_half(high);
    lane scale = 3 / lane_max(lane_of(1e-6F), high - low);
    lane half_step = (high - low) * (1.F / 6) * scale;
    bit_lane steps = {0};
    UNROLL
    for (int pixel = 0; pixel < LSSC_PIXELS; pixel++) {
        lane step = lane_min(lane_max((values[pixel] - low) * scale + half_step, lane_of(0)), lane_of(3));
        steps |= (bit_lane) __builtin_convertvector(step, int_lane) << 2 * pixel;
    }
    lane_store_first(block.ends, (lane)(bits_of_half(low) | bits_of_half(high) << 16), block.count);
    lane_store_first(block.steps, (lane)steps, block.count);
}

ALWAYS_INLINE int_lane mask_of_bit(bit_lane bits, int bit) {
    return (int_lane)(bits << (31 - bit)) >> 31;
}

ALWAYS_INLINE void decompress_block(Block block) {
    bit_lane ends = (bit_lane)lane_load_first(block.ends, block.count);
    bit_lane steps = (bit_lane)lane_load_first(block.steps, block.count);
    lane low = half_of_bits(ends), high = half_of_bits(ends >> 16), third = (high - low) / 3;
    lane lower = lane_round_to_f16(low + third), upper = lane_round_to_f16(high - third);
    UNROLL
    for (int pixel = 0; pixel < LSSC_PIXELS; pixel++) {
        int_lane odd = mask_of_bit(steps, 2 * pixel), top = mask_of_bit(steps, 2 * pixel + 1);
        lane value = lane_select(top, lane_select(odd, high, upper), lane_select(odd, lower, low));
        if (pixel % LINE_VECTORS == 0)
            fetch_to_write(block.ahead + pixel * LANES);
        lane_store_first(block.values + block.pixels[pixel], value, block.count);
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

static void compress_task(void *work, int task, int thread) {
    (void)thread;
    visit_blocks(work, task, compress_block);
}

static void decompress_task(void *work, int task, int thread) {
    (void)thread;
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
