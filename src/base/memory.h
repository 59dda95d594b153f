/* Allocation. Bookkeeping cannot fail; memory whose size the user chooses can. */
#pragma once

#include "base/error.h"

#include <stddef.h>

/* Zeroed memory for bookkeeping, to be given to free(). These abort when even that is not to be had. */
[[gnu::malloc, gnu::returns_nonnull]] void *allocate(size_t count, size_t size);
[[gnu::returns_nonnull]] PRINTF_LIKE(1) char *format_text(const char *format, ...);
/* Adds to the end of an allocated text, or starts one if it is null. */
PRINTF_LIKE(2) void append_text(char **text, const char *format, ...);
[[gnu::returns_nonnull]] void *grow_by_one(void *array, size_t count, size_t size);

/* Adds an item to an array that only APPEND has allocated, in amortised constant time. */
#define APPEND(array, count, ...) \
    ((array) = grow_by_one(array, (size_t)(count), sizeof *(array)), (array)[(count)++] = (__VA_ARGS__))

/* A large zeroed block, on huge pages where the system has them. */
typedef struct {
    void *data;
    size_t bytes;
} Pages;

/* Makes the block at least this large. Growing it discards its contents. `purpose` goes in the error. */
bool pages_reserve(Pages *pages, size_t bytes, const char *purpose, Error *error);
void pages_release(Pages *pages);
