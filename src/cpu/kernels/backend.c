#include "compute/backend.h"

#include "cpu/kernels/primitive.h"

#define DECLARE(Result, name, Job) Result PRIMITIVE(name)(Device *, const Job *);
#define ENTRY(Result, name, Job) .name = PRIMITIVE(name),

PRIMITIVES(DECLARE)
const Backend cpu_backend PER_ISA(cpu_backend) = {PRIMITIVES(ENTRY)};
