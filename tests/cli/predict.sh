#!/usr/bin/env bash
# nnc predict and nnc eval, with a model that tells red, green and blue apart.
# shellcheck source=tests/support/harness.sh
source "$(dirname "$0")/../support/harness.sh"

# swatch FILE COLOUR: a 4x4 picture.
swatch() {
    local -A pixels=([red]='~!!' [green]='!~!' [blue]='!!~')
    mkdir -p "$(dirname "$1")"
    printf 'P6 4 4 255\n' >"$1"
    printf "${pixels[$2]}%.0s" {1..16} >>"$1"
}

# npy_header TYPE SHAPE
npy_header() {
    printf "\x93NUMPY\x01\x00\x76\x00%-117s\n" "{'descr': '$1', 'fortran_order': False, 'shape': ($2), }"
}

# array FILE SHAPE COLOUR...: float32 samples of 3x4x4, each with one plane of 0.5.
array() {
    local colour plane
    npy_header '<f4' "$2" >"$1"
    for colour in "${@:3}"; do
        for plane in red green blue; do
            case $colour in
            nan) printf '\0\0\xc0\x7f%.0s' {1..16} ;;
            "$plane") printf '\0\0\0\x3f%.0s' {1..16} ;;
            *) printf '\0\0\0\x3e%.0s' {1..16} ;;
            esac
        done
    done >>"$1"
}

DATA=$SCRATCH/colours
RUN=$SCRATCH/run
MODEL=$RUN/best.safetensors
for colour in red green blue; do
    for n in {0..9}; do swatch "$DATA/$colour/$n.ppm" $colour; done
done
printf '%s\n' '[net]' batch=8 epochs=15 validation=0.2 learning_rate=0.1 \
    '[connected]' output=classes activation=linear '[softmax]' >"$SCRATCH/net.cfg"
"$NNC" train "$SCRATCH/net.cfg" "$DATA" --out "$RUN" --json --quiet >"$SCRATCH/trained.json"

expect_best() { expect_json_lines "[.[] | .classes[0].name // \"error\"] | join(\" \") == \"$1\""; }

test_one_file_is_all_that_prediction_needs() {
    cp "$MODEL" model
    swatch a.ppm green
    run_ok "$NNC" predict model a.ppm --top 1
    expect_stdout "a.ppm: green "
    expect_not_stdout "red"
    run_ok "$NNC" predict "$RUN" a.ppm --json
    expect_json '.input == "a.ppm" and .classes[0].index == 1 and (.classes | length) == 3'
    expect_json '[.classes[].score] | . == (sort | reverse) and (add - 1 | fabs) < 1e-5'
    run_ok "$NNC" info model
    expect_stdout "3 classes: blue, green, red"
    run_ok "$NNC" bench model --seconds 0
}

test_mirror_average_is_the_mean_of_both_predictions() {
    printf 'P6 2 1 255\n~!!!~!' >a.ppm
    printf 'P6 2 1 255\n!~!~!!' >mirrored.ppm
    local scores='.classes | sort_by(.index) | map(.score)'
    run_ok "$NNC" predict "$RUN/last.safetensors" a.ppm mirrored.ppm --json
    expect_json_lines "map($scores) | .[0] != .[1]"
    local means
    means=$(jq -sc "map($scores) | transpose | map(add / 2)" "$STDOUT")
    run_ok "$NNC" train "$SCRATCH/net.cfg" "$DATA" mirror_average=1 --out both
    run_ok "$NNC" predict both/last.safetensors a.ppm --json
    expect_json "[($scores), $means] | transpose | all(.[0] - .[1] | fabs < 1e-5)"
}

test_results_come_in_the_order_of_the_inputs() {
    swatch "my photos/b.ppm" blue
    swatch "my photos/deeper/a.ppm" red
    swatch g.ppm green
    array two.npy "2, 3, 4, 4" red blue
    printf '\xef\xbb\xbfg.ppm  \r\n\r\nmy photos/b.ppm' >list
    run_ok "$NNC" predict "$MODEL" "my photos" - two.npy g.ppm --json <list
    expect_best "blue red green blue red blue green"
    expect_json_lines '.[5] | .input == "two.npy" and .sample == 1'
}

test_many_inputs_give_what_each_gives_alone() {
    run_ok "$NNC" predict "$MODEL" "$DATA/red/0.ppm" --json
    local alone colours=()
    alone=$(jq '.classes[0].score' "$STDOUT")
    for _ in {1..100}; do colours+=(red green blue); done
    array many.npy "300, 3, 4, 4" "${colours[@]}"
    run_ok "$NNC" predict "$MODEL" many.npy "$DATA/red" --json --threads 3
    expect_best "${colours[*]}$(printf ' red%.0s' {1..10})"
    expect_json "(.classes[0].score - $alone | fabs) < 1e-5"
}

test_a_bad_input_is_reported_and_the_rest_go_on() {
    swatch good.ppm red
    head -c 20 good.ppm >cut.ppm
    array odd.npy "2, 3, 4, 2" red
    array holes.npy "2, 3, 4, 4" nan blue
    mkdir empty
    run "$NNC" predict "$MODEL" cut.ppm absent.jpg odd.npy holes.npy empty good.ppm --json --quiet
    expect_status 1
    expect_best "error error error error blue error red"
    expect_json_lines '.[2].error | contains("(2, 3, 4, 2)")'
    expect_stderr "cut.ppm"
    expect_stderr "empty: the folder holds no images"
    run "$NNC" predict "$MODEL" -
    expect_status 1
    expect_stderr "standard input is empty"
}

test_raw_has_a_row_for_each_result() {
    swatch a.ppm red
    run "$NNC" predict "$MODEL" absent.ppm a.ppm --raw out/raw --json
    expect_status 1
    grep -qaF "(2, 3)" out/raw/0.npy
    local values
    read -ra values < <(tail -c 24 out/raw/0.npy | od -An -f -w24)
    expect_equal "${values[*]:0:3}" "nan nan nan"
    expect_json "(.classes[0].score - ${values[5]} | fabs) < 1e-6"
}

test_raw_never_replaces_an_input() {
    array 0.npy "1, 3, 4, 4" red
    cp 0.npy before
    run "$NNC" predict "$MODEL" 0.npy --raw .
    expect_status 1
    expect_stderr "one of the inputs"
    expect_same_bytes 0.npy before
}

test_names_that_are_not_utf8_stay_text() {
    swatch $'set/caf\xe9/"\xff".ppm' red
    swatch set/tea/0.ppm green
    run_ok "$NNC" train "$SCRATCH/net.cfg" set validation=0 epochs=100 --out run
    run_ok "$NNC" predict run set --json
    expect_json_lines '.[0] | .input == "set/caf\\xe9/\"\\xff\".ppm" and .classes[0].name == "caf\\xe9"'
    run_ok "$NNC" eval run set --json
    expect_json '.accuracy == 1'
    expect_stderr "these very samples"
}

test_a_damaged_model_is_refused_by_every_command() {
    head -c -1 "$MODEL" >cut.safetensors
    { cat cut.safetensors && echo; } >changed.safetensors
    run "$NNC" predict cut.safetensors "$DATA"
    expect_status 1
    expect_stderr "cut.safetensors: the file is truncated"
    run "$NNC" eval changed.safetensors "$DATA"
    expect_status 1
    expect_stderr "checksum"
    run "$NNC" info changed.safetensors
    expect_status 1
    expect_stderr "checksum"
}

test_eval_scores_the_samples_that_training_held_out() {
    cp -r "$DATA" moved
    run_ok "$NNC" eval "$RUN/last.safetensors" moved --json
    expect_json ".split == \"val\" and .samples == 6 and .accuracy == 1 and .top5 == 1"
    expect_json "(.loss - $(jq .validation.loss "$SCRATCH/trained.json") | fabs) < 1e-5"
    run_ok "$NNC" eval "$RUN" moved --split train
    expect_stdout "train: 24 samples"
    run "$NNC" eval "$RUN" moved --split test
    expect_status 1
    expect_stderr "no test split"
}

test_eval_matches_classes_by_name_and_scores_other_data_whole() {
    swatch other/red/0.ppm red
    swatch other/red/1.ppm red
    swatch other/red/2.ppm blue
    swatch other/green/0.ppm green
    run_ok "$NNC" eval "$MODEL" other --json
    expect_json '.split == "all" and .samples == 4 and .accuracy == 0.75'
    mkdir split
    mv other split/test
    cp -r "$DATA" split/train
    run_ok "$NNC" eval "$MODEL" split --json
    expect_json '.split == "test" and .accuracy == 0.75'
    mv split/test/green split/test/gren
    run "$NNC" eval "$MODEL" split/test
    expect_status 1
    expect_stderr "did you mean 'green'?"
}

test_a_model_of_arrays_takes_pictures_only_if_it_knows_their_scaling() {
    mkdir set
    array set/x.npy "3, 3, 4, 4" red green blue
    { npy_header '|u1' 3, && printf '\0\1\2'; } >set/y.npy
    swatch a.ppm blue
    run_ok "$NNC" train "$SCRATCH/net.cfg" set --out unknown
    run "$NNC" predict unknown a.ppm set/x.npy --json
    expect_status 1
    expect_best "error 0 1 2"
    expect_stderr "a.ppm: the model takes no pictures"
    run_ok "$NNC" train "$SCRATCH/net.cfg" set epochs=20 --out unknown --resume
    run_ok "$NNC" train "$SCRATCH/net.cfg" "$DATA" --weights unknown --out tuned
    run_ok "$NNC" predict tuned a.ppm
    # This scaling turns the bytes 33 and 126 of a swatch into the array's 0.125 and 0.5.
    run_ok "$NNC" train "$SCRATCH/net.cfg" set mean=0.007843137 std=0.972549 --out known
    run_ok "$NNC" predict known a.ppm set/x.npy --json
    expect_json_lines '(.[0].classes[0].score - .[3].classes[0].score | fabs) < 1e-5 and .[0].classes[0].index == 2'
}

test_one_picture_is_not_taken_for_a_batch_of_thin_ones() {
    { npy_header '|u1' '4, 4, 3' && printf '~!!%.0s' {1..16}; } >one.npy
    run "$NNC" predict "$MODEL" one.npy
    expect_status 1
    expect_stderr "x[None]"
}

test_eval_never_makes_up_a_validation_split_of_changed_data() {
    mkdir changed
    cp -r "$DATA" changed/train
    swatch changed/train/blue/00.ppm blue
    run "$NNC" eval "$RUN" changed --split val
    expect_status 1
    expect_stderr "held out"
    run_ok "$NNC" eval "$RUN" changed/train
    expect_stdout "all: 31 samples"
    expect_stderr "flatter"
}

test_eval_shows_a_bar_on_a_terminal() {
    run_on_terminal "$NNC" eval "$RUN" "$DATA"
    expect_stdout $'\r[#'
    expect_stdout $'\r\033[Kval: 6 samples'
}

test_a_cfg_is_not_taken_for_a_damaged_model() {
    run "$NNC" predict "$RUN/net.cfg" "$DATA"
    expect_status 1
    expect_stderr "a cfg has no weights"
}

test_raw_clears_what_a_killed_process_left() {
    swatch a.ppm red
    mkdir raw
    touch raw/0.npy.12.partial
    run_ok "$NNC" predict "$MODEL" a.ppm --raw raw
    expect_equal "$(ls raw)" 0.npy
}

test_pixels_that_lack_the_models_scaling_get_a_notice() {
    mkdir set
    { npy_header '<u2' '3, 3, 4, 4' && printf '~\0%.0s' {1..144}; } >set/x.npy
    { npy_header '|u1' 3, && printf '\0\1\2'; } >set/y.npy
    run_ok "$NNC" predict "$MODEL" set/x.npy
    expect_stderr "plain pixels"
    run_ok "$NNC" eval "$MODEL" set
    expect_stderr "plain pixels"
    expect_stderr "its '0' is taken for the model's 'blue'"
    array scaled.npy "1, 3, 4, 4" red
    run_ok "$NNC" predict "$MODEL" scaled.npy
    expect_not_stderr "plain pixels"
}

test_float_arrays_train_without_the_colour_keys() {
    mkdir set
    array set/x.npy "3, 3, 4, 4" red green blue
    { npy_header '|u1' 3, && printf '\1\2\3'; } >set/y.npy
    run_ok "$NNC" train "$SCRATCH/net.cfg" set --out plain
    run_ok "$NNC" train "$SCRATCH/net.cfg" set hue=0.1 --out coloured
    expect_stderr "so they are off"
    expect_stderr "no training samples for 1 of the 4 classes, such as '0'"
    expect_same_bytes plain/metrics.jsonl coloured/metrics.jsonl
}

test_the_cfg_decides_that_bytes_are_a_sequence() {
    mkdir bytes words
    { npy_header '|u1' '2, 2, 3' && printf '\1\0\0\0\2\0\0\0\1\3\0\0'; } >bytes/x.npy
    { npy_header '<u2' '2, 2, 3' && printf '%b\0' '\1' '\0' '\0' '\0' '\2' '\0' '\0' '\0' '\1' '\3' '\0' '\0'; } >words/x.npy
    for set in bytes words; do
        { npy_header '|u1' 2, && printf '\0\1'; } >$set/y.npy
        run_ok "$NNC" train "$SCRATCH/net.cfg" $set shape=2,3 --out $set-run
        run_ok "$NNC" predict $set-run $set/x.npy --raw $set-raw
    done
    expect_same_bytes bytes-raw/0.npy words-raw/0.npy
}

run_tests "$@"
