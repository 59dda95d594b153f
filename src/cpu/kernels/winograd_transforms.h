/*
 * Winograd's F(m, r): m outputs of an r-tap filter from m + r - 1 multiplications. The inputs and the filter
 * are evaluated at that many points, multiplied, and interpolated. A tile takes each step on both axes.
 *
 * Four points are 0, 1, -1 and infinity. Six are 0, a, -a, b, -b and infinity, where the usual a = 1 and b =
 * 2 round several times worse than the values here.
 */
#pragma once

#include "cpu/kernels/lanes.h"

enum { MAX_POINTS = 6 };

constexpr float A = 0.625F;
constexpr float B = 1.5F;

typedef enum { INPUTS, FILTER, OUTPUTS, FILTER_ADJOINT, OUTPUTS_ADJOINT } Transform;

/* F(tile, taps). Always constants, so that all that follows becomes straight code. */
typedef struct {
    int tile, taps;
} Form;

ALWAYS_INLINE int form_points(Form form) {
    return form.tile + form.taps - 1;
}

ALWAYS_INLINE int transform_takes(Transform transform, Form form) {
    return transform == FILTER ? form.taps : transform == OUTPUTS_ADJOINT ? form.tile : form_points(form);
}

ALWAYS_INLINE int transform_gives(Transform transform, Form form) {
    return transform == FILTER_ADJOINT ? form.taps : transform == OUTPUTS ? form.tile : form_points(form);
}

ALWAYS_INLINE void plus_and_minus(lane even, float point, lane odd, lane *pair) {
    pair[0] = even + point * odd;
    pair[1] = even - point * odd;
}

ALWAYS_INLINE void transform_inputs(int points, const lane *x, lane *y) {
    if (points == 4) {
        y[0] = x[0] - x[2];
        plus_and_minus(x[2], 1, x[1], y + 1);
        y[3] = x[3] - x[1];
        return;
    }
    y[0] = x[4] + A * A * B * B * x[0] - (A * A + B * B) * x[2];
    plus_and_minus(x[4] - B * B * x[2], A, x[3] - B * B * x[1], y + 1);
    plus_and_minus(x[4] - A * A * x[2], B, x[3] - A * A * x[1], y + 3);
    y[5] = x[5] + A * A * B * B * x[1] - (A * A + B * B) * x[3];
}

/* The positive one of the pair of points that starts at this index. */
ALWAYS_INLINE float point_at(int points, int index) {
    return points == 4 ? 1 : index == 1 ? A : B;
}

/* What interpolation divides by: the product of a point's distances to the others. The filter takes it on. */
ALWAYS_INLINE float point_weight(int points, int index) {
    if (points == 4)
        return index == 0 ? 1 : 0.5F;
    return 1 / (index == 0   ? A * A * B * B
                : index == 1 ? 2 * A * A * (A * A - B * B)
                             : 2 * B * B * (B * B - A * A));
}

/* The polynomial with these `count` coefficients, at each point. */
ALWAYS_INLINE void evaluate(int points, int count, bool weighted, const lane *x, lane *y) {
    y[0] = (weighted ? point_weight(points, 0) : 1) * x[0];
    UNROLL
    for (int index = 1; index < points - 1; index += 2) {
        float point = point_at(points, index);
        float weight = weighted ? point_weight(points, index) : 1;
        lane even_and_odd[] = {weight * x[0], x[1]};
        float power = 1;
        UNROLL
        for (int term = 2; term < count; term++) {
            power *= term % 2 ? 1 : point * point;
            even_and_odd[term % 2] += (term % 2 ? 1 : weight) * power * x[term];
        }
        plus_and_minus(even_and_odd[0], weight * point, even_and_odd[1], y + index);
    }
    y[points - 1] = x[count - 1];
}

ALWAYS_INLINE void evaluate_adjoint(int points, int count, bool weighted, const lane *x, lane *y) {
    UNROLL
    for (int term = 0; term < count; term++) /* adding to -0 changes nothing, so it costs nothing */
        y[term] = lane_of(-0.F);
    y[0] = (weighted ? point_weight(points, 0) : 1) * x[0];
    y[count - 1] = x[points - 1];
    UNROLL
    for (int index = 1; index < points - 1; index += 2) {
        float power = weighted ? point_weight(points, index) : 1;
        UNROLL
        for (int term = 0; term < count; term++) {
            y[term] += power * (term % 2 ? x[index] - x[index + 1] : x[index] + x[index + 1]);
            power *= point_at(points, index);
        }
    }
}

ALWAYS_INLINE void transform_line(Transform transform, Form form, const lane *x, lane *y) {
    int points = form_points(form);
    switch (transform) {
    case INPUTS: transform_inputs(points, x, y); break;
    case FILTER: evaluate(points, form.taps, true, x, y); break;
    case OUTPUTS: evaluate_adjoint(points, form.tile, false, x, y); break;
    case FILTER_ADJOINT: evaluate_adjoint(points, form.taps, true, x, y); break;
    case OUTPUTS_ADJOINT: evaluate(points, form.tile, false, x, y); break;
    }
}

/* A square of vectors in memory. */
typedef struct {
    float *data;
    ptrdiff_t down, across;
} Square;

ALWAYS_INLINE void transform_tile(Transform transform, Form form, Square from, Square to) {
    int takes = transform_takes(transform, form);
    int gives = transform_gives(transform, form);
    lane half[MAX_POINTS][MAX_POINTS];
    lane line[MAX_POINTS];
    lane result[MAX_POINTS];
    UNROLL
    for (int row = 0; row < takes; row++) {
        UNROLL
        for (int column = 0; column < takes; column++)
            line[column] = lane_load(from.data + row * from.down + column * from.across);
        transform_line(transform, form, line, half[row]);
    }
    UNROLL
    for (int column = 0; column < gives; column++) {
        UNROLL
        for (int row = 0; row < takes; row++)
            line[row] = half[row][column];
        transform_line(transform, form, line, result);
        UNROLL
        for (int row = 0; row < gives; row++)
            lane_store(to.data + row * to.down + column * to.across, result[row]);
    }
}
