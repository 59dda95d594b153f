#!/usr/bin/env bash
# What is said of matrix products, attention and recurrent layers that cannot be built.
# shellcheck source=tests/support/harness.sh
source "$(dirname "$0")/../support/harness.sh"

# The layer to blame is on line 3. It reads 7x12, and may name the other inputs.
expect_refusal() {
    {
        echo "[net] shape=7,12"
        echo "[input] name=flat shape=12"
        echo "$1 input=input"
    } >a.cfg
    run "$NNC" info a.cfg
    expect_status 1
    expect_stderr "a.cfg:3: "
    expect_stderr "$2"
}

test_products_that_do_not_fit_are_refused() {
    expect_refusal "[matmul] from=input" "matrices of 7x12 by ones of 7x12"
    expect_refusal "[matmul] from=input,input,input" "at most 2 layers in from="
}

test_attention_that_does_not_fit_is_refused() {
    expect_refusal "[attention] from=input" "takes 2 layers in from=, and has 1"
    expect_refusal "[attention] from=flat,flat" "takes time x features"
    expect_refusal "[attention] from=input,input heads=5" "5 equal heads"
    expect_refusal "[attention] from=input,input heads=4 key_heads=2" "do not go together"
    expect_refusal "[attention] heads=3" "9 equal heads"
    expect_refusal "[attention] heads=2 key_heads=5" "2 heads cannot share 5"
    expect_refusal "[attention] mask=flat" "which are 1x7x7"
    expect_refusal "[attention] mask=flat,flat" "at most 1 layer in mask="
    expect_refusal "[self_attention] heads=5" "12 features do not make 5"
    expect_refusal "[self_attention] heads=16777216 head_size=16777216" "inside this [self_attention]"
}

test_recurrent_layers_that_do_not_fit_are_refused() {
    expect_refusal "[gru] output=12 from=flat,flat" "takes at most 1 layer"
    expect_refusal "[lstm] output=12 layers=2 from=flat" "must be a batch of 1 x 2x12"
    expect_refusal "[lstm] output=16777216" "the limit is"
    expect_refusal "[lstm_nonlinear]" "four gates and a memory"
    expect_refusal "[lstm_cell] from=flat,flat" "must be flat"
    expect_refusal "[dynamic_lstm] output=4 prev_cell_dim=3 prev_out_offset=4" "there are only 4"
    expect_refusal "[dynamic_lstm] output=4 prev_cell_dim=3 prev_out_delay=0" "prev_out_delay"
}

run_tests "$@"
