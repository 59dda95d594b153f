/* ROI align. Backward, each pixel of a map collects from the bins over it, so that no two threads add to one
 * value. */
#include "cuda/kernels/lanes.h"
#include "cuda/kernels/window.h"

#include "compute/box_formulas.h"

FORMULA void add_cell(Pack *sum, const float *from, int64_t at, float weight, int width) {
    Pack cell = load_pack(from, at, TYPE_F32, width);
    EACH_VALUE (width)
        sum->values[value] += weight * cell.values[value];
}

FORMULA Pack bin_mean(const RoiAlign *job, const float *map, Samples down, Samples across, int width) {
    int pixel = job->channels, line = pixel * job->width;
    float scale = 1 / ((float)down.count * (float)across.count);
    Pack sum = pack_of(0);
    for (int row = 0; row < down.count; row++)
        for (int column = 0; column < across.count; column++) {
            Between y = sample_at(down, row), x = sample_at(across, column);
            float upper = (1 - y.share) * scale, lower = y.share * scale;
            add_cell(&sum, map, y.low * line + x.low * pixel, upper * (1 - x.share), width);
            add_cell(&sum, map, y.low * line + x.high * pixel, upper * x.share, width);
            add_cell(&sum, map, y.high * line + x.low * pixel, lower * (1 - x.share), width);
            add_cell(&sum, map, y.high * line + x.high * pixel, lower * x.share, width);
        }
    return sum;
}

FORMULA void align_packs(const RoiAlign *job, int width) {
    uint32_t packs = (uint32_t)(job->channels / width);
    EACH_INDEX (index, job->outputs * job->bin_rows * job->bin_columns * packs) {
        Pixel bin = pixel_at(index / packs, job->bin_rows, job->bin_columns);
        const float *box = box_of(job, bin.image);
        const float *map = job->from + map_of(job, bin.image) * job->height * job->width * job->channels;
        Samples down = samples_of(box[BOX_TOP], box[BOX_HEIGHT], job->height, job->bin_rows, bin.y);
        Samples across = samples_of(box[BOX_LEFT], box[BOX_WIDTH], job->width, job->bin_columns, bin.x);
        store_pack(job->to, (int64_t)index * width, TYPE_F32, width,
                   bin_mean(job, map + index % packs * width, down, across, width));
    }
}

KERNEL(align_wide, RoiAlign, job) {
    align_packs(job, WIDE);
}

KERNEL(align_singly, RoiAlign, job) {
    align_packs(job, 1);
}

/* ---- Backward. A warp has one pixel, and its threads share the search for boxes and bins ---- */

/* A box and a cell of the map, along one axis. */
typedef struct {
    float start, length;
    int size, bins, cell;
} Extent;

FORMULA Extent extent_down(const RoiAlign *job, int output, Pixel pixel) {
    const float *box = box_of(job, output);
    Extent extent = {box[BOX_TOP], box[BOX_HEIGHT], job->height, job->bin_rows, pixel.y};
    return extent;
}

FORMULA Extent extent_across(const RoiAlign *job, int output, Pixel pixel) {
    const float *box = box_of(job, output);
    Extent extent = {box[BOX_LEFT], box[BOX_WIDTH], job->width, job->bin_columns, pixel.x};
    return extent;
}

FORMULA bool may_reach(Extent extent) {
    double first = (double)extent.start * extent.size;
    double last = first + extent.bins * bin_width(extent.length, extent.size, extent.bins);
    return first <= extent.cell + 2 && last >= extent.cell - 1;
}

/* The cell's weight in a bin's mean, along this axis. */
OUT_OF_LINE float weight_in_bin(Extent extent, int bin) {
    if (bin >= extent.bins)
        return 0;
    Samples samples = samples_of(extent.start, extent.length, extent.size, extent.bins, bin);
    float weight = 0;
    for (int index = 0; index < samples.count; index++) {
        Between cells = sample_at(samples, index);
        weight +=
            (cells.low == extent.cell ? 1 - cells.share : 0) + (cells.high == extent.cell ? cells.share : 0);
    }
    return weight / (float)MAX(samples.count, 1);
}

/* The places in the warp at which a condition holds, in rising order. */
#define EACH_VOTER(voter, condition)                                           \
    for (uint32_t voter##_votes = __ballot_sync(0xffffffff, condition), voter; \
         voter = __popc(~voter##_votes & (voter##_votes - 1)), voter##_votes;  \
         voter##_votes &= voter##_votes - 1)

FORMULA void add_bins(Pack *sum, const RoiAlign *job, int output, Pixel pixel, int channel, int width) {
    int place = (int)threadIdx.x % WARP;
    for (int top = 0; top < job->bin_rows; top += WARP)
        for (int left = 0; left < job->bin_columns; left += WARP) {
            float down = weight_in_bin(extent_down(job, output, pixel), top + place);
            float across = weight_in_bin(extent_across(job, output, pixel), left + place);
            EACH_VOTER (row, down != 0)
                EACH_VOTER (column, across != 0) {
                    float weight =
                        __shfl_sync(0xffffffff, down, row) * __shfl_sync(0xffffffff, across, column);
                    int64_t bin = (output * job->bin_rows + top + row) * job->bin_columns + left + column;
                    add_cell(sum, job->from, bin * job->channels + channel, weight, width);
                }
        }
}

FORMULA Pack pixel_gradient(const RoiAlign *job, Pixel pixel, int channel, int width) {
    Pack sum = pack_of(0);
    for (int64_t group = (int64_t)pixel.image * job->group; group < job->outputs;
         group += (int64_t)job->maps * job->group)
        for (int64_t first = group, end = MIN(group + job->group, job->outputs); first < end; first += WARP) {
            int64_t own = first + threadIdx.x % WARP;
            bool reaches = own < end && may_reach(extent_down(job, (int)own, pixel)) &&
                           may_reach(extent_across(job, (int)own, pixel));
            EACH_VOTER (voter, reaches)
                add_bins(&sum, job, (int)(first + voter), pixel, channel, width);
        }
    return sum;
}

FORMULA void collect_packs(const RoiAlign *job, int width) {
    uint32_t strips = (uint32_t)divide_up(job->channels, WARP * width);
    EACH_WARP_INDEX (index, job->maps * job->height * job->width * strips) {
        int channel = (int)(index % strips * WARP + threadIdx.x % WARP) * width;
        bool is_spare = channel >= job->channels; /* but it helps to search */
        Pack sum = pixel_gradient(job, pixel_at(index / strips, job->height, job->width),
                                  is_spare ? 0 : channel, width);
        if (!is_spare)
            store_pack(job->to, (int64_t)(index / strips) * job->channels + channel, TYPE_F32, width, sum);
    }
}

KERNEL(collect_wide, RoiAlign, job) {
    collect_packs(job, WIDE);
}

KERNEL(collect_singly, RoiAlign, job) {
    collect_packs(job, 1);
}

static bool is_wide(const RoiAlign *job) {
    return holds_packs(job->from, job->channels) && holds_packs(job->to, job->channels);
}

void cuda_roi_align(Device *device, const RoiAlign *job) {
    int64_t count = (int64_t)job->outputs * job->bin_rows * job->bin_columns * job->channels;
    if (is_wide(job))
        LAUNCH(device, align_wide, blocks_for(device, count / WIDE), job);
    else
        LAUNCH(device, align_singly, blocks_for(device, count), job);
}

void cuda_roi_align_backward(Device *device, const RoiAlign *job) {
    int64_t pixels = (int64_t)job->maps * job->height * job->width;
    if (is_wide(job))
        LAUNCH(device, collect_wide, blocks_for(device, pixels * round_up(job->channels / WIDE, WARP)), job);
    else
        LAUNCH(device, collect_singly, blocks_for(device, pixels * round_up(job->channels, WARP)), job);
}
