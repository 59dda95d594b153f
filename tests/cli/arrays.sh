#!/usr/bin/env bash
# Nets with several inputs, outputs and losses, on .npy arrays.
# shellcheck source=tests/support/harness.sh
source "$(dirname "$0")/../support/harness.sh"

# byte_header SHAPE
byte_header() {
    printf "\x93NUMPY\x01\x00\x76\x00%-117s\n" "{'descr': '|u1', 'fortran_order': False, 'shape': ($1), }"
}

# column FILE ROWS FORMULA...: bytes, with one column for each formula of the row's number n.
column() {
    local n formula
    byte_header "$2, $(($# - 2))" >"$1"
    for ((n = 0; n < $2; n++)); do
        for formula in "${@:3}"; do
            printf '%b' "\\x$((formula))"
        done
    done >>"$1"
}

# The label is in the second input alone, and `total` needs both, so neither is learned unless rows stay together.
make_data() {
    mkdir -p "$1"
    column "$1/x$2.npy" "$3" 'n % 3' 'n % 5'
    column "$1/hint$2.npy" "$3" 'n % 2'
    column "$1/y$2.npy" "$3" 'n % 2'
    column "$1/total$2.npy" "$3" 'n % 3 + n % 2' 'n % 5'
    column "$1/third$2.npy" "$3" 'n % 3'
}

DATA=$SCRATCH/data
make_data "$DATA" _train 90
make_data "$DATA" _test 7
TRUNK='[net] batch=16 epochs=150 optimizer=adam learning_rate=0.05 decay=0 policy=cosine
[input] name=hint shape=1
[route] name=both layers=input,hint'
CFG=$SCRATCH/heads.cfg
cat >"$CFG" <<END
$TRUNK
[connected] output=2 activation=linear
[cost] name=total loss_weight=0.5
[connected] input=both output=3 activation=linear
[softmax] name=third
[connected] input=both output=classes activation=linear
[softmax] name=aux loss_weight=0.3
[connected] input=both output=classes activation=linear
[softmax]
END
RUN=$SCRATCH/run
"$NNC" train "$CFG" "$DATA" --out "$RUN" --json --quiet >"$SCRATCH/trained.json"

refused() {
    run "$NNC" "${@:2}"
    expect_status 1
    expect_stderr "$1"
}

# shellcheck disable=SC2016 # the variables are jq's
test_every_loss_is_learned_and_predicted() {
    run_ok "$NNC" predict "$RUN" "$DATA/x_test.npy" --json --raw raw
    expect_json_lines 'length == 7 and all(.sample as $n | .outputs as $o |
        .classes[0].index == $n % 2 and $o.aux[$n % 2] > 0.9 and $o.third[$n % 3] > 0.8 and
        ($o.total[0] - $n % 3 - $n % 2 | fabs) < 0.01 and ($o | keys_unsorted) == ["total", "third", "aux", "9"])'
    grep -qaF "(7, 2)" raw/0.npy
    grep -qaF "(7, 3)" raw/1.npy
    expect_file raw/3.npy
    run_ok "$NNC" predict "$RUN" "$DATA/x_test.npy"
    expect_stdout "  third: "
}

test_the_loss_is_the_weighted_sum() {
    run_ok "$NNC" train "$CFG" "$DATA" epochs=1 --out brief
    run_ok "$NNC" predict brief "$DATA/x_test.npy" --json
    local loss
    loss=$(jq -s 'map(.sample as $n | .outputs |
        0.5 * (pow(.total[0] - $n % 3 - $n % 2; 2) + pow(.total[1] - $n % 5; 2))
        - (.third[$n % 3] | log) - 0.3 * (.aux[$n % 2] | log) - (.["9"][$n % 2] | log)) | add / length' "$STDOUT")
    run_ok "$NNC" eval brief "$DATA" --json
    expect_json ".split == \"test\" and .samples == 7 and (.loss / $loss - 1 | fabs) < 1e-4"
}

test_a_cost_learns_the_values_of_y() {
    cp -r "$DATA" data
    for split in train test; do cp data/{total,y}_$split.npy; done
    printf '%s\n' "$TRUNK" '[connected] output=2 activation=linear' '[cost]' >net.cfg
    run_ok "$NNC" train net.cfg data --out run --json
    expect_json '.validation.samples == 9 and .validation.loss < 1e-4 and (.validation | has("accuracy") | not)'
    run_ok "$NNC" train net.cfg data epochs=151 --out run --resume
    run_ok "$NNC" eval run data --json
    expect_json '.samples == 7 and .loss < 1e-4'
    run_ok "$NNC" predict run data/x_test.npy --json
    expect_json '.sample == 6 and (.values[1] - 1 | fabs) < 0.01 and (has("outputs") | not)'
    column data/y_train.npy 90 1 'n % 5'
    refused "not the data" train net.cfg data epochs=152 --out run --resume
    refused "this loss takes N targets of 3, but data/y_train.npy is (90, 2)" train net.cfg data 2.output=3
    rm data/y_*
    refused "net.cfg:5: the data has nothing for this layer; it needs data/y_train.npy" train net.cfg data
    run_ok "$NNC" train net.cfg data 3.name=total
}

test_indices_go_in_and_out() {
    mkdir "$SCRATCH/words"
    column "$SCRATCH/words/x.npy" 20 'n % 3' 'n % 5'
    column "$SCRATCH/words/y.npy" 20 'n % 3' 'n % 5'
    printf '%s\n' '[net] batch=4 epochs=1' '[embedding] count=5 output=5' '[softmax] axis=-1 targets=indices' \
        >"$SCRATCH/words.cfg"
    run_ok "$NNC" train "$SCRATCH/words.cfg" "$SCRATCH/words" indices=5 --out "$SCRATCH/five"
    refused "but the data has 4" train "$SCRATCH/words.cfg" "$SCRATCH/words" indices=4 --out "$SCRATCH/four"
    column "$SCRATCH/new.npy" 2 'n' 'n + 4'
    run "$NNC" predict "$SCRATCH/five" "$SCRATCH/new.npy"
    expect_status 1
    expect_stderr "but the data has 5"
}

test_a_cost_over_classes_takes_labels() {
    printf '%s\n' "$TRUNK" '[connected] output=classes activation=linear' '[cost]' >net.cfg
    run_ok "$NNC" train net.cfg "$DATA" epochs=20 --out run --json
    expect_json '.validation.accuracy == 1'
    grep -qx classify=1 run/net.cfg
    refused "the data has no classes" train net.cfg "$DATA" classify=0
}

# The letter f is the byte 102, or 0.4 of white.
test_a_further_input_of_pictures_is_scaled_like_the_first() {
    mkdir data
    { byte_header "2, 2, 2" && printf aaaazzzz; } >data/x.npy
    { byte_header "2, 2, 2" && printf ffffffff; } >data/other.npy
    column data/y.npy 2 n
    printf '%s\n' '[net] epochs=1 mean=0.5 std=0.25' '[input] name=other width=3 height=1 channels=1' \
        '[empty] name=seen' '[connected] input=input output=classes' '[softmax]' >net.cfg
    run_ok "$NNC" train net.cfg data --out run
    run_ok "$NNC" predict run data/x.npy --json
    expect_json '.outputs.seen | length == 3 and all(. + 0.4 | fabs < 1e-6)'
}

test_fine_tuning_resets_every_head_over_the_classes() {
    cp -r "$DATA" data
    column data/y_train.npy 90 'n % 5'
    run_ok "$NNC" train "$CFG" data epochs=1 --weights "$RUN"
    expect_stderr "starts afresh"
}

test_arrays_that_do_not_suit_are_refused() {
    refused "turn them off" train "$CFG" "$DATA" mixup=0.2
    refused "give this [input] a name= and no batch=" train "$CFG" "$DATA" hint.batch=2
    refused "heads.cfg:7: this loss takes targets of 3" train "$CFG" "$DATA" third.name=fourth
    refused "move this loss up" train "$CFG" "$DATA" third.name=fourth 4.output=2 9.name=third
    refused "or a class number below that, and this is 2" train "$CFG" "$DATA" 4.output=2
    cp -r "$DATA" data
    column data/hint_test.npy 7 0 0
    refused "the input 'hint' takes N samples of 1" eval "$RUN" data
    column data/hint_test.npy 6 0
    refused "it has 6 rows" eval "$RUN" data
    refused "it has 6 rows" predict "$RUN" data/x_test.npy
    rm data/hint_test.npy
    refused "it needs data/hint_test.npy" eval "$RUN" data
    refused "data/hint_test.npy" predict "$RUN" data/x_test.npy
    cp data/x_test.npy other.npy
    refused "the net has the input 'hint' too" predict "$RUN" other.npy
    printf 'P5 1 1 255\n!' >a.pgm
    refused "takes only .npy arrays" predict "$RUN" a.pgm
}

run_tests "$@"
