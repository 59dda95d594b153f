#include "cpu/cpu.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "compute/backend.h"

#include <cblas.h>
#include <string.h>
#include <strings.h>

/* Every name that may cap the instruction set, narrowest first, whichever processor this is. */
static const char *const caps[] = {"generic", "neon", "avx2", "avx512"};

#ifdef __x86_64__

extern const Backend cpu_backend_generic, cpu_backend_avx2, cpu_backend_avx512;
static const Backend *const backends[] = {&cpu_backend_generic, &cpu_backend_avx2, &cpu_backend_avx512};

static bool has_bf16(const Backend *backend) {
    return backend == &cpu_backend_avx512 && __builtin_cpu_supports("avx512bf16");
}

#else

#include <sys/auxv.h>

extern const Backend cpu_backend_generic, cpu_backend_neon;
static const Backend *const backends[] = {&cpu_backend_generic, &cpu_backend_neon};

static bool has_bf16(const Backend *backend) {
    return backend == &cpu_backend_neon && getauxval(AT_HWCAP2) & HWCAP2_BF16;
}

#endif

/* In OpenBLAS's pthread build, but in none of its headers. */
extern int blas_thread_shutdown_(void) __attribute__((weak));

/* The pool splits the products. OpenBLAS's own threads would spin against it for the first tenth of a second.
 */
static void stop_blas_threads() {
    openblas_set_num_threads(1);
    if (blas_thread_shutdown_)
        blas_thread_shutdown_();
}

static int cap_rank(const char *name) {
    for (int rank = 0; rank < COUNT_OF(caps); rank++)
        if (strcasecmp(name, caps[rank]) == 0)
            return rank;
    return -1;
}

Device *cpu_open(int threads, const char *cap, ElementType precision, Error *error) {
    int limit = cap && *cap ? cap_rank(cap) : COUNT_OF(caps);
    if (limit < 0) {
        error_set(error, (Place){}, "NNC_ISA is '%s'; it must be generic, avx2, avx512 or neon", cap);
        return nullptr;
    }
    const char *const *names = cpu_instruction_sets();
    int best = 0;
    while (best + 1 < COUNT_OF(backends) && names[best + 1] && cap_rank(names[best + 1]) <= limit)
        best++;
    if (precision == TYPE_BF16 && !has_bf16(backends[best])) {
        notice("this CPU has no bf16 instructions that nnc can use (%s); running in f32", names[best]);
        precision = TYPE_F32;
    }
    stop_blas_threads();
    Pool *pool = pool_create(threads, error);
    if (!pool)
        return nullptr;
    Device *device = allocate(1, sizeof *device);
    *device = (Device){backends[best], pool, names[best], precision, MAX(8, 2 * threads)};
    return device;
}
