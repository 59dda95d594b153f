/* Queues all the work that a cfg's net has for the libraries. */
#pragma once

#include "compute/device.h"

/* A training pass at the cfg's batch, and the prediction of one sample. */
void queue_passes(const char *path, Device *device);
