#pragma once

#define NORMS_LAYERS(X) \
    X(batchnorm)        \
    X(deconvolutional)  \
    X(extract_pooling)  \
    X(groupnorm)        \
    X(kaldi_batchnorm)  \
    X(layernorm)        \
    X(local_avgpool)    \
    X(lrn)              \
    X(rmsnorm)          \
    X(target_rms_norm)
