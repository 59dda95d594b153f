/* The learning rate over time. */
#pragma once

#include "train/settings.h"

/* The rate of an update. As in darknet, the first is step 1 and the last is step max_batches. */
double schedule_rate(const TrainSettings *settings, int64_t step);

/* Whether the rate is still climbing to learning_rate. */
bool schedule_warming_up(const TrainSettings *settings, int64_t step);
