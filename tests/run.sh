#!/usr/bin/env bash
# Runs the given test programs and scripts, one on each core, and adds up their results. EMULATOR, if set, runs
# the programs.
set -u
export CMOCKA_MESSAGE_OUTPUT=SUBUNIT
COUNTS=$(mktemp)
trap 'rm -f "$COUNTS"' EXIT

# shellcheck disable=SC2317 # xargs calls it
run_one() {
    local test=$1 runner log status passes failures skips report
    read -ra runner <<<"${EMULATOR-}"
    [[ $test != *.sh ]] || runner=(bash)
    log=$(mktemp)
    "${runner[@]}" "$test" >"$log" 2>&1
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
        report=$(echo "FAIL $test" && grep -avE '^(test|success): ' "$log" | sed 's/^/    /')
    else
        report=$(echo "ok   $test ($passes in $SECONDS s)" && grep -a '^skip: ' "$log" | sed 's/^/    /')
    fi
    echo "$report"
    echo "$passes $failures $skips" >>"$COUNTS"
    rm "$log"
}

export COUNTS
export -f run_one
# shellcheck disable=SC2016 # the inner shell expands it
printf '%s\0' "$@" | xargs -0 -n 1 -P "$(nproc)" bash -c 'run_one "$1"' run_one
awk -v wanted=$# '{ passed += $1; failed += $2; skipped += $3 }
    END {
        printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped
        exit NR != wanted || failed > 0
    }' "$COUNTS"
