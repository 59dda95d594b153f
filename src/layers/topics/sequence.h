#pragma once

#define SEQUENCE_LAYERS(X) X(linear) X(matmul) X(attention) X(self_attention)
