/* Errors and notices. Only the command line prints; everything else reports through these. */
#pragma once

#define PRINTF_LIKE(format_index) [[gnu::format(printf, format_index, (format_index) + 1)]]

/* One message for the user: where, what is wrong, and what to do about it. */
typedef struct {
    char message[2048];
} Error;

/* Where some input came from. Line 0 stands for the whole file, and a null file for no place at all. */
typedef struct {
    const char *file;
    int line;
} Place;

/* The arguments may include error->message, to add context to an earlier failure. */
PRINTF_LIKE(3) void error_set(Error *error, Place place, const char *format, ...);

/* Both are false, so that a function can end with `return FAIL(error, ...)`. */
#define FAIL_AT(error, place, ...) (error_set(error, place, __VA_ARGS__), false)
#define FAIL(error, ...) FAIL_AT(error, (Place){}, __VA_ARGS__)

/* Tells the user something that does not stop the job. Notices are dropped until a handler is set. */
PRINTF_LIKE(2) void notice_at(Place place, const char *format, ...);
#define notice(...) notice_at((Place){}, __VA_ARGS__)
void notice_set_handler(void (*handler)(const char *message));
