/* Gives each formula of map_table.h, and each activation, loops of its own. */
#include "cpu/kernels/formula.h"

#include "cpu/kernels/lane_math.h"

#include "compute/map_formulas.h"

/* With a `turn` of -1 in place of 1, y is conjugated. */
ALWAYS_INLINE lane complex_product(lane x, lane y, lane turn) {
    lane real = lane_if_first_of_pair(y, lane_partner(y));
    lane imaginary = lane_if_first_of_pair(-lane_partner(y), y);
    return x * real + lane_partner(x) * imaginary * turn;
}

ALWAYS_INLINE lane take(const FormulaRun *run, int index, int64_t at, bool is_used) {
    if (!is_used)
        return ZERO;
    __builtin_prefetch(run->operands[index] + at + run->ahead);
    return lane_load(run->operands[index] + at);
}

ALWAYS_INLINE lane gradient(const FormulaRun *run, int64_t at, lane slope) {
    return take(run, GRADIENT, at, true) * run->gradient_scale * slope;
}

ALWAYS_INLINE void put(const FormulaRun *run, int64_t at, lane value) {
    if (run->past_cache)
        lane_store_past_cache(run->to + at, value);
    else
        lane_store(run->to + at, value);
}

#define LOOP(inputs, backward, expression)                                                             \
    for (int64_t at = 0; at < run.count; at += LANES) {                                                \
        [[maybe_unused]] lane a = take(&run, 0, at, true), x = a, b = take(&run, 1, at, (inputs) > 1), \
                              c = take(&run, 2, at, (inputs) > 2);                                     \
        lane result = (expression);                                                                    \
        put(&run, at, (backward) ? gradient(&run, at, result) : result);                               \
    }                                                                                                  \
    return;

/* clang-format off */
#define FIRST(first, ...) first
#define VALUE_LOOP(id, inputs, ...)                   case MAP_##id: LOOP(inputs, false, FIRST(__VA_ARGS__, ))
#define A_LOOP(id, inputs, value, ...)                case MAP_##id: LOOP(inputs, true, FIRST(__VA_ARGS__, ))
#define B_LOOP(id, inputs, value, in_a, ...)          case MAP_##id: LOOP(inputs, true, FIRST(__VA_ARGS__, ))
#define C_LOOP(id, inputs, value, in_a, in_b, in_c)   case MAP_##id: LOOP(inputs, true, in_c)
#define ACTIVATED_LOOP(id, name, shape, value, slope) case ACTIVATION_##id: LOOP(1, false, value)
#define GATED_LOOP(id, name, shape, value, slope)     case ACTIVATION_##id: LOOP(1, true, slope)

/* NOLINTBEGIN(readability-function-*, bugprone-branch-clone, clang-analyzer-deadcode.DeadStores): they are tables */
static void run_vectors(const FormulaRun *original) {
    const FormulaRun run = *original; /* or every store could be changing it */
    const lane p = lane_of(run.job->p), q = lane_of(run.job->q);
    Formula formula = run.job->formula;
    if (formula == MAP_ACTIVATION && run.wanted == VALUE)
        switch (run.job->activation) { ACTIVATIONS(ACTIVATED_LOOP) }
    else if (formula == MAP_ACTIVATION)
        switch (run.job->activation) { ACTIVATIONS(GATED_LOOP) }
    else if (run.wanted == VALUE)
        switch (formula) { MAP_FORMULAS(VALUE_LOOP) default: return; }
    else if (run.wanted == 0)
        switch (formula) { SLOPED_FORMULAS(A_LOOP) default: return; }
    else if (run.wanted == 1)
        switch (formula) { TWO_SLOPE_FORMULAS(B_LOOP) THREE_SLOPE_FORMULAS(B_LOOP) default: return; }
    else
        switch (formula) { THREE_SLOPE_FORMULAS(C_LOOP) default: return; }
}
/* NOLINTEND(readability-function-*, bugprone-branch-clone, clang-analyzer-deadcode.DeadStores) */
/* clang-format on */

/* The values after the last whole vector go through one of their own, which keeps the loops small. */
void formula_run(const FormulaRun *run) {
    FormulaRun part = *run;
    int64_t left = run->count % LANES, whole = part.count -= left;
    run_vectors(&part);
    if (left == 0)
        return;
    lane operands[OPERANDS], result = {};
    for (int index = 0; index < OPERANDS; index++) {
        operands[index] = lane_load_first(run->operands[index] + whole, left);
        part.operands[index] = (const float *)&operands[index];
    }
    part.to = (float *)&result;
    part.count = LANES;
    part.past_cache = false;
    run_vectors(&part);
    lane_store_first(run->to + whole, result, left);
}
