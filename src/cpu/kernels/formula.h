/* One formula over consecutive values. */
#pragma once

#include "compute/jobs/map.h"
#include "cpu/kernels/primitive.h"

/* The output's gradient comes after the inputs. */
enum { GRADIENT = MAP_INPUTS, OPERANDS };

/* What to compute: the value, or else the gradient of the input with this index. */
enum { VALUE = -1 };

typedef struct {
    const Map *job;
    int wanted;
    float gradient_scale;
    const float *operands[OPERANDS]; /* all readable, even those that the formula does not use */
    float *to;
    int64_t count;
    ptrdiff_t ahead; /* the operands are fetched this far ahead */
    bool past_cache;
} FormulaRun;

void formula_run(const FormulaRun *run) PER_ISA(formula_run);
