#!/usr/bin/env bash
# Usage, nnc info and nnc bench.
# shellcheck source=tests/support/harness.sh
source "$(dirname "$0")/../support/harness.sh"

CFG=$SCRATCH/net.cfg
printf '%s\n' '[net]' batch=4 width=8 height=6 channels=3 learning_rate=1e30 \
    '[convolutional]' name=stem filters=5 size=3 pad=1 activation=relu '[maxpool]' size=2 stride=2 \
    '[connected]' output=classes activation=linear '[softmax]' >"$CFG"

misused() {
    run "$NNC" "${@:2}"
    expect_status 2
    expect_stderr "$1"
    expect_equal "$(cat "$STDOUT")" ""
}

refused() {
    run "$NNC" "${@:2}"
    expect_status 1
    expect_stderr "$1"
}

test_wrong_usage_is_status_2_with_a_suggestion() {
    misused "nnc help"
    misused "did you mean 'train'?" trian
    misused "did you mean '--threads'?" info "$CFG" --treads=2
    misused "did you mean '--layers'?" bench "$CFG" -layers
    misused "unknown flag '--top'" info "$CFG" --top 2
    misused "--json takes no value" info "$CFG" --json=1
    misused "--batch needs a value" bench "$CFG" --batch
    misused "--raw needs a value" predict a b --raw ""
    misused "--threads must be a whole number" info "$CFG" --threads 0
    misused "f32 or bf16" info "$CFG" --precision f64
    misused "usage: nnc eval WEIGHTS DATA" eval model
    misused "unexpected argument 'extra'" info "$CFG" extra
    misused "did you mean 'convolutional'?" help convolutonal
}

test_info_counts_parameters_and_shapes() {
    run_ok "$NNC" --json info "$CFG"
    expect_json '.parameters == (3*3*3 + 1) * 5 + (5*3*4 + 1) * 10'
    expect_json '.layers[0].flops == 2 * 3*3*3 * 5*6*8 and .flops == ([.layers[].flops] | add)'
    expect_json '[.layers[].type] == ["convolutional", "maxpool", "connected", "softmax"]'
    expect_json '[.layers[].output] == [[5,6,8], [5,3,4], [10,1,1], [10,1,1]]'
    expect_stderr "10 classes"
    run_ok "$NNC" info width=4 "$CFG" stem.filters=2 --quiet
    expect_stdout "2x6x4"
    expect_stdout "planned memory"
    expect_equal "$(cat "$STDERR")" ""
}

test_a_path_may_look_like_an_override_or_a_flag() {
    cp "$CFG" rate=1.cfg
    cp "$CFG" ./--net
    run_ok "$NNC" info rate=1.cfg
    run_ok "$NNC" info -- --net
}

test_bad_input_is_status_1() {
    refused "did you mean 'learning_rate'?" info "$CFG" learnig_rate=1
    sed 's/^batch=/bacth=/' "$CFG" >typo.cfg
    refused "typo.cfg:2: [net] has no option 'bacth'; did you mean 'batch'?" bench typo.cfg
    refused "absent.cfg" info absent.cfg
    refused "not a run folder" info .
    refused "without CUDA" info "$CFG" --device cuda
    NNC_ISA=avx3 refused "avx3" info "$CFG"
    grep -v softmax "$CFG" >headless.cfg
    refused "--predict" bench headless.cfg
}

test_results_that_cannot_be_written_are_a_failure() {
    status=0
    "$NNC" info "$CFG" >/dev/full 2>"$STDERR" || status=$?
    expect_status 1
    expect_stderr "cannot write to standard output"
}

test_bench_trains_without_diverging_whatever_the_rate() {
    run_ok "$NNC" bench "$CFG" --seconds 0.1 --json --threads 1
    expect_json '.batch == 4 and .threads == 1 and .peak_rss_mib > 0'
    expect_json '(.samples_per_second * .step_ms / 1000 - 4 | fabs) < 1e-6'
    run_ok "$NNC" bench "$CFG" subdivisions=2 --batch 6 --seconds 0 --layers --json
    expect_json '.batch == 6 and (.layers | length) == 4 and .layers[0].name == "stem"'
    expect_json '.layers[0].forward.gflops > 0 and .layers[2].backward.ms > 0'
    expect_json '(([.layers[] | .forward.ms + .backward.ms] | add) + .update_ms - .total_ms | fabs) < 1e-6'
}

test_bench_predicts_one_sample_by_default() {
    NNC_ISA=generic run_ok "$NNC" bench "$CFG" --predict --seconds 0 --json
    expect_json '.batch == 1 and .isa == "generic"'
    run_ok "$NNC" bench "$CFG" --predict --batch 3 --seconds 0 --layers
    expect_stdout "predict, batch 3"
    expect_stdout "forward ms"
    expect_not_stdout "backward ms"
}

test_darknets_other_keys_are_taken_unless_they_ask_for_what_is_missing() {
    run_ok "$NNC" info "$CFG" seen=0 workspace_size_limit_MB=512 time_steps=1 blur=0
    expect_stderr "seen has no effect"
    expect_not_stderr "blur"
    refused "nnc lacks darknet's blur=1; remove it, or write blur=0" info "$CFG" blur=1
    refused "write time_steps=1" info "$CFG" time_steps=8
}

test_counts_that_could_be_misread_are_refused() {
    refused "write it without a point" info "$CFG" max_batches=10.000
    refused "write it without a point" info "$CFG" policy=steps steps=4.000,5.000 scales=.1,.1
    refused "whole numbers" info "$CFG" policy=steps steps=0.8,0.9 scales=.1,.1
    run_ok "$NNC" info "$CFG" width=8.0 max_batches=1e4 --json
    expect_json '.input == [3,6,8]'
}

test_habits_from_other_trainers_are_pointed_the_right_way() {
    refused "did you mean 'learning_rate'?" info "$CFG" lr=1
    refused "did you mean 'decay'?" info "$CFG" weight_decay=1
    misused "write learning_rate=VALUE" info "$CFG" --lr 1
    misused "key=value" train "$CFG" . epochs 3
    refused "train takes the cfg first" train . "$CFG"
    run_ok "$NNC" help epochs
    expect_stdout "passes over the training set"
}

run_tests "$@"
