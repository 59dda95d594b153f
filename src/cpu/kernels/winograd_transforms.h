/*
 * Winograd's F(m, 3) for m = 2 and 4: m outputs of a 3-tap filter from m + 2 multiplications. The inputs and
 * the filter are evaluated at m + 2 points, multiplied, and interpolated. A tile takes each step on both
 * axes.
 *
 * F(2, 3) uses the points 0, 1, -1 and infinity. F(4, 3) uses 0, a, -a, b, -b and infinity, where the usual
 * a = 1 and b = 2 round several times worse than the values here.
 */
#pragma once

#include "cpu/kernels/lanes.h"

enum { MAX_POINTS = 6 };

static const float A = 0.625F, B = 1.5F;

typedef enum { INPUTS, FILTER, OUTPUTS, FILTER_ADJOINT, OUTPUTS_ADJOINT } Transform;

ALWAYS_INLINE int transform_takes(Transform transform, int m) {
    return transform == FILTER ? 3 : transform == OUTPUTS_ADJOINT ? m : m + 2;
}

ALWAYS_INLINE int transform_gives(Transform transform, int m) {
    return transform == FILTER_ADJOINT ? 3 : transform == OUTPUTS ? m : m + 2;
}

ALWAYS_INLINE void plus_and_minus(lane even, float point, lane odd, lane *pair) {
    pair[0] = even + point * odd;
    pair[1] = even - point * odd;
}

ALWAYS_INLINE void transform_2(Transform transform, const lane *x, lane *y) {
    switch (transform) {
    case INPUTS:
        y[0] = x[0] - x[2];
        plus_and_minus(x[2], 1, x[1], y + 1);
        y[3] = x[3] - x[1];
        break;
    case FILTER:
        y[0] = x[0];
        plus_and_minus(0.5F * (x[0] + x[2]), 0.5F, x[1], y + 1);
        y[3] = x[2];
        break;
    case OUTPUTS:
        y[0] = x[0] + x[1] + x[2];
        y[1] = x[1] - x[2] + x[3];
        break;
    case FILTER_ADJOINT:
        y[0] = x[0] + 0.5F * (x[1] + x[2]);
        y[1] = 0.5F * (x[1] - x[2]);
        y[2] = x[3] + 0.5F * (x[1] + x[2]);
        break;
    case OUTPUTS_ADJOINT:
        y[0] = x[0];
        plus_and_minus(x[0], 1, x[1], y + 1);
        y[3] = x[1];
        break;
    }
}

ALWAYS_INLINE void transform_4(Transform transform, const lane *x, lane *y) {
    /* One over the product of each point's distances to the others. */
    const float at_0 = 1 / (A * A * B * B);
    const float at_a = 1 / (2 * A * A * (A * A - B * B));
    const float at_b = 1 / (2 * B * B * (B * B - A * A));
    switch (transform) {
    case INPUTS:
        y[0] = x[4] + A * A * B * B * x[0] - (A * A + B * B) * x[2];
        plus_and_minus(x[4] - B * B * x[2], A, x[3] - B * B * x[1], y + 1);
        plus_and_minus(x[4] - A * A * x[2], B, x[3] - A * A * x[1], y + 3);
        y[5] = x[5] + A * A * B * B * x[1] - (A * A + B * B) * x[3];
        break;
    case FILTER:
        y[0] = at_0 * x[0];
        plus_and_minus(at_a * x[0] + at_a * A * A * x[2], at_a * A, x[1], y + 1);
        plus_and_minus(at_b * x[0] + at_b * B * B * x[2], at_b * B, x[1], y + 3);
        y[5] = x[2];
        break;
    case OUTPUTS:
        y[0] = x[0] + (x[1] + x[2]) + (x[3] + x[4]);
        y[1] = A * (x[1] - x[2]) + B * (x[3] - x[4]);
        y[2] = A * A * (x[1] + x[2]) + B * B * (x[3] + x[4]);
        y[3] = x[5] + A * A * A * (x[1] - x[2]) + B * B * B * (x[3] - x[4]);
        break;
    case FILTER_ADJOINT:
        y[0] = at_0 * x[0] + at_a * (x[1] + x[2]) + at_b * (x[3] + x[4]);
        y[1] = at_a * A * (x[1] - x[2]) + at_b * B * (x[3] - x[4]);
        y[2] = x[5] + at_a * A * A * (x[1] + x[2]) + at_b * B * B * (x[3] + x[4]);
        break;
    case OUTPUTS_ADJOINT:
        y[0] = x[0];
        plus_and_minus(x[0] + A * A * x[2], A, x[1] + A * A * x[3], y + 1);
        plus_and_minus(x[0] + B * B * x[2], B, x[1] + B * B * x[3], y + 3);
        y[5] = x[3];
        break;
    }
}

ALWAYS_INLINE void transform_line(Transform transform, int m, const lane *x, lane *y) {
    if (m == 2)
        transform_2(transform, x, y);
    else
        transform_4(transform, x, y);
}

/* A square of vectors in memory. */
typedef struct {
    float *data;
    ptrdiff_t down, across;
} Square;

ALWAYS_INLINE void transform_tile(Transform transform, int m, Square from, Square to) {
    int takes = transform_takes(transform, m);
    int gives = transform_gives(transform, m);
    lane half[MAX_POINTS][MAX_POINTS];
    lane line[MAX_POINTS];
    lane result[MAX_POINTS];
    UNROLL
    for (int row = 0; row < takes; row++) {
        UNROLL
        for (int column = 0; column < takes; column++)
            line[column] = lane_load(from.data + row * from.down + column * from.across);
        transform_line(transform, m, line, half[row]);
    }
    UNROLL
    for (int column = 0; column < gives; column++) {
        UNROLL
        for (int row = 0; row < takes; row++)
            line[row] = half[row][column];
        transform_line(transform, m, line, result);
        UNROLL
        for (int row = 0; row < gives; row++)
            lane_store(to.data + row * to.down + column * to.across, result[row]);
    }
}
