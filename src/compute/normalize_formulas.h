/* What every back end's Normalize has in common. A back end includes this after it has defined `lane`. */
#pragma once

#include "compute/jobs/normalize.h"

FORMULA lane inverse_deviation_of(const Normalize *job, lane variance) {
    return 1 / lane_sqrt(lane_max(lane_of(job->floor), variance) + job->epsilon);
}

/* No gradient flows through a variance that is held at the floor. */
FORMULA lane unless_at_floor(const Normalize *job, lane inverse_deviation, lane gradient) {
    return lane_if_at_most(inverse_deviation_of(job, lane_of(0)), inverse_deviation, lane_of(0), gradient);
}
