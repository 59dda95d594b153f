/* Resizing. A thread makes one pack of a pixel's channels, from the taps of its row and of its column. */
#include "cuda/kernels/divisor.h"
#include "cuda/kernels/pack.h"

typedef struct {
    Resize job;
    Divisor packs, columns, rows;
} Resizing;

FORMULA Pack mixed_pixel(const Resize *job, uint32_t image, uint32_t channel, uint32_t y, uint32_t x,
                         int width) {
    int first_across = job->x.starts[x], end_across = job->x.starts[x + 1];
    Pack sum = pack_of(0);
    for (int down = job->y.starts[y], end_down = job->y.starts[y + 1]; down < end_down; down++)
        for (int across = first_across; across < end_across; across++) {
            const Tap *row = &job->y.taps[down], *column = &job->x.taps[across];
            uint32_t pixel = (image * job->y.inputs + row->input) * job->x.inputs + column->input;
            Pack cell = load_pack(job->from, pixel * job->channels + channel, job->from_type, width);
            EACH_VALUE (width)
                sum.values[value] += row->weight * column->weight * cell.values[value];
        }
    return sum;
}

FORMULA void resize_packs(const Resizing *resizing, int width) {
    const Resize *job = &resizing->job;
    EACH_INDEX (index, job->batch * job->y.outputs * job->x.outputs * resizing->packs.value) {
        uint32_t image = index, channel = split_off(&image, resizing->packs) * width;
        uint32_t x = split_off(&image, resizing->columns);
        uint32_t y = split_off(&image, resizing->rows);
        store_pack(job->to, (int64_t)index * width, job->to_type, width,
                   mixed_pixel(job, image, channel, y, x, width));
    }
}

KERNEL(resize_wide, Resizing, resizing) {
    resize_packs(resizing, WIDE);
}

KERNEL(resize_singly, Resizing, resizing) {
    resize_packs(resizing, 1);
}

size_t cuda_resize_bytes(Device *, const Resize *) {
    return 0;
}

void cuda_resize(Device *device, const Resize *job) {
    bool is_wide = holds_packs(job->from, job->channels) && holds_packs(job->to, job->channels);
    int packs = is_wide ? job->channels / WIDE : job->channels;
    Resizing resizing = {*job, divisor_of(packs), divisor_of(job->x.outputs), divisor_of(job->y.outputs)};
    int blocks = blocks_for(device, (int64_t)job->batch * job->y.outputs * job->x.outputs * packs);
    if (is_wide)
        LAUNCH(device, resize_wide, blocks, &resizing);
    else
        LAUNCH(device, resize_singly, blocks, &resizing);
}
