/* What a build without CUDA has in place of this folder. */
#include "cuda/cuda.h"

const bool cuda_is_built = false;

Device *cuda_open([[maybe_unused]] int threads, ElementType, Error *error) {
    error_set(error, (Place){}, "this nnc was built without CUDA, which `make GPU=1` adds");
    return nullptr;
}
