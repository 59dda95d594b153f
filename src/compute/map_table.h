/*
 * Every element-wise formula, once: how many of the inputs a, b and c it reads, its value, and then its
 * slopes in a, b and c, as far as it has any. p and q are the job's constants. The functions are in
 * map_formulas.h.
 */
#pragma once

/* clang-format off */
/* For a loss, a is the prediction and b the target. */
#define ONE_SLOPE_FORMULAS(X) \
    X(COPY,        1, a,                                      ONE) \
    X(SCALE,       1, p * a,                                  p) \
    X(ABS,         1, lane_abs(a),                            sign_of(a)) \
    X(SQUARE,      1, a * a,                                  2 * a) \
    X(SQRT,        1, lane_sqrt(a),                           0.5F / lane_sqrt(a)) \
    X(EXP,         1, lane_exp_unbounded(a),                  lane_exp_unbounded(a)) \
    X(LOG,         1, lane_log(a),                            1 / a) \
    X(CLAMP,       1, between(a, p, q),                       is_equal(a, between(a, p, q))) \
    X(CAPPED_RELU, 1, between(a, ZERO, p),                    slope_by_sign(a * (p - a), 1, 0)) \
    X(TO_F16,      1, lane_round_to_f16(a),                   ONE) \
    X(TO_BF16,     1, lane_round_to_bf16(a),                  ONE) \
    X(REPLACE,     2, lane_if_equal(b, p, q, a),              1 - is_equal(b, p)) \
    X(ABS_DIFF,    2, lane_abs(a - b),                        sign_of(a - b)) \
    X(MASKED_SSE,  2, (a - b) * unmasked(a, b, p),            2 * unmasked(a, b, p)) \
    X(SMOOTH,      2, smooth_loss(a - b),                     2 * lane_clamp(a - b, -1, 1)) \
    X(SMOOTH_ROW,  3, smooth_row_loss(a - b, c, p, q),        smooth_row_slope(a - b, c, p)) \
    X(BCE,         2, bce_loss(a, b, p),                      bce_slope(a, b, p)) \
    X(BCE_LOGITS,  2, bce_logits_loss(a, b, p),               bce_logits_slope(a, b, p)) \
    X(CCE,         2, cce_loss(a, b),                         cce_slope(a, b)) \
    X(CCE_LABEL,   3, cce_loss(a, lane_if_equal(b, c, p, q)), cce_slope(a, lane_if_equal(b, c, p, q)))

#define TWO_SLOPE_FORMULAS(X) \
    X(ADD,      2, a + b,                           ONE,                         ONE) \
    X(SUB,      2, a - b,                           ONE,                         -ONE) \
    X(WEIGHTED, 2, p * a + q * b,                   p,                           q) \
    X(MUL,      2, a * b,                           b,                           a) \
    X(DIV,      2, a / b,                           1 / b,                       -a / b / b) \
    X(MIN,      2, smaller(a, b),                   share_if_above(b, a),        share_if_above(a, b)) \
    X(MAX,      2, larger(a, b),                    share_if_above(a, b),        share_if_above(b, a)) \
    X(POW,      2, power(a, b),                     base_slope(a, b),            exponent_slope(a, b)) \
    X(SQR_DIFF, 2, (a - b) * (a - b),               2 * (a - b),                 2 * (b - a)) \
    X(PRELU,    2, a * lane_if_positive(a, ONE, b), lane_if_positive(a, ONE, b), lane_min(ZERO, a))

#define THREE_SLOPE_FORMULAS(X) \
    X(PRODUCT, 3, a * b * c,           b * c, a * c, a * b) \
    X(MULADD,  3, a * b + c,           b,     a,     ONE) \
    X(LERP,    3, c * a + (1 - c) * b, c,     1 - c, a - b) \
    X(CENTRED, 3, (a - b) * c,         c,     -c,    a - b)

#define NO_SLOPE_FORMULAS(X) \
    X(EQUAL,          2, is_equal(a, b)) \
    X(FLOOR_DIV,      2, lane_floor(a / b)) \
    X(IS_NAN,         1, 1 - is_equal(a, a)) \
    X(IS_NONZERO,     1, lane_if_at_most(lane_abs(a), p, ZERO, ONE)) \
    X(SIDE,           2, slope_by_sign(a - b, 1, -1)) \
    X(TO_INTEGER,     1, to_integer(between(a, p, q))) \
    X(DIV_OR_ZERO,    2, lane_if_equal(b, ZERO, ZERO, a / b)) \
    X(IF_SAME,        3, if_same(a, b, c, p)) \
    X(OTHERS_PRODUCT, 3, lane_if_equal(a, ZERO, c, b / a)) \
    X(CAPPED_DIFF,    2, lane_clamp(a - b, -1, 1)) \
    X(STANDARDIZE,    3, (a - b) / (lane_sqrt(c) + p)) \
    X(QUANTIZE,       3, quantized(a, b, c)) \
    X(QUANTIZER_STEP, 2, quantizer_step(a, b, p)) \
    X(QUANTIZER_ZERO, 2, quantizer_zero(a, b, p))

/* These read both values of a pair of neighbours on the last axis, which each back end does in its own way. */
#define PAIR_FORMULAS(X) \
    X(COMPLEX_MUL, 2, complex_product(a, b, p))
/* clang-format on */

#define SLOPED_FORMULAS(X) ONE_SLOPE_FORMULAS(X) TWO_SLOPE_FORMULAS(X) THREE_SLOPE_FORMULAS(X)
#define MAP_FORMULAS(X) SLOPED_FORMULAS(X) NO_SLOPE_FORMULAS(X) PAIR_FORMULAS(X)

#define FORMULA_ENUMERATOR(id, ...) MAP_##id,
#define FORMULA_INPUTS(id, inputs, ...) inputs,

/* MAP_ACTIVATION is the job's activation of a. */
typedef enum { MAP_FORMULAS(FORMULA_ENUMERATOR) MAP_ACTIVATION } Formula;

static inline int formula_inputs(Formula formula) {
    static const int inputs[] = {MAP_FORMULAS(FORMULA_INPUTS) 1};
    return inputs[formula];
}
