/* Local response norm: x * (kappa + alpha * the sum of x^2 over nearby channels)^-beta. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* `response_bytes` gives the size of the workspace, and needs only the first four. */
typedef struct {
    int64_t rows;
    int channels, before, after; /* the sum for channel c goes from c - before to c + after */
    float alpha, beta, kappa;
    const float *input;
    const float *output_gradient; /* with it, the result is the input's gradient */
    float *result;
    void *workspace;
} Response;
