/* The buffers that the host fills or reads. On an accelerator each has a twin in pinned memory. */
#pragma once

#include "net/graph.h"

/* A lasting buffer. */
Buffer parcel_new(Net *net, size_t bytes, Cargo cargo);
void parcel_add_cargo(Net *net, Buffer buffer, Cargo cargo);

/* Makes the twins, once the plan's buffers have their places. */
bool parcels_reserve(Net *net, Error *error);

/* Null for NO_BUFFER, and before the first plan. */
void *host_address(const Net *net, Buffer buffer);
