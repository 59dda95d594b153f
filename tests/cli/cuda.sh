#!/usr/bin/env bash
# nnc with --device cuda. NNC_CUDA is the emulated program, or one built with GPU=1.
# shellcheck source=tests/support/harness.sh
source "$(dirname "$0")/../support/harness.sh"
# shellcheck source=tests/support/training.sh
source "$ROOT/tests/support/training.sh"

NNC=$(realpath -m "${NNC_CUDA:-$ROOT/build/nnc-emulated}")

need_gpu() {
    run "$NNC" info "$CFG" --device cuda
    if grep -qE "no NVIDIA driver|no usable GPU" "$STDERR"; then
        skip "there is no GPU"
    fi
}

on() { run_ok "$NNC" "${@:2}" --device "$1" --threads 2 --json; }
train_on() { on "$1" train "$CFG" "$DATA" "${@:2}"; }

test_a_run_learns_and_its_model_scores_alike_on_the_cpu() {
    need_gpu
    train_on cuda epochs=8 --out run
    expect_json '.steps == 40 and .train_loss < 0.2 and .validation.accuracy == 1'
    on cpu eval run "$DATA" --split train
    local loss
    loss=$(jq .loss "$STDOUT")
    on cuda eval run "$DATA" --split train --precision f32
    expect_json ".samples == 80 and (.loss / $loss - 1 | fabs) < 1e-3"
    on cuda eval run "$DATA" --split train
    expect_json "(.loss / $loss - 1 | fabs) as \$error | \$error < 0.1 and \$error > 0"
}

test_predictions_are_the_cpus() {
    need_gpu
    train_on cpu epochs=1 --out run
    on cpu predict run "$DATA/top"
    local expected
    expected=$(jq -sc 'map(.classes[0])' "$STDOUT")
    on cuda predict run "$DATA/top" --precision f32
    expect_json_lines "length == 50 and ([map(.classes[0]), $expected] | transpose |
        all(.[0].name == .[1].name and (.[0].score - .[1].score | fabs) < 1e-4))"
}

# At a constant rate, a run that is extended takes the same steps as one that was never stopped.
test_a_run_moves_to_the_gpu_and_back() {
    need_gpu
    local settings=(optimizer=adamw eps=1e-3 ema_alpha=0.5)
    train_on cpu "${settings[@]}" epochs=3 --out whole
    train_on cpu "${settings[@]}" epochs=1 --out moved
    train_on cuda epochs=2 --out moved --resume --precision f32
    train_on cpu epochs=3 --out moved --resume
    run_ok jq -nc --slurpfile one whole/metrics.jsonl --slurpfile other moved/metrics.jsonl "[\$one, \$other] | transpose"
    expect_json 'length == 3 and all(.[0].step == .[1].step and
        (.[0].train_loss / .[1].train_loss - 1 | fabs) < 2e-3 and
        (.[0].validation.loss / .[1].validation.loss - 1 | fabs) < 2e-3)'
}

test_a_resumed_run_has_the_same_bytes() {
    need_gpu
    local choice settings
    for choice in "optimizer=muon subdivisions=2" "optimizer=adamw clip_norm=0.5 ema_alpha=0.5"; do
        read -ra settings <<<"$choice"
        rm -rf whole parts
        train_on cuda "${settings[@]}" epochs=3 --out whole
        train_on cuda "${settings[@]}" epochs=1 --out parts
        train_on cuda epochs=3 --out parts --resume
        expect_same_run whole parts
    done
}

test_bench_times_steps_layers_and_predictions() {
    need_gpu
    local net=("$CFG" width=8 height=8 --seconds 0)
    on cuda bench "${net[@]}"
    expect_json '.batch == 16 and .precision == "bf16" and .step_ms > 0'
    on cuda bench "${net[@]}" --layers
    expect_json '(.layers | length) == 5 and .layers[1].forward.ms > 0 and .layers[1].backward.ms > 0'
    local mode
    for mode in --predict --bare --update; do
        on cuda bench "${net[@]}" $mode
        expect_json '.step_ms > 0'
    done
}

run_tests "$@"
