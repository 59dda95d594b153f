#pragma once

#define SEQUENCE_LAYERS(X) \
    X(attention)           \
    X(dynamic_lstm) X(gru) X(linear) X(lstm) X(lstm_cell) X(lstm_nonlinear) X(matmul) X(rnn) X(self_attention)
