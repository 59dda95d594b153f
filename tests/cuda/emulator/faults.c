#include "cuda/emulator/faults.h"

#include "base/numbers.h"
#include "cuda/emulator/memory.h"
#include "cuda/emulator/threads.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static struct sigaction earlier_actions[NSIG];

void fault(const char *format, ...) {
    fputs("emulated GPU: ", stderr);
    if (running_kernel())
        fprintf(stderr, "%s, block %u of %u, thread %u: ", running_kernel(), blockIdx.x, gridDim.x,
                threadIdx.x);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    abort();
}

/* Kernels are compiled with checks that trap. */
static void explain_signal(int number, siginfo_t *details, void *) {
    if (number == SIGSEGV)
        explain_bad_access(details->si_addr);
    if (!running_kernel())
        sigaction(number, &earlier_actions[number],
                  nullptr); /* the instruction fails again, and goes there */
    else if (number == SIGSEGV)
        fault("touches %p, which is not device memory", details->si_addr);
    else
        fault(number == SIGFPE ? "divides by zero"
                               : "an access is misaligned, or an array's index is out of range");
}

void catch_signals() {
    static const int SIGNALS[] = {SIGSEGV, SIGILL, SIGTRAP, SIGFPE};
    struct sigaction ours = {.sa_sigaction = explain_signal, .sa_flags = SA_SIGINFO}, found;
    sigaction(SIGSEGV, nullptr, &found);
    for (int index = 0; found.sa_sigaction != explain_signal && index < COUNT_OF(SIGNALS); index++) {
        struct sigaction replaced;
        sigaction(SIGNALS[index], &ours, &replaced);
        if (replaced.sa_sigaction != explain_signal)
            earlier_actions[SIGNALS[index]] = replaced;
    }
}
