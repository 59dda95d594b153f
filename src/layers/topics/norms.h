#pragma once

#define NORMS_LAYERS(X) \
    X(deconvolutional)  \
    X(groupnorm)        \
    X(layernorm)        \
    X(local_avgpool)    \
    X(rmsnorm)
