#!/usr/bin/env bash
# A program of one's own, on blas.h and libnnc.a. CC, CFLAGS and BUILD are make's.
# shellcheck source=tests/support/harness.sh
source "$(dirname "$0")/../support/harness.sh"

LIBRARY=$(cd "$ROOT" && realpath -m "${BUILD:-build}/libnnc.a")

test_the_documented_program_needs_only_the_c_library() {
    local flags
    read -ra flags <<<"${CFLAGS-}"
    awk '/^```/ { in_c = /^```c$/; next } in_c' "$ROOT/docs/blas.md" >example.c
    expect_equal "$(grep '#include' example.c)" '#include "blas.h"'
    run_ok "${CC:-cc}" "${flags[@]}" -std=c89 -pedantic -Wall -Werror -I"$ROOT/include" example.c "$LIBRARY" \
        -lm -pthread -o example
    run_ok ./example
    expect_equal "$(nm example | grep -cE ' T (\w+_cpu|softmax|flatten)$')" 24
}

run_tests "$@"
