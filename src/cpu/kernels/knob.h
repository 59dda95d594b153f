#pragma once
#include <stdlib.h>
#define KNOB(name, fallback)                        \
    (__extension__({                                \
        static int known;                           \
        static long value;                          \
        if (!known) {                               \
            const char *text = getenv(#name);       \
            value = text ? atol(text) : (fallback); \
            known = 1;                              \
        }                                           \
        value;                                      \
    }))
