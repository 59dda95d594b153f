/* Progress on standard error: a bar on a terminal, and a plain line now and then anywhere else. */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* There is one terminal, so there is one bar. Notices appear above it from here on. */
void progress_start(int64_t done, int64_t total, bool quiet);

/* Whether it is time to call progress_show, so that the text need not be made at every step. */
bool progress_is_due();
PRINTF_LIKE(2) void progress_show(int64_t done, const char *format, ...);

/* Takes the bar off the screen. */
void progress_clear();

/* Such as "0:42" or "3:05:09". */
typedef struct {
    char text[32];
} DurationText;

DurationText duration_text(double seconds);
