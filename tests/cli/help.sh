#!/usr/bin/env bash
# nnc help, and the reference page that it writes.
# shellcheck source=tests/support/harness.sh
source "$(dirname "$0")/../support/harness.sh"

DOCS=$(realpath "$(dirname "$0")/../../docs")

test_help_covers_every_command_and_layer() {
    run_ok "$NNC" --version
    expect_stdout "nnc 0."
    run_ok "$NNC" --help
    local topic commands layers
    commands=$(awk '/^Layers/ { exit } /^  [^ ]/ { print $1 }' "$STDOUT")
    layers=$(awk '/^Flags/ { exit } listing; /^Layers/ { listing = 1 }' "$STDOUT" | xargs -n 1 | sort)
    run_ok "$NNC" help layers
    expect_equal "$(awk '/^  [^ ]/ { print $1 }' "$STDOUT" | sort)" "$layers"
    for topic in $commands $layers; do
        run_ok "$NNC" help "$topic"
        expect_stdout "$topic"
        expect_not_stdout "(null)"
    done
}

test_help_lists_flags_and_keys() {
    run_ok "$NNC" predict --help
    expect_stdout "--top"
    run_ok "$NNC" help conv
    expect_stdout "filters"
    expect_stdout "default: stride"
    run_ok "$NNC" help net
    local key
    for key in width max_size mean learning_rate validation flip; do
        expect_stdout "  $key "
    done
    expect_equal "$(awk 'length > 100' "$STDOUT")" ""
}

test_the_reference_page_is_up_to_date() {
    run_ok "$NNC" help --markdown
    cmp -s "$STDOUT" "$DOCS/layers.md" || fail "docs/layers.md is stale; run make docs"
}

test_the_operator_table_has_every_name() {
    need_shared
    local name
    while read -r name; do
        grep -q "^|.*\`$name\`" "$DOCS/operators.md" || fail "docs/operators.md lacks $name"
    done <"$NNC_SHARED/spec/operator-names.txt"
}

test_the_operator_table_names_only_real_layers() {
    local layer
    while read -r layer; do
        run_ok "$NNC" help "$layer"
    done < <(grep -oP '`\[\K[a-z0-9_]+(?=\])' "$DOCS/operators.md" | sort -u)
}

run_tests "$@"
