/* Holds a library's plan against the plain kernel. */
#include "cuda/kernels/pack.h"

/* Of the largest result. A wrong layout is off by about as much as that, and bf16 sums by far less. */
constexpr float TOLERANCE = 0.03F;

enum { COMPARING_BLOCKS = 256 };

typedef struct {
    Operand operand;
    uint32_t seed;
} Noise;

KERNEL(fill_with_noise, Noise, job) {
    EACH_INDEX (index, job->operand.count) {
        uint32_t bits = (index + job->seed * 0x9e3779b9U) * 0x85ebca6bU;
        bits = (bits ^ bits >> 15) * 0xc2b2ae35U;
        store_value(job->operand.data, index, job->operand.type,
                    (float)(int32_t)(bits ^ bits >> 13) * 0x1p-31F);
    }
}

typedef struct {
    float value, error;
} Largest;

typedef struct {
    Operand expected;
    const void *given;
    Largest *largest; /* for each block */
} Comparison;

KERNEL(compare_results, Comparison, job) {
    Largest own = {0, 0};
    EACH_INDEX (index, job->expected.count) {
        float expected = load_value(job->expected.data, index, job->expected.type);
        float error = fabsf(load_value(job->given, index, job->expected.type) - expected);
        own.value = fmaxf(own.value, fabsf(expected));
        own.error = error == error ? fmaxf(own.error, error) : INFINITY;
    }
    own.value = block_max(own.value);
    own.error = block_max(own.error);
    if (threadIdx.x == 0)
        job->largest[blockIdx.x] = own;
}

static bool results_agree(Device *device, Operand expected, const void *given, Largest *largest) {
    Comparison job = {expected, given, largest};
    int blocks = MIN(blocks_for(device, expected.count), (int)COMPARING_BLOCKS);
    LAUNCH(device, compare_results, blocks, &job);
    Largest fetched[COMPARING_BLOCKS] = {{}}, all = {0, 0};
    driver_copy(gpu_of(device)->stream, fetched, largest, (size_t)blocks * sizeof *largest);
    driver_wait(gpu_of(device)->stream);
    for (int block = 0; block < blocks; block++) {
        all.value = fmaxf(all.value, fetched[block].value);
        all.error = fmaxf(all.error, fetched[block].error);
    }
    return all.error <= TOLERANCE * all.value;
}

/* Returns false if there is no memory. */
static bool make_noise(Device *device, Operand *operand, int seed) {
    operand->data = driver_allocate(MEMORY_DEVICE, (size_t)operand->count * element_bytes(operand->type));
    Noise job = {*operand, (uint32_t)seed};
    if (operand->data)
        LAUNCH(device, fill_with_noise, blocks_for(device, operand->count), &job);
    return operand->data != nullptr;
}

static void release(const void *memory) {
    if (memory)
        driver_free(MEMORY_DEVICE, (void *)memory);
}

bool plan_agrees(Device *device, const Operation *operation, void *plan, const void *shape,
                 const Operand *operands) {
    Operand ours[MAX_OPERANDS], theirs[MAX_OPERANDS];
    Largest *largest = (Largest *)driver_allocate(MEMORY_DEVICE, COMPARING_BLOCKS * sizeof(Largest));
    bool agrees = largest != nullptr;
    for (int index = 0; index < operation->operand_count; index++) {
        ours[index] = operands[index];
        agrees &= make_noise(device, &ours[index], index);
        theirs[index] = ours[index];
        if (ours[index].is_result)
            agrees &= make_noise(device, &theirs[index], index);
    }
    if (agrees) {
        operation->run_plainly(device, shape, ours);
        operation->run(plan, gpu_of(device)->stream, theirs);
    } else {
        driver_fail("too little memory is left to check a %s; use more subdivisions", operation->name);
    }
    for (int index = 0; index < operation->operand_count; index++) {
        if (ours[index].is_result) {
            agrees = agrees && results_agree(device, ours[index], theirs[index].data, largest);
            release(theirs[index].data);
        }
        release(ours[index].data);
    }
    release(largest);
    return agrees;
}
