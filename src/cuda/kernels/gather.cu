/* Gathering rows by index. A thread makes one pack of a picked row. */
#include "cuda/kernels/divisor.h"
#include "cuda/kernels/pack.h"

typedef struct {
    Gather job;
    Divisor packs, picks, blocks_per_list;
} Gathering;

FORMULA Pack picked_values(const Gather *job, uint32_t block, Pick pick, uint32_t column, int width) {
    if (pick.row < 0)
        return pack_of(0);
    int64_t at = (block * job->rows + pick.row) * job->width + column;
    Pack pack = load_pack(job->from, at, TYPE_F32, width);
    if (pick.share != 0) {
        Pack next = load_pack(job->from, at + job->width, TYPE_F32, width);
        EACH_VALUE (width)
            pack.values[value] = pack.values[value] * (1 - pick.share) + next.values[value] * pick.share;
    }
    return pack;
}

FORMULA void gather_packs(const Gathering *gathering, int width) {
    const Gather *job = &gathering->job;
    EACH_INDEX (index, job->blocks * job->picks * gathering->packs.value) {
        uint32_t block = index, column = split_off(&block, gathering->packs) * width;
        uint32_t place = split_off(&block, gathering->picks),
                 list = quotient(block, gathering->blocks_per_list);
        Pick pick = pick_of(job, job->indices[list * job->picks + place]);
        store_pack(job->to, (int64_t)index * width, TYPE_F32, width,
                   picked_values(job, block, pick, column, width));
    }
}

KERNEL(gather_wide, Gathering, gathering) {
    gather_packs(gathering, WIDE);
}

KERNEL(gather_singly, Gathering, gathering) {
    gather_packs(gathering, 1);
}

void cuda_gather(Device *device, const Gather *job) {
    bool is_wide = holds_packs(job->from, job->width) && holds_packs(job->to, job->width);
    int64_t packs = is_wide ? job->width / WIDE : job->width;
    Gathering gathering = {*job, divisor_of(packs), divisor_of(job->picks), divisor_of(job->blocks_per_list)};
    int blocks = blocks_for(device, job->blocks * job->picks * packs);
    if (is_wide)
        LAUNCH(device, gather_wide, blocks, &gathering);
    else
        LAUNCH(device, gather_singly, blocks, &gathering);
}
