#include "base/numbers.h"
#include "cuda/vendor.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const Operation *operation;
    void *shape, *plan;
} Planned;

static Planned *planned;
static int planned_count;

static void report_fallback(const Operation *operation) {
    for (int index = 0; index < planned_count; index++)
        if (planned[index].operation == operation && !planned[index].plan)
            return;
    notice("NVIDIA's library cannot do a %s of this net, so a slower kernel of nnc's does", operation->name);
}

/* No plan is taken on trust, since `make gpu-check` has not yet passed on any GPU. */
static void *make_plan(Device *device, const Operation *operation, const void *shape,
                       const Operand *operands) {
    void *plan = operation->plan(shape);
    if (plan && !plan_agrees(device, operation, plan, shape, operands)) {
        if (getenv("NNC_CUDA_CHECK"))
            driver_fail("NVIDIA's %s differs from nnc's", operation->name);
        plan = nullptr;
    }
    if (!plan)
        report_fallback(operation);
    return plan;
}

static void *plan_for(Device *device, const Operation *operation, const void *shape,
                      const Operand *operands) {
    for (const Planned *each = planned; each < planned + planned_count; each++)
        if (each->operation == operation && memcmp(each->shape, shape, operation->shape_bytes) == 0)
            return each->plan;
    void *plan = make_plan(device, operation, shape, operands);
    void *copy = memcpy(allocate(1, operation->shape_bytes), shape, operation->shape_bytes);
    APPEND(planned, planned_count, (Planned){operation, copy, plan});
    return plan;
}

void operate(Device *device, const Operation *operation, const void *shape, const Operand *operands) {
    if (driver_failure())
        return;
    void *plan = plan_for(device, operation, shape, operands);
    if (plan)
        operation->run(plan, gpu_of(device)->stream, operands);
    else
        operation->run_plainly(device, shape, operands);
}

static int64_t reach(const Product *shape, int rows, int columns, bool transposed, int64_t step,
                     int64_t next) {
    return (shape->count - 1) * next + ((transposed ? columns : rows) - 1) * step +
           (transposed ? rows : columns);
}

void multiply(Device *device, Product shape, const void *a, const void *b, void *c) {
    static const Operation product = {"matrix product",    sizeof(Product), 3,
                                      vendor_plan_product, vendor_multiply, multiply_plainly};
    uintptr_t addresses = (uintptr_t)a | (uintptr_t)b | (uintptr_t)c | 16 |
                          (uintptr_t)(shape.a_next | shape.b_next) * element_bytes(shape.type) |
                          (uintptr_t)shape.c_next * element_bytes(shape.c_type);
    shape.alignment = 1 << __builtin_ctzl(addresses);
    Operand operands[] = {
        {a, reach(&shape, shape.rows, shape.depth, shape.transpose_a, shape.a_step, shape.a_next),
         shape.type},
        {b, reach(&shape, shape.depth, shape.columns, shape.transpose_b, shape.b_step, shape.b_next),
         shape.type},
        {c, reach(&shape, shape.rows, shape.columns, false, shape.c_step, shape.c_next), shape.c_type, true},
    };
    operate(device, &product, &shape, operands);
}

void filter(Device *device, Filtering shape, const void *const tensors[FILTER_TENSORS]) {
    static const Operation filtering = {"convolution",         sizeof(Filtering), FILTER_TENSORS,
                                        vendor_plan_filtering, vendor_filter,     filter_plainly};
    Slide y = shape.window.y, x = shape.window.x;
    int64_t counts[] = {
        [FILTER_INPUT] = (int64_t)shape.batch * y.inputs * x.inputs * shape.inputs,
        [FILTER_WEIGHTS] = (int64_t)shape.outputs * y.taps * x.taps * (shape.inputs / shape.groups),
        [FILTER_OUTPUT] = (int64_t)shape.batch * y.outputs * x.outputs * shape.outputs,
    };
    Operand operands[FILTER_TENSORS];
    for (FilterTensor tensor = 0; tensor < FILTER_TENSORS; tensor++)
        operands[tensor] = (Operand){tensors[tensor], counts[tensor], shape.type, tensor == shape.result};
    operate(device, &filtering, &shape, operands);
}
