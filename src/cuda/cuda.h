/* The CUDA back end. */
#pragma once

#include "compute/device.h"

/* False only in a build without CUDA. */
extern const bool cuda_is_built;

/* The threads load data. A GPU without bf16 gets f32. */
Device *cuda_open(int threads, ElementType precision, Error *error);
