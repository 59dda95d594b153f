/* Attention: by cuDNN, on bf16 copies, where it can, and otherwise by nnc's own kernels on the job's tensors.
 */
#include "base/numbers.h"
#include "cuda/sequence.h"
#include "cuda/vendor.h"

enum { ALIGNMENT = 256, SIZE_GRAIN = 8, LARGEST_SIZE = 128, INPUTS = 3 };

static bool suits_library(const Device *device, const AttentionShape *shape) {
    return device->precision == TYPE_BF16 && !shape->masked && shape->size == shape->value_size &&
           shape->size % SIZE_GRAIN == 0 && shape->size <= LARGEST_SIZE && shape->queries > 1 &&
           shape->keys > 1 && (!shape->causal || shape->queries == shape->keys);
}

PackedSample packed_sample(const PackedAttention *shape, PackedTensor tensor) {
    switch (tensor % PACKED_FORWARD_TENSORS) {
    case PACKED_KEY:
    case PACKED_VALUE: return (PackedSample){shape->keys, shape->key_heads, shape->size, TYPE_BF16};
    case PACKED_STATISTICS: return (PackedSample){shape->queries, shape->heads, 1, TYPE_F32};
    default: return (PackedSample){shape->queries, shape->heads, shape->size, TYPE_BF16};
    }
}

/* ---- The operation ---- */

static AttentionTensors packed_tensors(const PackedAttention *shape, const Operand *operands) {
    Heads heads[PACKED_OUTPUT + 1];
    for (PackedTensor tensor = PACKED_QUERY; tensor <= PACKED_OUTPUT; tensor++) {
        PackedSample sample = packed_sample(shape, tensor);
        heads[tensor] = (Heads){(float *)operands[tensor].data, packed_count(sample),
                                (ptrdiff_t)sample.heads * sample.size};
    }
    return (AttentionTensors){heads[PACKED_QUERY], heads[PACKED_KEY], heads[PACKED_VALUE],
                              heads[PACKED_OUTPUT]};
}

static void attend_plainly(Device *device, const void *attention, const Operand *operands) {
    const PackedAttention *shape = attention;
    Attention job = {
        .shape = {shape->batch, shape->queries, shape->keys, shape->heads, shape->key_heads, shape->size,
                  shape->size, shape->causal},
        .scale = shape->scale,
        .values = packed_tensors(shape, operands),
        .saved = (void *)operands[PACKED_STATISTICS].data,
    };
    if (shape->backward) {
        job.gradients = packed_tensors(shape, operands + PACKED_QUERY_GRADIENT);
        job.workspace = (void *)operands[PACKED_SCRATCH].data;
    }
    (shape->backward ? attend_in_tiles_backward : attend_in_tiles)(device, &job, TYPE_BF16);
}

static const Operation forward = {"forward attention pass", sizeof(PackedAttention), PACKED_FORWARD_TENSORS,
                                  vendor_plan_attention,    vendor_attend,           attend_plainly};
static const Operation backward = {"backward attention pass", sizeof(PackedAttention), PACKED_TENSORS,
                                   vendor_plan_attention,     vendor_attend,           attend_plainly};

/* ---- The copies ---- */

static PackedAttention packed_shape(const Attention *job, bool is_backward) {
    const AttentionShape *shape = &job->shape;
    return (PackedAttention){shape->batch, shape->queries, shape->keys, shape->heads, shape->key_heads,
                             shape->size,  shape->causal,  is_backward, job->scale};
}

/* One direction's tensors in a row. Without memory, it only counts the bytes. */
static size_t lay_out(const PackedAttention *shape, const char *memory, Operand *operands) {
    size_t bytes = 0;
    for (PackedTensor tensor = 0; tensor < PACKED_FORWARD_TENSORS; tensor++) {
        PackedSample sample = packed_sample(shape, tensor);
        int64_t count = shape->batch * packed_count(sample);
        if (memory)
            operands[tensor] = (Operand){memory + bytes, count, sample.type};
        bytes += (size_t)round_up(count * (int64_t)element_bytes(sample.type), ALIGNMENT);
    }
    return bytes;
}

static void list_copies(const PackedAttention *shape, AttentionTensors tensors, const Operand *operands,
                        HeadsCopy *copies) {
    const Heads heads[] = {tensors.query, tensors.key, tensors.value, tensors.output};
    for (PackedTensor tensor = PACKED_QUERY; tensor <= PACKED_OUTPUT; tensor++) {
        PackedSample sample = packed_sample(shape, tensor);
        copies[tensor] = (HeadsCopy){heads[tensor], operands[tensor].data, shape->batch, sample.positions,
                                     sample.heads * sample.size};
    }
}

/* ---- The primitives ---- */

AttentionBytes cuda_attention_bytes(Device *device, const AttentionShape *shape) {
    if (!suits_library(device, shape)) {
        size_t bytes = shape->training ? (size_t)attention_queries(shape) * sizeof(float) : 0;
        return (AttentionBytes){bytes, 2 * bytes};
    }
    PackedAttention packed = packed_shape(&(Attention){*shape}, false);
    size_t bytes = lay_out(&packed, nullptr, nullptr);
    return (AttentionBytes){bytes, shape->training ? bytes : 0, .saves_values = true};
}

void cuda_attend(Device *device, const Attention *job) {
    if (!suits_library(device, &job->shape)) {
        attend_in_tiles(device, job, TYPE_F32);
        return;
    }
    PackedAttention shape = packed_shape(job, false);
    Operand operands[PACKED_FORWARD_TENSORS] = {};
    HeadsCopy copies[PACKED_OUTPUT + 1];
    lay_out(&shape, job->saved ? job->saved : job->workspace, operands);
    operands[PACKED_OUTPUT].is_result = operands[PACKED_STATISTICS].is_result = true;
    list_copies(&shape, job->values, operands, copies);
    pack_heads(device, copies, INPUTS);
    operate(device, &forward, &shape, operands);
    unpack_heads(device, &copies[PACKED_OUTPUT], 1);
}

void cuda_attend_backward(Device *device, const Attention *job) {
    if (!suits_library(device, &job->shape)) {
        attend_in_tiles_backward(device, job, TYPE_F32);
        return;
    }
    PackedAttention shape = packed_shape(job, true);
    Operand operands[PACKED_TENSORS] = {}, *gradients = operands + PACKED_QUERY_GRADIENT;
    HeadsCopy copies[PACKED_OUTPUT + 1];
    lay_out(&shape, job->saved, operands);
    lay_out(&shape, job->workspace, gradients);
    for (int input = 0; input < INPUTS; input++)
        gradients[input].is_result = true;
    list_copies(&shape, job->gradients, gradients, copies);
    pack_heads(device, &copies[PACKED_OUTPUT], 1);
    operate(device, &backward, &shape, operands);
    unpack_heads(device, copies, INPUTS);
}
