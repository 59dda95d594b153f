/* [matmul]: the matrix product of two layers' last two axes. The other axes broadcast. */
#include "base/numbers.h"
#include "layers/layer.h"

enum { A, B, C };

/* A tensor seen as a batch of matrices. */
typedef struct {
    Shape batch;
    int rows, columns;
    bool transposed; /* it is stored as columns x rows */
} Stack;

typedef struct {
    const char *from;
    bool transpose_a, transpose_b, vector_a, vector_b;
    Stack stacks[3];
} Multiplication;

static const Option options[] = {
    TEXT_OPTION(Multiplication, from, .required = true,
                .help = "the right-hand layer, b, and perhaps one to add to the product; the input is a"),
    FLAG_OPTION(Multiplication, transpose_a, .help = "swaps a's last two axes first"),
    FLAG_OPTION(Multiplication, transpose_b, .help = "swaps b's last two axes first"),
    FLAG_OPTION(Multiplication, vector_a, .help = "a holds vectors, on its last axis, in place of matrices"),
    FLAG_OPTION(Multiplication, vector_b, .help = "the same for b"),
    END_OPTIONS,
};

static Stack transposed(Stack stack) {
    return (Stack){stack.batch, stack.columns, stack.rows, !stack.transposed};
}

/* Vectors count as rows. */
static Stack stack_of(Shape shape, bool vectors) {
    Stack stack = {shape, vectors ? 1 : shape.sizes[shape.rank - 2], shape.sizes[shape.rank - 1], false};
    stack.batch.rank -= vectors ? 1 : 2;
    return stack;
}

static bool setup(Layer *layer, const Setup *setup) {
    Multiplication *self = layer->state;
    if (!layer_add_inputs(layer, setup, "from", 1, 2))
        return false;
    if (layer->input_count == 3)
        return layer_expand(layer, setup,
                            "[matmul] from=input1 transpose_a=%d transpose_b=%d vector_a=%d vector_b=%d "
                            "[eltwise] op=add from=input2",
                            self->transpose_a, self->transpose_b, self->vector_a, self->vector_b);
    layer_arrange_input(layer, setup, A, false);
    layer_arrange_input(layer, setup, B, false);
    Shape left = layer->inputs[A]->shape, right = layer->inputs[B]->shape;
    bool vector_a = self->vector_a || left.rank == 1, vector_b = self->vector_b || right.rank == 1;
    Stack a = stack_of(left, vector_a), b = stack_of(right, vector_b);
    a = self->stacks[A] = self->transpose_a && !vector_a ? transposed(a) : a;
    b = self->stacks[B] = self->transpose_b || vector_b ? transposed(b) : b;
    Shape *shape = &layer->shape;
    if (a.columns != b.rows)
        return FAIL_AT(setup->error, layer_place(layer, "from"),
                       "cannot multiply matrices of %dx%d by ones of %dx%d; the inner sizes must be equal, "
                       "perhaps with transpose_a= or transpose_b=",
                       a.rows, a.columns, b.rows, b.columns);
    if (!shape_broadcast(a.batch, b.batch, shape) || shape->rank + !vector_a + !vector_b > MAX_RANK)
        return FAIL_AT(setup->error, layer_place(layer, "from"),
                       "cannot multiply a batch of %d x %s by one of %d x %s; the axes before the matrices "
                       "must be equal or 1",
                       shape_batch(left), shape_text(left).text, shape_batch(right), shape_text(right).text);
    self->stacks[C] = (Stack){*shape, a.rows, b.columns, false};
    if (!vector_a || (vector_b && shape->rank == 0))
        shape->sizes[shape->rank++] = a.rows;
    if (!vector_b)
        shape->sizes[shape->rank++] = b.columns;
    if (!layer_check_size(layer, setup->error))
        return false;
    layer->flops = 2 * (double)shape_count(*shape) * a.columns;
    return true;
}

typedef struct {
    Stack stack;
    const float *data;
} Operand;

static Operand flipped(Operand operand) {
    return (Operand){transposed(operand.stack), operand.data};
}

static ptrdiff_t step_along(Stack stack, Shape batch, int axis) {
    return view_broadcast(view_of(stack.batch), batch).strides[axis] * stack.rows * stack.columns;
}

/* Sums over the axes along which the result is broadcast. */
static void multiply(const Layer *layer, const Call *call, Operand left, Operand right, Operand to) {
    Shape batch = ((const Multiplication *)layer->state)->stacks[C].batch;
    Stack result = to.stack;
    Operand a = result.transposed ? flipped(right) : left;
    Operand b = result.transposed ? flipped(left) : right;
    Matmul job = {a.stack.rows, b.stack.columns,         a.stack.columns,    a.data,
                  b.data,       (float *)to.data,        a.stack.transposed, b.stack.transposed,
                  .alpha = 1,   .axis_count = batch.rank};
    for (int axis = 0; axis < batch.rank; axis++)
        job.axes[axis] = (MatmulAxis){batch.sizes[axis], step_along(a.stack, batch, axis),
                                      step_along(b.stack, batch, axis), step_along(result, batch, axis)};
    call->backend->matmul(call->device, &job);
}

static void forward(const Layer *layer, const Call *call) {
    const Stack *stacks = ((const Multiplication *)layer->state)->stacks;
    multiply(layer, call, (Operand){stacks[A], call->inputs[A].data},
             (Operand){stacks[B], call->inputs[B].data}, (Operand){stacks[C], call->output.data});
}

static void backward(const Layer *layer, const Call *call) {
    const Stack *stacks = ((const Multiplication *)layer->state)->stacks;
    Operand a = {stacks[A], call->inputs[A].data}, b = {stacks[B], call->inputs[B].data};
    Operand gradient = {stacks[C], call->output_gradient.data};
    if (call->input_gradients[A].data)
        multiply(layer, call, gradient, flipped(b), (Operand){a.stack, call->input_gradients[A].data});
    if (call->input_gradients[B].data)
        multiply(layer, call, flipped(a), gradient, (Operand){b.stack, call->input_gradients[B].data});
}

const LayerType matmul_layer = {
    .name = "matmul",
    .summary = "the matrix product of two layers, as PyTorch's matmul",
    .options = options,
    .finish_options = plain_finish_options,
    .state_size = sizeof(Multiplication),
    .backward_needs_inputs = true,
    .setup = setup,
    .forward = forward,
    .backward = backward,
};
