/* Dropout and random tensors, with the CPU's values for the same key. */
#include "cuda/kernels/bit_lanes.h"
#include "cuda/kernels/pack.h"

FORMULA lane lane_small_sine(lane x) {
    return sinf(x);
}

#include "compute/random_formulas.h"

FORMULA void drop_pack(const Drop *job, Dropping dropping, uint32_t at, int width) {
    Pack pack = load_pack(job->from, at, TYPE_F32, width);
    EACH_VALUE (width)
        pack.values[value] = dropped(dropping, (at + value) * dropping.index_step, pack.values[value]);
    store_pack(job->to, at, TYPE_F32, width, pack);
}

typedef struct {
    Drop job;
    uint32_t packs; /* the values after them go singly */
} DropPass;

KERNEL(drop_values, DropPass, pass) {
    Dropping dropping = dropping_of(&pass->job);
    EACH_INDEX (index, pass->packs)
        drop_pack(&pass->job, dropping, index * WIDE, WIDE);
    EACH_INDEX (index, pass->job.count - pass->packs * WIDE)
        drop_pack(&pass->job, dropping, pass->packs * WIDE + index, 1);
}

KERNEL(draw_values, Draw, job) {
    uint64_t key = *job->key;
    EACH_INDEX (index, job->count)
        job->to[index] = drawn(job, key, index);
}

void cuda_drop(Device *device, const Drop *job) {
    bool is_aligned = holds_packs(job->from, WIDE) && holds_packs(job->to, WIDE);
    DropPass pass = {*job, is_aligned ? (uint32_t)(job->count / WIDE) : 0};
    LAUNCH(device, drop_values, blocks_for(device, divide_up(job->count, is_aligned ? WIDE : 1)), &pass);
}

void cuda_draw(Device *device, const Draw *job) {
    LAUNCH(device, draw_values, blocks_for(device, job->count), job);
}
