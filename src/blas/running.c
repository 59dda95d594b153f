#include "blas/running.h"

#include "base/numbers.h"
#include "cpu/cpu.h"

#include <pthread.h>
#include <stdlib.h>
#include <strings.h>

/* In the order of cpu_instruction_sets. */
#ifdef __x86_64__
extern const Backend cpu_basics_generic, cpu_basics_avx2, cpu_basics_avx512;
static const Backend *const backends[] = {&cpu_basics_generic, &cpu_basics_avx2, &cpu_basics_avx512};
#else
extern const Backend cpu_basics_generic, cpu_basics_neon;
static const Backend *const backends[] = {&cpu_basics_generic, &cpu_basics_neon};
#endif

static Device device;

/* A pool of one starts no thread, so it cannot fail, and it keeps no state while it runs. */
static void open_device() {
    const char *const *names = cpu_instruction_sets();
    const char *cap = getenv("NNC_ISA");
    int best = 0;
    while (best + 1 < COUNT_OF(backends) && names[best + 1] && !(cap && strcasecmp(cap, names[best]) == 0))
        best++;
    Error unused;
    device = (Device){
        .backend = backends[best], .pool = pool_create(1, &unused), .name = names[best], .sum_slots = 1};
}

Device *blas_device() {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_device);
    return &device;
}
