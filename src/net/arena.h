/*
 * One block of memory for all of a step's tensors, shared by lifetime. Nobody declares lifetimes: a step is
 * first rehearsed, with no kernels run, and the arena notes when each buffer is asked for. Real steps then
 * ask for the same buffers in the same order, and get the places that were worked out in between.
 */
#pragma once

#include "compute/device.h"

typedef int Buffer;
enum { NO_BUFFER = 0 };

typedef struct {
    size_t bytes, offset;
    int first, last; /* moments */
    Pages own;       /* where buffers are kept apart */
} Placement;

typedef struct {
    Device *device;
    bool keeps_apart; /* each buffer is an allocation, so that checkers see where it ends */
    Pages pages;
    Placement *placements;
    int count;
    int lasting; /* the first buffers, which outlive steps */
    int next, moment;
    bool rehearsing;
} Arena;

/* Forgets every buffer, and starts a rehearsal. */
void arena_rehearse(Arena *arena);
/* Ends the rehearsal, places the buffers and returns the bytes they need. */
size_t arena_place(Arena *arena);
bool arena_reserve(Arena *arena, size_t bytes, Error *error);
void arena_release(Arena *arena);

/* All lasting buffers come before the first step. Both give NO_BUFFER for no bytes. */
Buffer arena_lasting(Arena *arena, size_t bytes);
Buffer arena_new(Arena *arena, size_t bytes);

void arena_start_step(Arena *arena);
/* Buffers that are used in the same moment never overlap. */
void arena_next_moment(Arena *arena);
/* Null for NO_BUFFER. In a rehearsal, an address that must not be followed. */
void *arena_use(Arena *arena, Buffer buffer);
/* Keeps the buffer to the end of the step. */
void arena_hold(Arena *arena, Buffer buffer);
/* As arena_use outside any step, for a buffer that lasts. */
void *arena_address(const Arena *arena, Buffer buffer);
