#include "cuda/emulator/memory.h"

#include "base/numbers.h"
#include "cuda/emulator/faults.h"
#include "cuda/emulator/threads.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ALIGNMENT = 256, GUARD_BYTES = 64 << 10, KINDS_OF_NAN = 14 };
constexpr size_t SPACE_BYTES = (size_t)256 << 30;
constexpr size_t DECOY_BYTES = (size_t)1 << 32;

/* The pages hold a margin, the data, and another margin up to the alignment. */
typedef struct {
    MemoryKind kind;
    char *pages, *data;
    size_t page_bytes, bytes;
    uint16_t filling[ALIGNMENT / 2];
} Allocation;

/* The space starts with the decoy, to which host pointers are redirected. */
static char *space, *unused;
static Allocation *allocations;
static int allocation_count;

static char *map_closed(char *at, size_t bytes) {
    char *mapped =
        mmap(at, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0), -1, 0);
    if (mapped == MAP_FAILED)
        fault("the host has no address space for device memory");
    return mapped;
}

static bool lies_in(const void *address, const char *start, size_t bytes) {
    return start && (uintptr_t)address - (uintptr_t)start < bytes;
}

static void set_open(const Allocation *allocation, bool is_open) {
    if (mprotect(allocation->pages, allocation->page_bytes, is_open ? PROT_READ | PROT_WRITE : PROT_NONE) !=
        0)
        fault("the host has no room for %zu bytes", allocation->bytes);
}

/* Neighbours get different NaNs, so that a copy from one margin to another shows. */
static void fill_with_nans(Allocation *allocation) {
    static unsigned serial;
    serial++;
    for (int index = 0; index < COUNT_OF(allocation->filling); index++)
        allocation->filling[index] = 0xfff1 + serial % KINDS_OF_NAN;
    for (size_t at = 0; at < allocation->page_bytes; at += ALIGNMENT)
        memcpy(allocation->pages + at, allocation->filling, ALIGNMENT);
}

void *memory_allocate(MemoryKind kind, size_t bytes) {
    if (!space) {
        space = map_closed(nullptr, SPACE_BYTES);
        unused = space + DECOY_BYTES + GUARD_BYTES;
    }
    size_t aligned = (size_t)round_up((int64_t)bytes, ALIGNMENT);
    size_t page_bytes = (size_t)round_up((int64_t)aligned + ALIGNMENT, getpagesize());
    if (page_bytes + GUARD_BYTES > (size_t)(space + SPACE_BYTES - unused))
        return nullptr;
    Allocation allocation = {kind, unused, unused + page_bytes - aligned, page_bytes, bytes};
    unused += page_bytes + GUARD_BYTES;
    set_open(&allocation, true);
    if (kind == MEMORY_DEVICE) {
        fill_with_nans(&allocation);
        set_open(&allocation, false);
    }
    APPEND(allocations, allocation_count, allocation);
    return allocation.data;
}

/* Guards count as part of the nearest one. */
static Allocation *allocation_near(const void *address) {
    for (Allocation *each = allocations; each < allocations + allocation_count; each++)
        if (lies_in(address, each->pages - GUARD_BYTES / 2, each->page_bytes + GUARD_BYTES))
            return each;
    return nullptr;
}

void memory_free(MemoryKind kind, void *memory) {
    Allocation *allocation = allocation_near(memory);
    if (!allocation || allocation->data != memory || allocation->kind != kind)
        fault("%p is freed, but is no allocation of that kind", memory);
    map_closed(allocation->pages, allocation->page_bytes);
    *allocation = allocations[--allocation_count];
}

size_t device_bytes_in_use() {
    size_t bytes = 0;
    for (Allocation *each = allocations; each < allocations + allocation_count; each++)
        bytes += each->kind == MEMORY_DEVICE ? each->bytes : 0;
    return bytes;
}

MemoryKind memory_kind(const void *memory, size_t bytes) {
    if (!lies_in(memory, space, SPACE_BYTES))
        return MEMORY_HOST;
    const Allocation *allocation = allocation_near(memory);
    if (!allocation || bytes > allocation->bytes ||
        !lies_in(memory, allocation->data, allocation->bytes - bytes + 1))
        fault("the %zu bytes at %p are not inside one allocation", bytes, memory);
    return allocation->kind;
}

void memory_set_open(bool is_open) {
    for (Allocation *each = allocations; each < allocations + allocation_count; each++)
        if (each->kind == MEMORY_DEVICE)
            set_open(each, is_open);
}

void check_margins(const char *writer) {
    for (Allocation *each = allocations; each < allocations + allocation_count; each++) {
        const char *filling = (const char *)each->filling;
        if (each->kind != MEMORY_DEVICE)
            continue;
        if (memcmp(each->data - ALIGNMENT, filling, ALIGNMENT) != 0)
            fault("%s wrote before the start of an allocation of %zu bytes", writer, each->bytes);
        if (memcmp(each->data + each->bytes, filling + each->bytes % ALIGNMENT, -each->bytes % ALIGNMENT) !=
            0)
            fault("%s wrote past the end of an allocation of %zu bytes", writer, each->bytes);
    }
}

/*
 * Arguments have no types here, so a pointer is a word that is a mapped address. Two small ints can make one
 * only where mappings are low or vast, as AddressSanitizer's are.
 */
static bool is_host_pointer(char *word) {
#ifdef __SANITIZE_ADDRESS__
    const uintptr_t lowest = (uintptr_t)0x7000 << 32;
#else
    const uintptr_t lowest = (uintptr_t)0x5000 << 32;
#endif
    if (lies_in(word, space, SPACE_BYTES))
        return allocation_near(word) && allocation_near(word)->kind == MEMORY_PINNED;
    unsigned char is_resident;
    return (uintptr_t)word >= lowest && (uintptr_t)word < (uintptr_t)1 << 48 &&
           mincore(word - (uintptr_t)word % (uintptr_t)getpagesize(), 1, &is_resident) == 0;
}

void hide_host_pointers(void *arguments, size_t bytes) {
    char **words = arguments;
    for (size_t index = 0; space && index < bytes / sizeof *words; index++)
        if (is_host_pointer(words[index]))
            words[index] = space + DECOY_BYTES / 2;
}

void explain_bad_access(const void *address) {
    if (!lies_in(address, space, SPACE_BYTES))
        return;
    if (lies_in(address, space, DECOY_BYTES))
        fault("follows a pointer to the host's memory");
    const Allocation *near = allocation_near(address);
    if (!near)
        fault("%p is touched, which is freed or far from any allocation", address);
    if (lies_in(address, near->pages, near->page_bytes))
        fault("the host touches device memory");
    fault("byte %td is touched, of an allocation of %zu bytes", (const char *)address - near->data,
          near->bytes);
}
