/*
 * Each thread is dealt a run of consecutive tasks, the same run every time, so its data stays in its cache.
 * A thread that finishes early takes tasks from the others, so one that lost its core holds nobody up.
 */
#include "base/pool.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/processor.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* A waiting thread spins, then offers its core to other processes, then sleeps. */
enum { SPINS = 256 };
constexpr double YIELD_SECONDS = 2e-3;

typedef struct {
    _Atomic uint64_t tasks; /* the next task in the low half, the end of the run in the high half */
    char own_cache_line[128];
    Pool *pool;
    pthread_t id;
} Worker;

struct Pool {
    Worker *workers;
    int threads;
    atomic_bool closing;
    atomic_int sleepers;
    atomic_int callers_core;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    Task *task;
    void *context;
    atomic_int unfinished;
};

static bool any_left(uint64_t tasks) {
    return (uint32_t)tasks < tasks >> 32;
}

static bool has_work(const Worker *worker) {
    return any_left(worker->tasks) || worker->pool->closing;
}

static bool all_finished(const Worker *worker) {
    return worker->pool->unfinished == 0;
}

/*
 * A scheduler may start or wake a thread on its waker's core, and take a second to notice the idle ones. The
 * worker moves itself, and is free to be moved again.
 */
static void leave_callers_core(const Worker *worker) {
    int core = sched_getcpu();
    cpu_set_t allowed;
    if (core < 0 || core != worker->pool->callers_core || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return;
    for (ptrdiff_t steps = (worker - worker->pool->workers) % CPU_COUNT(&allowed); steps > 0;
         steps -= CPU_ISSET(core, &allowed))
        core = (core + 1) % CPU_SETSIZE;
    cpu_set_t own;
    CPU_ZERO(&own);
    CPU_SET(core, &own);
    sched_setaffinity(0, sizeof own, &own);
    sched_setaffinity(0, sizeof allowed, &allowed);
}

static void wait_until(bool (*ready)(const Worker *), const Worker *worker) {
    for (int spin = 0; spin < SPINS; spin++) {
        if (ready(worker))
            return;
        processor_pause();
    }
    for (double start = clock_seconds(); clock_seconds() - start < YIELD_SECONDS; sched_yield())
        if (ready(worker))
            return;
    Pool *pool = worker->pool;
    pthread_mutex_lock(&pool->lock);
    pool->sleepers++;
    while (!ready(worker))
        pthread_cond_wait(&pool->changed, &pool->lock);
    pool->sleepers--;
    pthread_mutex_unlock(&pool->lock);
    if (worker != pool->workers)
        leave_callers_core(worker);
}

static void wake_sleepers(Pool *pool) {
    if (pool->sleepers == 0)
        return;
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
}

static void run_tasks(Pool *pool, int thread) {
    int done = 0;
    for (int turn = 0; turn < pool->threads; turn++) {
        Worker *owner = &pool->workers[(thread + turn) % pool->threads];
        for (uint64_t tasks = owner->tasks; any_left(tasks);) {
            if (!atomic_compare_exchange_weak(&owner->tasks, &tasks, tasks + 1))
                continue;
            /* Holding an unfinished task keeps pool->task from changing. */
            pool->task(pool->context, (int)(uint32_t)tasks, thread);
            tasks++;
            done++;
        }
    }
    if (done > 0 && atomic_fetch_sub(&pool->unfinished, done) == done && thread > 0)
        wake_sleepers(pool);
}

static void *work(void *argument) {
    Worker *worker = argument;
    Pool *pool = worker->pool;
    processor_flush_denormals();
    leave_callers_core(worker);
    for (wait_until(has_work, worker); !pool->closing; wait_until(has_work, worker))
        run_tasks(pool, (int)(worker - pool->workers));
    return nullptr;
}

void pool_run(Pool *pool, int count, Task *task, void *context) {
    FloatMode callers_mode = processor_flush_denormals();
    if (count == 1) {
        task(context, 0, 0);
    } else {
        pool->task = task;
        pool->context = context;
        pool->unfinished = count;
        int busy = MIN(count, pool->threads);
        for (int thread = busy - 1; thread >= 0; thread--) {
            Range run = range_part(count, 1, busy, thread);
            pool->workers[thread].tasks = (uint64_t)(run.first + run.count) << 32 | (uint64_t)run.first;
        }
        pool->callers_core = sched_getcpu();
        wake_sleepers(pool);
        run_tasks(pool, 0);
        wait_until(all_finished, &pool->workers[0]);
    }
    processor_set_float_mode(callers_mode);
}

Pool *pool_create(int threads, Error *error) {
    Pool *pool = allocate(1, sizeof *pool);
    pool->workers = allocate((size_t)threads, sizeof *pool->workers);
    pool->workers[0].pool = pool;
    pool->callers_core = sched_getcpu();
    pthread_mutex_init(&pool->lock, nullptr);
    pthread_cond_init(&pool->changed, nullptr);

    /* Workers inherit this mask, which leaves signals to the caller's threads. */
    sigset_t all;
    sigset_t callers;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    int status = 0;
    for (pool->threads = 1; pool->threads < threads; pool->threads++) {
        Worker *worker = &pool->workers[pool->threads];
        worker->pool = pool;
        status = pthread_create(&worker->id, nullptr, work, worker);
        if (status != 0)
            break;
    }
    pthread_sigmask(SIG_SETMASK, &callers, nullptr);
    if (status == 0)
        return pool;
    error_set(error, (Place){}, "cannot start %d threads: %s; ask for fewer", threads, strerror(status));
    pool_destroy(pool);
    return nullptr;
}

void pool_destroy(Pool *pool) {
    if (!pool)
        return;
    pool->closing = true;
    wake_sleepers(pool);
    for (int thread = 1; thread < pool->threads; thread++)
        pthread_join(pool->workers[thread].id, nullptr);
    pthread_cond_destroy(&pool->changed);
    pthread_mutex_destroy(&pool->lock);
    free(pool->workers);
    free(pool);
}

int pool_threads(const Pool *pool) {
    return pool->threads;
}
