/* One pass over a Map's space, as its kernels see it. They take the innermost axis in runs of four values. */
#pragma once

#include "cuda/gpu.h"

enum { MAP_RUN = 4 };

/* What moves along an axis: the offset in each input, that in the output, and the innermost axis's position.
 */
enum { AT_OUTPUT = MAP_INPUTS, MAP_VIEWS, AT_INNERMOST = MAP_VIEWS, MAP_COORDINATES };

/* Some of the space's axes, innermost first. The strides wrap around, and so may stand for negative ones. */
typedef struct {
    int rank;
    uint32_t count, sizes[MAX_VIEW_RANK], strides[MAX_VIEW_RANK][MAP_COORDINATES];
} MapAxes;

typedef struct {
    float *data;
    int view; /* AT_OUTPUT for the formula's value, and otherwise the input whose gradient this is */
    bool accumulate;
} MapResult;

typedef struct {
    Formula formula;
    Activation activation;
    Fold fold;
    float p, q, gradient_scale, result_scale;
    const float *data[MAP_VIEWS]; /* the inputs and the output's gradient; null for a constant */
    float constants[MAP_VIEWS];
    MapResult results[MAP_INPUTS];
    int result_count;
    MapAxes kept, folded; /* as the first result has it; the others never fold */
    bool innermost_folds;
    uint32_t innermost_size;
    int32_t innermost_strides[MAP_VIEWS];
} MapPass;

void run_map_pass(Device *device, const MapPass *pass);
