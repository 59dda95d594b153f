#include "net/arena.h"

#include "base/numbers.h"

#include <limits.h>
#include <stdlib.h>

/* Tensors often have the same power-of-two size. The gap keeps their elements out of the same cache sets. */
enum { ALIGNMENT = 256, GAP = 5 * ALIGNMENT };

void arena_rehearse(Arena *arena) {
    free(arena->placements);
    *arena = (Arena){.pages = arena->pages, .rehearsing = true};
}

void arena_release(Arena *arena) {
    free(arena->placements);
    pages_release(&arena->pages);
}

Buffer arena_new(Arena *arena, size_t bytes) {
    if (bytes == 0)
        return NO_BUFFER;
    if (arena->rehearsing)
        APPEND(
            arena->placements, arena->count,
            (Placement){(size_t)round_up((int64_t)bytes, ALIGNMENT) + GAP, 0, arena->moment, arena->moment});
    return ++arena->next;
}

Buffer arena_lasting(Arena *arena, size_t bytes) {
    Buffer buffer = arena_new(arena, bytes);
    if (buffer)
        arena->placements[buffer - 1].last = INT_MAX;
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
    return buffer ? (char *)arena->pages.data + arena->placements[buffer - 1].offset : NULL;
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
        for (int index = 0; index < placed && order[index]->offset < next->offset + next->bytes; index++)
            if (order[index]->first <= next->last && next->first <= order[index]->last)
                next->offset = MAX(next->offset, order[index]->offset + order[index]->bytes);
        int position = placed;
        for (; position > 0 && order[position - 1]->offset > next->offset; position--)
            order[position] = order[position - 1];
        order[position] = next;
        total = MAX(total, next->offset + next->bytes);
    }
    free(order);
    arena->rehearsing = false;
    return total;
}
