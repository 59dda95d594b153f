/* Element-wise arithmetic on tensors and constants, which broadcast as in NumPy. */
#include "base/memory.h"
#include "base/numbers.h"
#include "layers/math/mapping.h"

#include <stdlib.h>

/* What the backward pass has to keep. */
typedef enum { KEEPS_INPUTS, KEEPS_NOTHING, HAS_NO_GRADIENT } Keeps;

enum { ANY = MAX_INPUTS - 1 };

/* Each row has the least and the most layers in from=. Where it may be empty, value= takes its place. */
/* clang-format off */
#define OPERATIONS(X) \
    X(add,       MAP_ADD,       0, ANY, KEEPS_NOTHING) \
    X(sub,       MAP_SUB,       0, 1,   KEEPS_NOTHING) \
    X(mul,       MAP_MUL,       0, ANY, KEEPS_INPUTS) \
    X(div,       MAP_DIV,       0, 1,   KEEPS_INPUTS) \
    X(min,       MAP_MIN,       0, ANY, KEEPS_INPUTS) \
    X(max,       MAP_MAX,       0, ANY, KEEPS_INPUTS) \
    X(pow,       MAP_POW,       0, 1,   KEEPS_INPUTS) \
    X(sqr_diff,  MAP_SQR_DIFF,  0, 1,   KEEPS_INPUTS) \
    X(equal,     MAP_EQUAL,     0, 1,   HAS_NO_GRADIENT) \
    X(floor_div, MAP_FLOOR_DIV, 0, 1,   HAS_NO_GRADIENT) \
    X(muladd,    MAP_MULADD,    2, 2,   KEEPS_INPUTS) \
    X(scale,     MAP_SCALE,     0, 0,   KEEPS_NOTHING) \
    X(neg,       MAP_SCALE,     0, 0,   KEEPS_NOTHING) \
    X(abs,       MAP_ABS,       0, 0,   KEEPS_INPUTS) \
    X(exp,       MAP_EXP,       0, 0,   KEEPS_INPUTS) \
    X(log,       MAP_LOG,       0, 0,   KEEPS_INPUTS) \
    X(sqrt,      MAP_SQRT,      0, 0,   KEEPS_INPUTS) \
    X(clamp,     MAP_CLAMP,     0, 0,   KEEPS_INPUTS)
/* clang-format on */

#define ENUMERATOR(name, ...) OP_##name,
#define NAME(name, ...) #name,
#define ROW(name, ...) {__VA_ARGS__},

static const char *const names[] = {OPERATIONS(NAME) nullptr};
static const struct {
    Formula formula;
    int least, most;
    Keeps keeps;
} operations[] = {OPERATIONS(ROW)};

typedef struct {
    Map job;
    enum { OPERATIONS(ENUMERATOR) } op;
    const char *from;
    float value, min, max;
    bool swap;
    Numbers coefficients;
} Eltwise;

static const Option options[] = {
    CHOICE_OPTION(Eltwise, op, .choices = names, .required = true,
                  .help = "sqr_diff is (a - b)^2, muladd is a * b + c, and scale multiplies by value"),
    TEXT_OPTION(Eltwise, from, .help = "the operands after the input; add, mul, min and max take any number"),
    FLOAT_OPTION(Eltwise, value, .fallback = 1, .min = -FLT_MAX, .help = "the second operand, without from"),
    FLAG_OPTION(Eltwise, swap, .help = "puts value on the left: op=div swap=1 is 1 / input"),
    NUMBERS_OPTION(Eltwise, coefficients, .min = -FLT_MAX,
                   .help = "multiply the two operands of add or sub; mul takes one, for the product"),
    FLOAT_OPTION(Eltwise, min, .fallback = -INFINITY, .fallback_help = "none", .min = -FLT_MAX,
                 .help = "clamp's lower bound"),
    FLOAT_OPTION(Eltwise, max, .fallback = INFINITY, .fallback_help = "none", .min = -FLT_MAX,
                 .help = "clamp's upper bound"),
    END_OPTIONS,
};

static bool is_binary(const Layer *layer) {
    const Eltwise *self = layer->state;
    return formula_inputs(operations[self->op].formula) == 2 && layer->input_count <= 2;
}

static bool check_keys(const Layer *layer, const Setup *setup) {
    const Eltwise *self = layer->state;
    bool takes_value = (is_binary(layer) && layer->input_count == 1) || self->op == OP_scale;
    int coefficients = !is_binary(layer)                          ? 0
                       : self->op == OP_add || self->op == OP_sub ? 2
                                                                  : self->op == OP_mul;
    if (self->coefficients.count > 0 && self->coefficients.count != coefficients)
        return FAIL_AT(setup->error, layer_place(layer, "coefficients"),
                       "coefficients= takes two numbers for add or sub, and one for mul, of two operands");
    if (self->op == OP_clamp && self->min > self->max)
        return FAIL_AT(setup->error, layer_place(layer, "min"), "min=%g is above max=%g; swap them",
                       self->min, self->max);
    return (takes_value ||
            REFUSE_KEYS(layer, setup, "is only for an op of two operands, without from=", "value", "swap")) &&
           (self->op == OP_clamp || REFUSE_KEYS(layer, setup, "is only for op=clamp", "min", "max"));
}

static bool expand_to_pairs(Layer *layer, const Setup *setup) {
    const Eltwise *self = layer->state;
    char *text = nullptr;
    for (int index = 1; index < layer->input_count; index++)
        append_text(&text, "[eltwise] op=%s from=input%d ", names[self->op], index);
    bool expanded = layer_expand(layer, setup, "%s", text);
    free(text);
    return expanded;
}

static void set_constants(const Eltwise *self, Map *job) {
    job->p = self->op == OP_clamp ? self->min : self->op == OP_neg ? -1 : self->value;
    job->q = self->max;
    if (self->coefficients.count == 1) {
        job->formula = MAP_PRODUCT;
        job->inputs[2] = constant_operand((float)self->coefficients.items[0]);
    } else if (self->coefficients.count == 2) {
        job->formula = MAP_WEIGHTED;
        job->p = (float)self->coefficients.items[0];
        job->q = (float)self->coefficients.items[1] * (self->op == OP_sub ? -1.F : 1.F);
    }
}

static bool setup(Layer *layer, const Setup *setup) {
    Eltwise *self = layer->state;
    if (!layer_broadcast_inputs(layer, setup, operations[self->op].least, operations[self->op].most) ||
        !check_keys(layer, setup))
        return false;
    Formula formula =
        self->op == OP_mul && layer->input_count == 3 ? MAP_PRODUCT : operations[self->op].formula;
    if (layer->input_count > formula_inputs(formula))
        return expand_to_pairs(layer, setup);
    bool has_constant = layer->input_count < formula_inputs(formula);
    if (has_constant && self->op == OP_pow && !self->swap)
        formula = power_formula(self->value);
    Map *job = layer_start_map(layer, formula, layer->input_count);
    if (has_constant) {
        job->inputs[self->swap] = job->inputs[0];
        job->inputs[!self->swap] = constant_operand(self->value);
    }
    set_constants(self, job);
    bool is_scaling = has_constant && (self->op == OP_mul || (self->op == OP_div && !self->swap));
    layer->backward_needs_inputs = operations[self->op].keeps == KEEPS_INPUTS && !is_scaling;
    layer->no_gradient = operations[self->op].keeps == HAS_NO_GRADIENT;
    return true;
}

const LayerType eltwise_layer = {
    .name = "eltwise",
    .summary = "element-wise arithmetic on tensors and constants, which broadcast as in NumPy",
    .options = options,
    .finish_options = plain_finish_options,
    .state_size = sizeof(Eltwise),
    .setup = setup,
    .forward = mapping_forward,
    .backward = mapping_backward,
};
