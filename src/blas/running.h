/* How the routines of blas.h reach the kernels. */
#pragma once

#include "compute/backend.h"

/* It has only the primitives of cpu/kernels/basics.c, and runs them on whichever thread calls. */
Device *blas_device();

#define RUN(primitive, ...) blas_device()->backend->primitive(blas_device(), __VA_ARGS__)
