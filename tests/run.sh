#!/usr/bin/env bash
# Runs the given test programs and scripts, and adds up their results. EMULATOR, if set, runs the programs.
set -u
export CMOCKA_MESSAGE_OUTPUT=SUBUNIT
read -ra emulator <<<"${EMULATOR-}"
log=$(mktemp)
trap 'rm -f "$log"' EXIT
passed=0 failed=0 skipped=0

for test in "$@"; do
    SECONDS=0
    if [[ $test == *.sh ]]; then
        bash "$test"
    else
        "${emulator[@]}" "$test"
    fi >"$log" 2>&1
    status=$?
    passes=$(grep -ac '^success: ' "$log")
    failures=$(grep -acE '^(failure|error): ' "$log")
    skips=$(grep -ac '^skip: ' "$log")
    # A crash, a leak or a file that runs no test is a failure too.
    if ((failures == 0 && (status != 0 || passes + skips == 0))); then
        echo "ended with status $status after $passes tests" >>"$log"
        failures=1
    fi
    if ((failures > 0)); then
        echo "FAIL $test"
        grep -avE '^(test|success): ' "$log" | sed 's/^/    /'
    else
        echo "ok   $test ($passes in $SECONDS s)"
        grep -a '^skip: ' "$log" | sed 's/^/    /'
    fi
    passed=$((passed + passes)) failed=$((failed + failures)) skipped=$((skipped + skips))
done

echo "$passed passed, $failed failed, $skipped skipped"
((failed == 0 && passed + skipped > 0))
