/* What a build without CUDA has in place of this folder. */
#include "cuda/cuda.h"

const bool cuda_is_built = false;

Device *cuda_open(int threads, ElementType precision, Error *error) {
    (void)threads;
    (void)precision;
    error_set(error, (Place){0}, "this nnc was built without CUDA, which `make GPU=1` adds");
    return NULL;
}
