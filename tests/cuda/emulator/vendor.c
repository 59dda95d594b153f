/* Libraries that refuse every shape, so that the plain kernels run. */
#include "cuda/vendor.h"

#include "cuda/emulator/faults.h"

bool vendor_open(Error *) {
    return true;
}

#define REFUSING(plan, shape)         \
    void *plan(const void *(shape)) { \
        (void)(shape);                \
        return nullptr;               \
    }

#define NEVER_RUN(run)                                             \
    void run(void *plan, Stream stream, const Operand *operands) { \
        (void)plan, (void)stream, (void)operands;                  \
        fault("%s is called without a plan", __func__);            \
    }

REFUSING(vendor_plan_product, product)
NEVER_RUN(vendor_multiply)
REFUSING(vendor_plan_filtering, filtering)
NEVER_RUN(vendor_filter)
REFUSING(vendor_plan_attention, attention)
NEVER_RUN(vendor_attend)
