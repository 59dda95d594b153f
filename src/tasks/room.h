/* What fits in an accelerator's free memory. The net must be allocated, and any plan that it had is ended. */
#pragma once

#include "net/net.h"

/* The bytes that may still be taken. Some are left for the driver's graphs and kernels. */
size_t room_left(const Device *device);

/* The largest batch for prediction, up to `wanted`, that fits. It is 1 if none does, and `wanted` on the CPU.
 */
int room_for_prediction(Net *net, const Device *device, int wanted);

/* Whether training and validation fit. If not, the error names settings with which they do. */
bool room_check_training(Net *net, const Device *device, int batch, int subdivisions, Error *error);
