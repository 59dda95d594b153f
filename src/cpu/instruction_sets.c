/* Apart from cpu.c, so that a program that uses only blas.h links without OpenBLAS. */
#include "cpu/cpu.h"

#ifdef __x86_64__

const char *const *cpu_instruction_sets() {
    static const char *const lists[][4] = {{"generic"}, {"generic", "avx2"}, {"generic", "avx2", "avx512"}};
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                  __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return lists[avx2 + avx512];
}

#else

const char *const *cpu_instruction_sets() {
    static const char *const list[] = {"generic", "neon", nullptr};
    return list;
}

#endif
