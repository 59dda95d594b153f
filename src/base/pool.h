/* The one thread pool, shared by the kernels and the data loader. */
#pragma once

#include "base/error.h"

enum { MAX_THREADS = 1024 };

typedef struct Pool Pool;

/* `thread` picks scratch memory. Which thread runs a task varies, so results must depend on `index` alone. */
typedef void Task(void *context, int index, int thread);

/* The calling thread counts as one of `threads`. */
Pool *pool_create(int threads, Error *error);
void pool_destroy(Pool *pool);
int pool_threads(const Pool *pool);

/* Runs tasks 0 to count - 1, with denormals flushed to zero, and waits for them. It does not nest. */
void pool_run(Pool *pool, int count, Task *task, void *context);
