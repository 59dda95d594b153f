/* The few primitives behind blas.h. A program that uses only these links without OpenBLAS. */
#include "compute/backend.h"
#include "cpu/kernels/primitive.h"

#define BASICS(X) X(map, Map) X(map_backward, Map) X(copy, Copy) X(softmax, Softmax)
#define DECLARE(name, Job) void PRIMITIVE(name)(Device *, const Job *);
#define ENTRY(name, Job) .name = PRIMITIVE(name),

BASICS(DECLARE)
const Backend cpu_basics PER_ISA(cpu_basics) = {BASICS(ENTRY)};
