/* Products by cuBLASLt. Its matrices are column-major, so it computes the transpose, as b' * a'. */
#include "cuda/nvidia/nvidia.h"

#include <cublasLt.h>
#include <stdlib.h>

/* What NVIDIA recommends for Hopper. No workspace is smaller. */
constexpr size_t WORKSPACE_BYTES = 32 << 20;

typedef struct {
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t a, b, c;
    cublasLtMatmulAlgo_t algorithm;
    float alpha, beta;
} Plan;

static cublasLtHandle_t handle;

bool cublas_open(Error *error) {
    cublasStatus_t status = handle ? CUBLAS_STATUS_SUCCESS : cublasLtCreate(&handle);
    return status == CUBLAS_STATUS_SUCCESS ||
           FAIL(error, "cuBLAS does not start: %s", cublasLtGetStatusString(status));
}

/* Calls give 0 for success, so that `||` stops at the first failure. */
#define SET(kind, descriptor, attribute, Type, value) \
    cublasLt##kind##SetAttribute(descriptor, attribute, &(Type){value}, sizeof(Type))

static bool describe_matrix(cublasLtMatrixLayout_t *layout, const Product *shape, ElementType type, int rows,
                            int columns, bool transposed, int64_t step, int64_t next) {
    return !(cublasLtMatrixLayoutCreate(layout, type == TYPE_BF16 ? CUDA_R_16BF : CUDA_R_32F,
                                        (uint64_t)(transposed ? rows : columns),
                                        (uint64_t)(transposed ? columns : rows), step) ||
             SET(MatrixLayout, *layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t, shape->count) ||
             SET(MatrixLayout, *layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t, next));
}

static bool describe(Plan *plan, const Product *shape) {
    cublasComputeType_t compute = shape->allows_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    return !(cublasLtMatmulDescCreate(&plan->operation, compute, CUDA_R_32F) ||
             SET(MatmulDesc, plan->operation, CUBLASLT_MATMUL_DESC_TRANSA, int32_t,
                 shape->transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N) ||
             SET(MatmulDesc, plan->operation, CUBLASLT_MATMUL_DESC_TRANSB, int32_t,
                 shape->transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N)) &&
           describe_matrix(&plan->a, shape, shape->type, shape->rows, shape->depth, shape->transpose_a,
                           shape->a_step, shape->a_next) &&
           describe_matrix(&plan->b, shape, shape->type, shape->depth, shape->columns, shape->transpose_b,
                           shape->b_step, shape->b_next) &&
           describe_matrix(&plan->c, shape, shape->c_type, shape->rows, shape->columns, false, shape->c_step,
                           shape->c_next);
}

/* Partial sums stay in f32. */
static bool choose_algorithm(Plan *plan, const Product *shape) {
    cublasLtMatmulPreference_t wishes;
    if (cublasLtMatmulPreferenceCreate(&wishes))
        return false;
    uint32_t alignment = (uint32_t)shape->alignment;
    cublasLtMatmulHeuristicResult_t best;
    int found = 0;
    bool failed =
        SET(MatmulPreference, wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t, WORKSPACE_BYTES) ||
        SET(MatmulPreference, wishes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t,
            CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) ||
        SET(MatmulPreference, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, uint32_t, alignment) ||
        SET(MatmulPreference, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, uint32_t, alignment) ||
        SET(MatmulPreference, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, uint32_t, alignment) ||
        SET(MatmulPreference, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, uint32_t, alignment) ||
        cublasLtMatmulAlgoGetHeuristic(handle, plan->operation, plan->b, plan->a, plan->c, plan->c, wishes, 1,
                                       &best, &found);
    cublasLtMatmulPreferenceDestroy(wishes);
    if (failed || found == 0)
        return false;
    plan->algorithm = best.algo;
    return true;
}

void *vendor_plan_product(const void *product) {
    const Product *shape = product;
    Plan *plan = allocate(1, sizeof *plan);
    *plan = (Plan){.alpha = shape->alpha, .beta = shape->beta};
    if (describe(plan, shape) && choose_algorithm(plan, shape))
        return plan;
    cublasLtMatmulDescDestroy(plan->operation);
    cublasLtMatrixLayoutDestroy(plan->a);
    cublasLtMatrixLayoutDestroy(plan->b);
    cublasLtMatrixLayoutDestroy(plan->c);
    free(plan);
    return nullptr;
}

void vendor_multiply(void *planned, Stream stream, const Operand *operands) {
    const Plan *plan = planned;
    void *c = (void *)operands[2].data;
    cublasStatus_t status =
        cublasLtMatmul(handle, plan->operation, &plan->alpha, operands[1].data, plan->b, operands[0].data,
                       plan->a, &plan->beta, c, plan->c, c, plan->c, &plan->algorithm, workspace_of(stream),
                       WORKSPACE_BYTES, stream_handle(stream));
    if (status != CUBLAS_STATUS_SUCCESS)
        driver_fail("%s (cuBLAS)", cublasLtGetStatusString(status));
}
