/* What the files that call NVIDIA's libraries share. */
#pragma once

#include "cuda/vendor.h"

#include <cuda_runtime_api.h>

cudaStream_t stream_handle(Stream stream);

/* Each stream that runs kernels has one, of the same size. */
void *workspace_of(Stream stream);
size_t workspace_bytes();

bool cublas_open(Error *error);
bool cudnn_open(Error *error);
