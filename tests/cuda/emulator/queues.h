/* The emulated streams. Nothing runs until somebody waits for it. */
#pragma once

#include "cuda/driver.h"

typedef struct {
    enum { WORK_LAUNCH, WORK_CLEAR, WORK_COPY, WORK_ORDER } kind;
    Stream stream;
    Launch launch;
    void *to;
    const void *from;
    size_t bytes;
    Stream earlier;
} Work;

/* A launch's arguments are copied. */
Work work_copy(const Work *work);
void work_release(Work *work);

void queue_add(const Work *work);
/* By turns, the side and copy streams run as early as their order allows, or as late. */
void queue_finish(Stream stream);
