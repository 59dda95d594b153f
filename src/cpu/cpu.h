/* The CPU back end. */
#pragma once

#include "compute/device.h"

/* The instruction sets that this processor runs, slowest first, then null. */
const char *const *cpu_instruction_sets();

/* Uses the best instruction set up to `cap`, which may be null. Asking for bf16 in vain gives a notice. */
Device *cpu_open(int threads, const char *cap, ElementType precision, Error *error);
