#pragma once

#define MATH_LAYERS(X)                                                                                     \
    X(activation)                                                                                          \
    X(bias) X(cast) X(cmul) X(cost) X(cumsum) X(dequantize) X(dot) X(eltwise) X(fill) X(histogram) X(lerp) \
        X(masked_fill) X(pnorm) X(quantize) X(random) X(reduce) X(sqr_diff_mean) X(sum_group)
