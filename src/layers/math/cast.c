/* Gives each value what it would be in another type. It is still stored as f32. */
#include "layers/math/mapping.h"

/* clang-format off */
#define TYPES(X) \
    X("f32",   MAP_COPY,       0,       0) \
    X("f64",   MAP_COPY,       0,       0) \
    X("f16",   MAP_TO_F16,     0,       0) \
    X("bf16",  MAP_TO_BF16,    0,       0) \
    X("int64", MAP_TO_INTEGER, -0x1p63, 0x1p63) \
    X("int32", MAP_TO_INTEGER, -0x1p31, 0x1p31) \
    X("int16", MAP_TO_INTEGER, -32768,  32767) \
    X("int8",  MAP_TO_INTEGER, -128,    127) \
    X("uint8", MAP_TO_INTEGER, 0,       255) \
    X("bool",  MAP_IS_NONZERO, 0,       0)
/* clang-format on */

#define NAME(name, ...) name,
#define ROW(name, ...) {__VA_ARGS__},

static const char *const names[] = {TYPES(NAME) nullptr};
static const struct {
    Formula formula;
    float lowest, highest;
} types[] = {TYPES(ROW)};

typedef struct {
    Map job;
    int to;
} Cast;

static const Option options[] = {
    CHOICE_OPTION(
        Cast, to, .choices = names, .required = true,
        .help =
            "floats round to nearest, and pass the gradient on; integers round toward zero, and saturate"),
    END_OPTIONS,
};

static bool setup(Layer *layer, const Setup *) {
    const Cast *self = layer->state;
    Map *job = layer_start_map(layer, types[self->to].formula, 1);
    job->p = types[self->to].lowest;
    job->q = types[self->to].highest;
    layer->is_identity = job->formula == MAP_COPY;
    layer->no_gradient = job->formula == MAP_TO_INTEGER || job->formula == MAP_IS_NONZERO;
    return true;
}

const LayerType cast_layer = {
    .name = "cast",
    .summary = "rounds the values to those of another type",
    .options = options,
    .state_size = sizeof(Cast),
    .setup = setup,
    .forward = mapping_forward,
    .backward = mapping_backward,
};
