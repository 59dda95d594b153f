/*
 * A thread runs until it ends or comes to a meeting. A warp goes on as far as barriers allow before the next
 * one starts, which is the order in which a missing barrier does most harm. Only a thread that has to wait
 * keeps a stack, so a kernel without meetings is a plain loop.
 */
#include "cuda/emulator/threads.h"

#include "cuda/emulator/faults.h"
#include "cuda/kernels/shared.h"

#include <ucontext.h>

/* Not a power of two, so that the stacks' tops fall in different cache sets. */
enum { STACK_BYTES = (128 << 10) + 17 * 64 };

typedef struct {
    void *registers[5];
} Fiber;

Coordinate threadIdx, blockIdx, gridDim;

static const char END[] = "the kernel's end";
static const Launch *launch;
static Fiber launcher, fibers[BLOCK_THREADS], *current = &launcher;
static int fibers_in_use;
static bool descends;

/* Threads are numbered here by their turn. */
static unsigned turn;
static Fiber *waiting[BLOCK_THREADS];
static const char *warp_site, *block_site;
static uint64_t arriving[WARP], arrived[WARP];

/* ---- Fibers. Unlike swapcontext, the compiler's own jumps make no system call. ---- */

[[gnu::noinline]] static void resume(Fiber *fiber) {
    current = fiber;
    __builtin_longjmp(fiber->registers, 1);
}

[[gnu::noinline]] static void switch_to(Fiber *fiber) {
    if (!__builtin_setjmp(current->registers))
        resume(fiber);
}

static void run_threads();

static void start_fiber() {
    switch_to(&launcher);
    run_threads();
}

static void create_fiber(int index) {
    static char stacks[BLOCK_THREADS][STACK_BYTES];
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stacks[index], .ss_size = STACK_BYTES};
    makecontext(&context, start_fiber, 0);
    current = &fibers[index];
    if (!__builtin_setjmp(launcher.registers))
        setcontext(&context);
}

/* ---- Turns ---- */

static void give_turn(unsigned next) {
    turn = next;
    threadIdx.x = descends ? BLOCK_THREADS - 1 - next : next;
}

static inline void expect_same_site(const char **expected, const char *site, bool is_first) {
    if (is_first)
        *expected = site;
    else if (site != *expected && strcmp(site, *expected) != 0)
        fault("threads diverge: this one is at %s, and another at %s", site, *expected);
}

/* Returns false when the block has ended. */
static inline bool end_turn(const char *site, bool is_for_warp) {
    expect_same_site(&warp_site, site, turn % WARP == 0);
    unsigned next = turn + 1;
    if (next % WARP == 0 && is_for_warp) {
        memcpy(arrived, arriving, sizeof arrived);
        next -= WARP;
    } else if (next % WARP == 0) {
        expect_same_site(&block_site, site, next == WARP);
    }
    give_turn(next % BLOCK_THREADS);
    return next < BLOCK_THREADS || site != END;
}

static void run_threads() {
    for (;;) {
        ((const Kernel *)launch->kernel)->run_thread(launch->arguments);
        waiting[turn] = nullptr;
        if (!end_turn(END, false))
            switch_to(&launcher);
        else if (waiting[turn])
            switch_to(waiting[turn]);
    }
}

static inline void meet(const char *site, bool is_for_warp) {
    waiting[turn] = current;
    end_turn(site, is_for_warp);
    switch_to(waiting[turn] ? waiting[turn] : &fibers[fibers_in_use++]);
}

void meet_block(const char *site) {
    meet(site, false);
}

const uint64_t *meet_warp(const char *site, unsigned mask, uint64_t brought) {
    if (mask != UINT32_MAX)
        fault("%s leaves out some lanes", site);
    arriving[threadIdx.x % WARP] = brought;
    meet(site, true);
    return arrived;
}

/* Its shared memory starts as NaNs. */
static void run_block(const Kernel *kernel, unsigned block) {
    if (kernel->shared_memory)
        memset(kernel->shared_memory, 0xff, (size_t)(kernel->shared_memory_end - kernel->shared_memory));
    blockIdx.x = block;
    give_turn(0);
    fibers_in_use = 1;
    switch_to(&fibers[0]);
}

void run_grid(const Launch *given) {
    static int created;
    for (; created < BLOCK_THREADS; created++)
        create_fiber(created);
    launch = given;
    gridDim.x = (unsigned)launch->blocks;
    for (unsigned block = 0; block < gridDim.x; block++)
        run_block(launch->kernel, descends ? gridDim.x - 1 - block : block);
    descends = !descends;
    launch = nullptr;
}

const char *running_kernel() {
    return launch ? launch->name : nullptr;
}
