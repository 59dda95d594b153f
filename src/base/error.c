#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void (*notice_handler)(const char *message);

void error_set(Error *error, Place place, const char *format, ...) {
    Error next = {""};
    if (place.file && place.line > 0)
        snprintf(next.message, sizeof next.message, "%s:%d: ", place.file, place.line);
    else if (place.file)
        snprintf(next.message, sizeof next.message, "%s: ", place.file);
    size_t used = strlen(next.message);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(next.message + used, sizeof next.message - used, format, arguments);
    va_end(arguments);
    *error = next;
}

void notice(const char *format, ...) {
    if (!notice_handler)
        return;
    Error text;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text.message, sizeof text.message, format, arguments);
    va_end(arguments);
    notice_handler(text.message);
}

void notice_set_handler(void (*handler)(const char *message)) {
    notice_handler = handler;
}
