#!/usr/bin/env bash
# nnc train: run folders, exact resumes, signals and failures.
# shellcheck source=tests/support/harness.sh
source "$(dirname "$0")/../support/harness.sh"
# shellcheck source=tests/support/training.sh
source "$ROOT/tests/support/training.sh"

train() { run "$NNC" train "$CFG" "$DATA" --threads 2 --json "$@"; }
train_ok() {
    train "$@"
    expect_status 0
}
refused() {
    train "${@:2}"
    expect_status 1
    expect_stderr "$1"
}

# Starts training in the folder `stopped`, and returns once its log has ROWS rows.
start_in_background() {
    "$NNC" train "$CFG" "$DATA" --threads 2 --out stopped "${@:2}" >/dev/null 2>background.log &
    pid=$!
    until [[ -f stopped/metrics.jsonl && $(wc -l <stopped/metrics.jsonl) -ge $1 ]]; do
        kill -0 "$pid" || fail "the run ended early: $(cat background.log)"
        sleep 0.002
    done
}

stop_with() {
    kill "-$1" "$pid"
    local result=0
    wait "$pid" || result=$?
    expect_equal $result $((128 + $(kill -l "$1")))
}

test_a_run_learns_and_fills_its_folder() {
    train_ok epochs=8
    expect_json '.run == "runs/small" and .weights == "runs/small/best.safetensors" and .steps == 40 and
        .epochs == 8 and .seconds > 0 and .samples_per_second > 0 and .train_loss < 0.2 and
        .validation.samples == 20 and .validation.accuracy == 1'
    expect_stderr "flip"
    expect_not_stderr $'\r'
    grep -qx epochs=8 runs/small/net.cfg
    grep -qx output=2 runs/small/net.cfg
    expect_equal "$(jq -sc 'map([.step, .epoch])[-2:]' runs/small/metrics.jsonl)" '[[35,7],[40,8]]'
}

test_the_result_is_the_best_models_and_agrees_with_eval() {
    train_ok ema_alpha=0.9 --out run
    local loss
    loss=$(jq .validation.loss "$STDOUT")
    jq -se "map(.validation) | min_by([-.accuracy, .loss]).loss - $loss | fabs < 1e-6" run/metrics.jsonl
    run_ok "$NNC" eval run "$DATA" --split val --json
    expect_json ".loss - $loss | fabs < 1e-5"
}

test_the_test_split_never_picks_the_model() {
    make_pictures one/train 20
    make_pictures other/train 20
    make_pictures one/test 5
    make_pictures other/test 9
    DATA=one train_ok --out a
    DATA=other train_ok --out b
    expect_same_bytes a/metrics.jsonl b/metrics.jsonl
}

test_without_validation_the_last_model_is_best() {
    train_ok validation=0 --out run
    expect_json '.validation == null and .steps == 25'
    run_ok "$NNC" eval run/last.safetensors "$DATA" --split train --json
    cp "$STDOUT" last.json
    run_ok "$NNC" eval run "$DATA" --split train --json
    expect_same_bytes "$STDOUT" last.json
}

test_the_seed_decides_the_bytes() {
    train_ok
    train_ok
    expect_same_run runs/small runs/small-2
    train_ok seed=7
    ! cmp -s runs/small/metrics.jsonl runs/small-3/metrics.jsonl || fail "the seed changed nothing"
}

test_the_saved_cfg_repeats_the_run() {
    train_ok policy=cosine min_batches=30 --out first
    expect_json '.epochs == 6'
    CFG=first/net.cfg train_ok --out second
    expect_same_bytes first/best.safetensors second/best.safetensors
}

test_subdivisions_change_nothing_without_batch_norm() {
    sed '/batch_normalize/d; s/probability=0.2/probability=0/' "$CFG" >plain.cfg
    CFG=plain.cfg train_ok
    local loss
    loss=$(jq .train_loss "$STDOUT")
    CFG=plain.cfg train_ok subdivisions=4
    expect_json ".train_loss / $loss - 1 | fabs < 1e-3"
}

test_a_run_stopped_again_and_again_ends_with_the_same_bytes() {
    local settings=(max_batches=6000 policy=cosine optimizer=muon ema_alpha=0.9 subdivisions=2 mixup=0.2)
    train_ok "${settings[@]}" --out whole
    start_in_background 1 "${settings[@]}"
    stop_with INT
    grep -q -- --resume background.log
    for signal in TERM KILL HUP INT; do
        start_in_background $(($(wc -l <stopped/metrics.jsonl) + 2)) --resume
        stop_with $signal
    done
    train_ok "${settings[@]}" --out stopped --resume
    expect_same_run whole stopped
}

# At a constant rate, a run that is extended takes the same steps as one that was never stopped.
test_every_optimizer_resumes_exactly() {
    local choice settings
    for choice in "optimizer=rmsprop clip_value=0.1" "optimizer=adamw amsgrad=1 B2=0.5 clip_norm=0.5" "optimizer=lamb"; do
        read -ra settings <<<"$choice learning_rate=0.002 ema_alpha=0.5"
        rm -rf whole parts
        train_ok "${settings[@]}" epochs=4 --out whole
        train_ok "${settings[@]}" epochs=2 --out parts
        train_ok epochs=4 --out parts --resume
        expect_same_run whole parts
    done
    refused "amsgrad=1 is for adam and adamw" amsgrad=1
}

test_a_finished_run_says_so_and_can_be_extended() {
    for optimizer in sgd adam lamb; do
        train_ok optimizer=$optimizer max_batches=20 --out whole-$optimizer
        train_ok optimizer=$optimizer max_batches=10
        train_ok --resume
        expect_stderr "nothing to do"
        expect_json '.steps == 10 and .validation.samples == 20'
        train_ok max_batches=20 --resume
        expect_stderr "from 10 to 20 steps"
        expect_same_run whole-$optimizer "$(jq -r .run "$STDOUT")"
    done
}

test_resuming_keeps_a_better_model() {
    local collapse=(policy=steps steps=30 scales=3000 momentum=0 decay=0.01)
    train_ok "${collapse[@]}" max_batches=25 --out run
    cp run/best.safetensors before
    train_ok max_batches=30 --out run --resume
    expect_same_bytes before run/best.safetensors
    expect_equal "$(jq -sc 'map(.step)' run/metrics.jsonl)" '[5,10,15,20,25,30]'
}

test_a_logistic_before_the_softmax_gets_a_notice() {
    printf '%s\n' '[net]' batch=4 max_batches=1 '[connected]' output=classes '[softmax]' >plain.cfg
    run_ok "$NNC" train plain.cfg "$DATA" --out run
    expect_stderr "plain.cfg:4: this [connected] is logistic by default"
    sed -i 's/output=classes/&\nactivation=linear/' plain.cfg
    run_ok "$NNC" train plain.cfg "$DATA" --out linear
    expect_not_stderr logistic
}

test_resuming_notices_what_changed() {
    refused "no run to resume" --out run --resume
    expect_no_file run
    train_ok --out run
    cp -r run before
    refused "started with learning_rate=0.02" learning_rate=0.5 epochs=9 --out run --resume
    refused "started without nesterov" nesterov=1 --out run --resume
    sed 's/probability=0.2/probability=0.3/' "$CFG" >edited.cfg
    CFG=edited.cfg refused "edited.cfg:27: the run was started with probability=0.2" --out run --resume
    make_pictures other 49
    DATA=other refused "not the data" --out run --resume
    expect_same_run before run
    cp run/best.safetensors run/last.safetensors
    refused "no training state" --out run --resume
}

test_one_process_has_a_folder_at_a_time() {
    start_in_background 1 max_batches=100000000
    train --out stopped --resume
    stop_with TERM
    expect_status 1
    expect_stderr "another nnc is training"
}

test_a_run_is_never_overwritten() {
    mkdir run
    train_ok --out run
    cp -r run before
    refused "holds a run already" seed=1 --out run
    expect_same_run before run
    mkdir mine
    echo "my own" >mine/net.cfg
    refused "would overwrite mine/net.cfg" --out mine
    expect_equal "$(ls mine)" net.cfg
}

test_a_refused_run_leaves_nothing() {
    refused "did you mean 'learning_rate'" learning_rat=1
    refused "not a multiple" subdivisions=3 --out new/run
    refused "missing" --weights missing
    grep -v softmax "$CFG" >"$SCRATCH/headless.cfg"
    CFG=$SCRATCH/headless.cfg refused "no loss"
    # No file may grow beyond 1 KiB, as on a full disk.
    run bash -c 'ulimit -f 1; exec "$@"' - "$NNC" train "$CFG" "$DATA" --out new/run
    expect_status 1
    expect_stderr "last.safetensors"
    expect_equal "$(ls)" ""
}

test_the_default_folder_is_never_inside_the_data() {
    make_pictures . 10
    DATA=. refused "inside the data"
    expect_no_file runs
}

test_a_diverged_run_stops_and_keeps_its_good_files() {
    train_ok policy=steps steps=12 scales=1e32 max_batches=10 --out run
    cp -r run before
    refused "diverged at step 12" max_batches=20 --out run --resume
    expect_same_bytes before/best.safetensors run/best.safetensors
    expect_same_bytes before/last.safetensors run/last.safetensors
    refused "diverged at step 1" learning_rate=1e30 --out wild
    expect_no_file wild/best.safetensors
}

test_fine_tuning_starts_at_step_zero_from_the_weights() {
    train_ok epochs=8 --out first
    train_ok max_batches=1 learning_rate=0 --weights first --out second
    expect_json '.steps == 1 and .train_loss < 0.3'
}

test_short_epochs_are_not_all_validated() {
    train_ok epochs=200 --out run
    expect_equal "$(jq -sc 'map(select(.validation).epoch) | [length, first, last]' run/metrics.jsonl)" '[20,10,200]'
}

test_a_terminal_gets_a_bar() {
    run_on_terminal "$NNC" train "$CFG" "$DATA" burn_in=5
    expect_stdout $'\r[#'
    expect_stdout "left"
    expect_stdout "rate 3.2e-05 (warm-up)"
}

test_quiet_prints_only_the_result() {
    run_ok "$NNC" train "$CFG" "$DATA" --quiet
    expect_stdout "runs/small/best.safetensors"
    expect_equal "$(cat "$STDERR")" ""
}

test_a_closed_terminal_saves_the_run() {
    start_in_background 1 max_batches=100000000
    stop_with HUP
    grep -q "stopped and saved" background.log
}

test_what_a_killed_run_left_half_written_is_cleared() {
    mkdir run
    touch run/{metrics.jsonl,last.safetensors.12.partial,notes.12.partial}
    train_ok --out run
    touch run/{best.safetensors,net.cfg}.345.partial
    train_ok epochs=5 --out run --resume
    expect_equal "$(echo run/*.partial)" run/notes.12.partial
}

test_fine_tuning_resizes_a_head_that_is_written_out() {
    train_ok --out first
    cp -r "$DATA" three
    cp -r three/top three/third
    CFG=first/net.cfg DATA=three train_ok --weights first --out second
    expect_stderr "starts afresh"
    grep -qx output=3 second/net.cfg
    CFG=first/net.cfg DATA=three train_ok epochs=5 --out second --resume
    CFG=first/net.cfg DATA=three refused "output=2, but the data has 3 classes" 3.output=2 --weights first
}

test_a_key_given_as_a_flag_is_pointed_out() {
    train --learning-rate 0.1
    expect_status 2
    expect_stderr "write learning_rate=VALUE"
}

test_resume_takes_the_latest_run_and_not_the_highest_number() {
    train_ok max_batches=3
    train_ok max_batches=4
    rm -r runs/small
    train_ok --resume
    expect_json '.run == "runs/small-2" and .steps == 4'
    touch -d '1 minute ago' runs/small-2/last.safetensors
    train_ok max_batches=5
    train_ok --resume
    expect_json '.run == "runs/small" and .steps == 5'
}

test_min_batches_on_the_command_line_counts() {
    train_ok epochs=1 min_batches=12
    expect_json '.epochs == 3 and .steps == 15'
}

test_letter_box_is_darknets_name_for_a_resize_rule() {
    train_ok width=12 height=8 resize=letterbox --out ours
    train_ok width=12 height=8 letter_box=1 --out theirs
    expect_same_bytes ours/metrics.jsonl theirs/metrics.jsonl
    train_ok --weights theirs --out tuned
    grep -qaF '\"resize\":\"letterbox\"' tuned/best.safetensors
    train_ok --weights ours letter_box=0 --out cropped
    grep -qaF '\"resize\":\"crop\"' cropped/best.safetensors
}

test_a_run_says_what_may_not_be_meant() {
    train_ok max_batches=1 momentum=0.5
    expect_stderr "bottom (40), top (40)"
    expect_not_stderr "nnc: "
    train_ok max_batches=1 optimizer=adam momentum=0.5 steps=3 validation=0.04
    expect_stderr "momentum has no effect with optimizer=adam"
    expect_stderr "steps has no effect with policy=constant"
    expect_stderr "so few samples (4)"
    train_ok batch=200 validation=0.001
    expect_stderr "too few samples to hold out"
    expect_stderr "4 epochs are only 2 steps"
}

run_tests "$@"
