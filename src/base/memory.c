#include "base/memory.h"

#include "base/numbers.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20, SMALL_PAGE = 64 << 10 };

static void *or_abort(void *memory) {
    if (!memory) {
        notice("out of memory");
        abort();
    }
    return memory;
}

void *allocate(size_t count, size_t size) {
    return or_abort(calloc(MAX(count, 1), size));
}

[[gnu::format(printf, 1, 0)]] static char *format_list(const char *format, va_list arguments) {
    char *text = nullptr;
    return or_abort(vasprintf(&text, format, arguments) < 0 ? nullptr : text);
}

char *format_text(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = format_list(format, arguments);
    va_end(arguments);
    return text;
}

void append_text(char **text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *start = *text, *end = format_list(format, arguments);
    va_end(arguments);
    *text = format_text("%s%s", start ? start : "", end);
    free(start);
    free(end);
}

void *grow_by_one(void *array, size_t count, size_t size) {
    bool full = (count & (count - 1)) == 0; /* the capacity is the next power of two */
    return full ? or_abort(reallocarray(array, MAX(2 * count, 1), size)) : array;
}

bool pages_reserve(Pages *pages, size_t bytes, const char *purpose, Error *error) {
    if (pages->data && bytes <= pages->bytes)
        return true;
    pages_release(pages);
    size_t page = bytes >= HUGE_PAGE / 4 ? HUGE_PAGE : SMALL_PAGE;
    size_t size = (size_t)round_up((int64_t)MAX(bytes, 1), (int64_t)page);
    char *mapped = mmap(nullptr, size + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        return FAIL(error, "not enough memory for %s (%zu MiB)", purpose, size >> 20);
    /* Only an aligned range gets huge pages, so the spare page is trimmed from both ends. */
    size_t before = -(uintptr_t)mapped % page;
    if (before)
        munmap(mapped, before);
    munmap(mapped + before + size, page - before);
    madvise(mapped + before, size, MADV_HUGEPAGE);
    *pages = (Pages){mapped + before, size};
    return true;
}

void pages_release(Pages *pages) {
    if (pages->data)
        munmap(pages->data, pages->bytes);
    *pages = (Pages){};
}
