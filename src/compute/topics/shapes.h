#pragma once

#include "compute/jobs/copy.h"

#define SHAPES_PRIMITIVES(X) X(void, copy, Copy)
