#include "layers/parameter.h"

#include "base/numbers.h"
#include "base/random.h"

#include <stdio.h>

/* A cache line of outputs at a time keeps both layouts' accesses within a few pages. */
enum { BLOCK = 16 };

static inline void reorder(const Parameter *parameter, const float *from, float *to, bool to_pytorch) {
    int64_t outputs = parameter->outputs;
    int64_t inputs = parameter->inputs;
    int64_t taps = parameter->taps;
    for (int64_t first = 0; first < outputs; first += BLOCK)
        for (int64_t input = 0; input < inputs; input++)
            for (int64_t tap = 0; tap < taps; tap++)
                for (int64_t output = first; output < MIN(first + BLOCK, outputs); output++) {
                    int64_t stored = (tap * inputs + input) * outputs + output;
                    int64_t pytorch = (output * inputs + input) * taps + tap;
                    to[to_pytorch ? pytorch : stored] = from[to_pytorch ? stored : pytorch];
                }
}

void parameter_to_pytorch(const Parameter *parameter, const float *flat, float *pytorch) {
    reorder(parameter, flat + parameter->offset, pytorch, true);
}

void parameter_from_pytorch(const Parameter *parameter, const float *pytorch, float *flat) {
    reorder(parameter, pytorch, flat + parameter->offset, false);
}

ShapeText whole_shape_text(Shape shape) {
    ShapeText result = {""};
    size_t used = 0;
    for (int axis = 0; axis < shape.rank; axis++)
        used += (size_t)snprintf(result.text + used, sizeof result.text - used, "%s%d", axis ? "x" : "",
                                 shape.sizes[axis]);
    return result;
}

void parameter_initialize(const Parameter *parameter, uint64_t seed, int index, float *flat) {
    Random random = random_stream(seed, RANDOM_WEIGHTS, (uint64_t)index);
    for (float *value = flat + parameter->offset; value < flat + parameter->offset + parameter->count;
         value++) {
        *value = parameter->start;
        if (parameter->bound != 0)
            *value += random_uniform(&random, -parameter->bound, parameter->bound);
        if (parameter->deviation != 0)
            *value += random_normal(&random) * parameter->deviation;
    }
}
