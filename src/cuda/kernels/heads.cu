/* Attention's tensors to and from the bf16 copies that cuDNN takes. */
#include "cuda/kernels/pack.h"

enum { MAX_COPIES = 3 };

typedef struct {
    HeadsCopy copies[MAX_COPIES];
    int count;
    bool unpacks;
} HeadsCopies;

KERNEL(copy_heads, HeadsCopies, job) {
    for (const HeadsCopy *copy = job->copies; copy < job->copies + job->count; copy++) {
        uint32_t packs = (uint32_t)copy->width / WIDE, positions = (uint32_t)copy->positions;
        EACH_INDEX (index, copy->batch * positions * packs) {
            uint32_t row = index / packs;
            int64_t at = row / positions * copy->heads.sample + row % positions * copy->heads.position +
                         index % packs * WIDE;
            if (job->unpacks)
                store_pack(copy->heads.data, at, TYPE_F32, WIDE,
                           load_pack(copy->packed, index * WIDE, TYPE_BF16, WIDE));
            else
                store_pack(copy->packed, index * WIDE, TYPE_BF16, WIDE,
                           load_pack(copy->heads.data, at, TYPE_F32, WIDE));
        }
    }
}

static void launch_copies(Device *device, const HeadsCopy *copies, int count, bool unpacks) {
    HeadsCopies job = {.unpacks = unpacks};
    int64_t most = 0;
    for (const HeadsCopy *copy = copies; copy < copies + count; copy++)
        if (copy->heads.data) {
            job.copies[job.count++] = *copy;
            most = MAX(most, (int64_t)copy->batch * copy->positions * copy->width / WIDE);
        }
    LAUNCH(device, copy_heads, blocks_for(device, most), &job);
}

void pack_heads(Device *device, const HeadsCopy *copies, int count) {
    launch_copies(device, copies, count, false);
}

void unpack_heads(Device *device, const HeadsCopy *copies, int count) {
    launch_copies(device, copies, count, true);
}
