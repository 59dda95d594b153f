/* Calls that queue work return nothing. The first failure is kept here, for the next wait to tell. */
#include "cuda/driver.h"

#include <stdarg.h>
#include <stdio.h>

static char failure[256];

void driver_fail(const char *format, ...) {
    if (*failure)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure, sizeof failure, format, arguments);
    va_end(arguments);
}

const char *driver_failure() {
    return *failure ? failure : nullptr;
}
