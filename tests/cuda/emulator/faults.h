/* What a GPU would refuse, or get silently wrong, ends the program on the spot, where a debugger can look. */
#pragma once

#include "base/error.h"

[[noreturn]] PRINTF_LIKE(1) void fault(const char *format, ...);

/* Turns the signals that kernels and device memory cause into faults. cmocka undoes it for each test. */
void catch_signals();
