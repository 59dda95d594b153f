#pragma once

#define NORMS_LAYERS(X) \
    X(groupnorm)        \
    X(layernorm)        \
    X(rmsnorm)
