/* LSSC. A thread has one channel of a block. */
#include "cuda/kernels/bit_lanes.h"
#include "cuda/kernels/divisor.h"

#include "compute/lssc_formulas.h"

typedef struct {
    float *values;
    uint32_t *code;
    uint32_t count, height, width;
    Divisor channels, columns, rows; /* the last two count blocks */
} Coding;

typedef struct {
    float *values;
    uint32_t *ends, *steps;
    uint32_t height, width; /* to the image's edges */
} Block;

FORMULA Block block_at(const Coding *coding, uint32_t index) {
    uint32_t channels = coding->channels.value, channel = split_off(&index, coding->channels);
    uint32_t *ends = coding->code + (int64_t)index * 2 * channels + channel;
    uint32_t x = split_off(&index, coding->columns) * LSSC_SIDE;
    uint32_t y = split_off(&index, coding->rows) * LSSC_SIDE;
    Block block = {coding->values + ((index * coding->height + y) * coding->width + x) * channels + channel,
                   ends, ends + channels, coding->height - y, coding->width - x};
    return block;
}

/* A pixel past the edge stands for the block's first. */
FORMULA float *pixel_in(const Coding *coding, Block block, uint32_t pixel) {
    uint32_t down = pixel / LSSC_SIDE, across = pixel % LSSC_SIDE;
    bool inside = down < block.height && across < block.width;
    return block.values + (inside ? (down * coding->width + across) * coding->channels.value : 0);
}

KERNEL(compress_blocks, Coding, coding) {
    EACH_INDEX (index, coding->count) {
        Block block = block_at(coding, index);
        float values[LSSC_PIXELS];
        UNROLL
        for (int pixel = 0; pixel < LSSC_PIXELS; pixel++)
            values[pixel] = *pixel_in(coding, block, pixel);
        BlockCode code = encoded(values);
        *block.ends = code.ends;
        *block.steps = code.steps;
    }
}

KERNEL(decompress_blocks, Coding, coding) {
    EACH_INDEX (index, coding->count) {
        Block block = block_at(coding, index);
        Levels levels = levels_of(*block.ends);
        uint32_t steps = *block.steps;
        UNROLL
        for (int pixel = 0; pixel < LSSC_PIXELS; pixel++)
            *pixel_in(coding, block, pixel) = decoded(levels, steps, pixel);
    }
}

static Coding coding_of(const Lssc *job) {
    int height = shape_height(job->shape), width = shape_width(job->shape);
    Coding coding = {job->values,
                     job->code,
                     (uint32_t)(lssc_bytes(job->shape) / sizeof(BlockCode)),
                     (uint32_t)height,
                     (uint32_t)width,
                     divisor_of(shape_channels(job->shape)),
                     divisor_of(divide_up(width, LSSC_SIDE)),
                     divisor_of(divide_up(height, LSSC_SIDE))};
    return coding;
}

void cuda_compress(Device *device, const Lssc *job) {
    Coding coding = coding_of(job);
    LAUNCH(device, compress_blocks, blocks_for(device, coding.count), &coding);
}

void cuda_decompress(Device *device, const Lssc *job) {
    Coding coding = coding_of(job);
    LAUNCH(device, decompress_blocks, blocks_for(device, coding.count), &coding);
}
