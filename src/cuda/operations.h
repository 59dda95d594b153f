/* What NVIDIA's libraries do for nnc. Each operation also has a plain kernel of nnc's own. */
#pragma once

#include "cuda/gpu.h"

typedef struct {
    const void *data;
    int64_t count; /* from the first value to the last */
    ElementType type;
    bool is_result;
} Operand;

enum { MAX_OPERANDS = 16 };

/* A shape is a struct without padding or pointers, since plans are found by its bytes. */
typedef struct {
    const char *name;
    size_t shape_bytes;
    int operand_count;
    void *(*plan)(const void *shape); /* Null if the library refuses */
    void (*run)(void *plan, Stream stream, const Operand *operands);
    void (*run_plainly)(Device *device, const void *shape, const Operand *operands);
} Operation;

/* By the library if it accepts the shape, and otherwise by the plain kernel. Plans last as long as the
 * process. */
void operate(Device *device, const Operation *operation, const void *shape, const Operand *operands);

/* Whether the plan and the plain kernel agree, on noise. It allocates and waits. */
bool plan_agrees(Device *device, const Operation *operation, void *plan, const void *shape,
                 const Operand *operands);

/* c = alpha * a * b + beta * c, as in Matmul, for a batch of evenly spaced matrices. */
typedef struct {
    int rows, columns, depth, count;
    int64_t a_step, b_step, c_step; /* between rows as they are stored */
    int64_t a_next, b_next, c_next; /* between matrices */
    ElementType type, c_type;
    int transpose_a, transpose_b;
    int allows_tf32;
    float alpha, beta;
    int alignment; /* of every matrix; `multiply` fills it in */
} Product;

void multiply(Device *device, Product shape, const void *a, const void *b, void *c);
void multiply_plainly(Device *device, const void *product, const Operand *operands);

/* A convolution's tensors, of which any one is made from the other two. */
typedef enum { FILTER_INPUT, FILTER_WEIGHTS, FILTER_OUTPUT, FILTER_TENSORS } FilterTensor;

/* Images have their channels last, and the weights are (outputs, taps, inputs / groups). */
typedef struct {
    int batch, inputs, outputs, groups;
    Window window;
    ElementType type;
    FilterTensor result;
} Filtering;

void filter(Device *device, Filtering shape, const void *const tensors[FILTER_TENSORS]);
void filter_plainly(Device *device, const void *filtering, const Operand *operands);
