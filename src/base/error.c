#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void (*notice_handler)(const char *message);

[[gnu::format(printf, 2, 0)]] static Error compose(Place place, const char *format, va_list arguments) {
    Error text = {""};
    if (place.file && place.line > 0)
        snprintf(text.message, sizeof text.message, "%s:%d: ", place.file, place.line);
    else if (place.file)
        snprintf(text.message, sizeof text.message, "%s: ", place.file);
    size_t used = strlen(text.message);
    vsnprintf(text.message + used, sizeof text.message - used, format, arguments);
    return text;
}

void error_set(Error *error, Place place, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    Error next = compose(place, format, arguments);
    va_end(arguments);
    *error = next;
}

void notice_at(Place place, const char *format, ...) {
    if (!notice_handler)
        return;
    va_list arguments;
    va_start(arguments, format);
    Error text = compose(place, format, arguments);
    va_end(arguments);
    notice_handler(text.message);
}

void notice_set_handler(void (*handler)(const char *message)) {
    notice_handler = handler;
}
