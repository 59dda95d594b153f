/* Attention's softmax. A back end includes this after it has defined `lane`. */
#pragma once

/* lane_exp stops short of 0, and a hidden key must have no weight at all. */
FORMULA lane weight_of(lane score, lane maximum) {
    return lane_if_at_most(score - maximum, lane_of(-87), lane_of(0), lane_exp(score - maximum));
}

/* A query that sees no key gives zeros. */
FORMULA lane inverse_of(lane total) {
    return lane_if_positive(total, 1 / total, lane_of(0));
}
