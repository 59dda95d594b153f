# shellcheck shell=bash
# The library of the end-to-end tests. A file in tests/cli sources it, defines test_* functions and ends with
# run_tests. Each test runs in an empty folder of its own, and any command that fails there fails the test.
#
#     source "$(dirname "$0")/../support/harness.sh"
#
#     test_a_mistyped_command_gets_a_suggestion() {
#         run "$NNC" trian
#         expect_status 2
#         expect_stderr "did you mean 'train'?"
#     }
#
#     run_tests "$@"
#
# `bash tests/cli/FILE.sh [TEST...]` runs one file, or some of its tests.

ROOT=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
NNC=$(realpath -m "${NNC:-$ROOT/nnc}")
NNC_SHARED=${NNC_SHARED:+$(realpath -m "$NNC_SHARED")}
# For what several tests of one file share. It is removed at the end.
SCRATCH=$(mktemp -d)
trap 'chmod -R u+rwx "$SCRATCH"; rm -rf "$SCRATCH"' EXIT
# These files hold the output of the last `run`.
STDOUT=$SCRATCH/stdout
STDERR=$SCRATCH/stderr
SKIPPED=77
# This value is for the test programs. nnc takes --device.
[[ ${NNC_ISA-} != cuda ]] || unset NNC_ISA

fail() {
    echo "$*"
    if [[ -n ${last_command-} ]]; then
        echo "last run, with status $status: $last_command"
        tail -n 20 "$STDOUT" | sed 's/^/  stdout: /'
        tail -n 40 "$STDERR" | sed 's/^/  stderr: /'
    fi
    exit 1
} >&2

skip() {
    echo "$*" >&2
    exit $SKIPPED
}

need_shared() {
    [[ -n $NNC_SHARED ]] || skip "NNC_SHARED is not set"
}

# Runs a command that may fail, and keeps $status and its output. A sanitizer's report fails the test even
# where status 1 is expected.
run() {
    last_command=$*
    status=0
    "$@" >"$STDOUT" 2>"$STDERR" || status=$?
    if grep -qaE 'ERROR: [A-Za-z]+Sanitizer|: runtime error: ' "$STDERR"; then
        fail "a sanitizer found a fault"
    fi
}

# Runs a command that must succeed.
run_ok() {
    run "$@"
    expect_status 0
}

# The same on a terminal, all of whose output counts as stdout.
run_on_terminal() {
    command -v script >/dev/null || skip "there is no script(1) to make a terminal"
    run_ok script -qec "$(printf '%q ' "$@")" /dev/null
}

expect_status() { [[ $status == "$1" ]] || fail "expected status $1"; }
expect_equal() { [[ $1 == "$2" ]] || fail "expected '$2', got '$1'"; }
expect_file() { [[ -f $1 ]] || fail "expected the file $1"; }
expect_no_file() { [[ ! -e $1 ]] || fail "expected no $1"; }
expect_same_bytes() { cmp -s "$1" "$2" || fail "$1 and $2 differ"; }

# These look for plain text, not a pattern.
expect_stdout() { grep -qaF -- "$1" "$STDOUT" || fail "expected on stdout: $1"; }
expect_stderr() { grep -qaF -- "$1" "$STDERR" || fail "expected on stderr: $1"; }
expect_not_stdout() { ! grep -qaF -- "$1" "$STDOUT" || fail "did not expect on stdout: $1"; }
expect_not_stderr() { ! grep -qaF -- "$1" "$STDERR" || fail "did not expect on stderr: $1"; }

# A jq condition on the last line of stdout, or on an array of all its lines.
expect_json() { expect_json_lines "last | ($1)"; }
expect_json_lines() { jq -se "length > 0 and ($1)" "$STDOUT" >/dev/null || fail "expected of the JSON: $1"; }

# Prints results as cmocka does in its subunit format, which tests/run.sh counts.
run_tests() {
    local tests=("$@") test result failures=0
    (($#)) || mapfile -t tests < <(compgen -A function test_)
    set +e
    for test in "${tests[@]}"; do
        mkdir "$SCRATCH/$test"
        (
            set -eEu -o pipefail
            trap 'fail "${BASH_SOURCE[0]}:$LINENO: failed: $BASH_COMMAND"' ERR
            cd "$SCRATCH/$test"
            "$test"
        ) >"$SCRATCH/log" 2>&1 </dev/null
        result=$?
        case $result in
        0) echo "success: $test" ;;
        "$SKIPPED") echo "skip: $test ($(tail -n 1 "$SCRATCH/log"))" ;;
        *)
            echo "failure: $test"
            sed 's/^/  /' "$SCRATCH/log"
            failures=$((failures + 1))
            ;;
        esac
    done
    ((failures == 0))
}
