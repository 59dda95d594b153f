#include "net/arena.h"

#include "base/numbers.h"

#include <limits.h>
#include <stdlib.h>

/* Tensors often have the same power-of-two size. The gap keeps their elements out of the same cache sets. */
enum { ALIGNMENT = 256, GAP = 5 * ALIGNMENT };

static void forget_buffers(Arena *arena) {
    for (int index = 0; index < arena->count; index++)
        device_release(arena->device, MEMORY_DEVICE, &arena->placements[index].own);
    free(arena->placements);
}

void arena_rehearse(Arena *arena) {
    forget_buffers(arena);
    *arena = (Arena){arena->device, arena->keeps_apart, arena->pages, .rehearsing = true};
}

bool arena_reserve(Arena *arena, size_t bytes, Error *error) {
    static const char PURPOSE[] = "the layers' results";
    if (!arena->keeps_apart)
        return device_reserve(arena->device, MEMORY_DEVICE, &arena->pages, bytes, PURPOSE, error);
    for (Placement *each = arena->placements; each < arena->placements + arena->count; each++)
        if (!device_reserve(arena->device, MEMORY_DEVICE, &each->own, each->bytes, PURPOSE, error))
            return false;
    return true;
}

void arena_release(Arena *arena) {
    forget_buffers(arena);
    device_release(arena->device, MEMORY_DEVICE, &arena->pages);
}

static size_t end_of(const Placement *placement) {
    return placement->offset + (size_t)round_up((int64_t)placement->bytes, ALIGNMENT) + GAP;
}

Buffer arena_new(Arena *arena, size_t bytes) {
    if (bytes == 0)
        return NO_BUFFER;
    if (arena->rehearsing)
        APPEND(arena->placements, arena->count, (Placement){bytes, 0, arena->moment, arena->moment});
    return ++arena->next;
}

void arena_hold(Arena *arena, Buffer buffer) {
    if (buffer && arena->rehearsing)
        arena->placements[buffer - 1].last = INT_MAX;
}

Buffer arena_lasting(Arena *arena, size_t bytes) {
    Buffer buffer = arena_new(arena, bytes);
    arena_hold(arena, buffer);
    arena->lasting = arena->count;
    return buffer;
}

void arena_start_step(Arena *arena) {
    arena->next = arena->lasting;
    arena->moment = 0;
}

void arena_next_moment(Arena *arena) {
    arena->moment++;
}

void *arena_address(const Arena *arena, Buffer buffer) {
    if (!buffer)
        return nullptr;
    const Placement *placement = &arena->placements[buffer - 1];
    return arena->keeps_apart ? placement->own.data : (char *)arena->pages.data + placement->offset;
}

void *arena_use(Arena *arena, Buffer buffer) {
    if (!arena->rehearsing || !buffer)
        return arena_address(arena, buffer);
    Placement *placement = &arena->placements[buffer - 1];
    placement->last = MAX(placement->last, arena->moment);
    return arena;
}

static int by_falling_size(const void *left, const void *right) {
    const Placement *one = *(const Placement *const *)left;
    const Placement *other = *(const Placement *const *)right;
    if (one->bytes != other->bytes)
        return one->bytes > other->bytes ? -1 : 1;
    return one < other ? -1 : 1;
}

/* Largest first, each buffer takes the lowest gap among those that live at the same time. */
size_t arena_place(Arena *arena) {
    Placement **order = allocate((size_t)arena->count, sizeof(Placement *));
    for (int index = 0; index < arena->count; index++)
        order[index] = &arena->placements[index];
    qsort(order, (size_t)arena->count, sizeof(Placement *), by_falling_size);
    size_t total = 0;
    for (int placed = 0; placed < arena->count; placed++) {
        /* The placed ones are kept in order of offset. */
        Placement *next = order[placed];
        for (int index = 0; index < placed && order[index]->offset < end_of(next); index++)
            if (order[index]->first <= next->last && next->first <= order[index]->last)
                next->offset = MAX(next->offset, end_of(order[index]));
        int position = placed;
        for (; position > 0 && order[position - 1]->offset > next->offset; position--)
            order[position] = order[position - 1];
        order[position] = next;
        total = MAX(total, end_of(next));
    }
    free(order);
    arena->rehearsing = false;
    return total;
}
