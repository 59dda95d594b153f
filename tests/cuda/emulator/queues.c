#include "cuda/emulator/queues.h"

#include "cuda/emulator/faults.h"
#include "cuda/emulator/memory.h"
#include "cuda/emulator/threads.h"

#include <stdlib.h>
#include <string.h>

typedef struct Entry {
    Work work;
    int64_t awaited; /* how much of the earlier stream's work an order waits for */
    struct Entry *next;
} Entry;

typedef struct {
    Entry *first, *last;
    int64_t added, done;
    bool runs_early;
} Queue;

static Queue queues[STREAM_COUNT];

Work work_copy(const Work *work) {
    Work copy = *work;
    if (work->kind == WORK_LAUNCH)
        copy.launch.arguments =
            memcpy(allocate(work->launch.bytes, 1), work->launch.arguments, work->launch.bytes);
    return copy;
}

void work_release(Work *work) {
    free((void *)work->launch.arguments);
}

void queue_add(const Work *work) {
    Queue *queue = &queues[work->stream];
    Entry *entry = allocate(1, sizeof *entry);
    *entry = (Entry){work_copy(work), queues[work->earlier].added};
    *(queue->first ? &queue->last->next : &queue->first) = entry;
    queue->last = entry;
    queue->added++;
}

static bool can_go_on(const Queue *queue) {
    const Entry *entry = queue->first;
    return entry && (entry->work.kind != WORK_ORDER || queues[entry->work.earlier].done >= entry->awaited);
}

static Queue *next_to_run(Queue *wanted) {
    for (Queue *other = &queues[STREAM_MAIN + 1]; other < queues + STREAM_COUNT; other++)
        if (other->runs_early && can_go_on(other))
            return other;
    while (!can_go_on(wanted))
        wanted = &queues[wanted->first->work.earlier];
    return wanted;
}

static void run(const Work *work) {
    switch (work->kind) {
    case WORK_LAUNCH:
        /* Half a stale pointer in the padding would make the field beside it look like one. */
        ((const Kernel *)work->launch.kernel)->clear_padding((void *)work->launch.arguments);
        hide_host_pointers((void *)work->launch.arguments, work->launch.bytes);
        run_grid(&work->launch);
        check_margins(work->launch.name);
        break;
    case WORK_CLEAR: memset(work->to, 0, work->bytes); break;
    case WORK_COPY: memcpy(work->to, work->from, work->bytes); break;
    case WORK_ORDER: break;
    }
}

static void run_first(Queue *queue) {
    Entry *entry = queue->first;
    run(&entry->work);
    queue->first = entry->next;
    queue->done++;
    work_release(&entry->work);
    free(entry);
}

void queue_finish(Stream stream) {
    if (!queues[stream].first)
        return;
    bool has_run[STREAM_COUNT] = {false};
    catch_signals();
    memory_set_open(true);
    while (queues[stream].first) {
        Queue *queue = next_to_run(&queues[stream]);
        has_run[queue - queues] = true;
        run_first(queue);
    }
    memory_set_open(false);
    for (Stream each = 0; each < STREAM_COUNT; each++)
        queues[each].runs_early ^= has_run[each];
}
