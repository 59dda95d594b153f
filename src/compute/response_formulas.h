/* Local response norm's divisor. A back end includes this after it has defined `lane`. */
#pragma once

/* The usual powers take only roots, which are quicker than a logarithm and an exponential. */
FORMULA lane inverse_power(lane base, float beta) {
    if (beta != 0.5F && beta != 0.75F)
        return lane_exp(-beta * lane_log(base));
    lane root = lane_sqrt(base);
    return 1 / (beta == 0.5F ? root : root * lane_sqrt(root));
}
