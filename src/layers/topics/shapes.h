#pragma once

#define SHAPES_LAYERS(X) \
    X(batch_to_space)    \
    X(channel_shuffle)   \
    X(conv_shape)        \
    X(crop_like)         \
    X(delay)             \
    X(depth_to_space)    \
    X(embedding)         \
    X(empty)             \
    X(gather)            \
    X(nms)               \
    X(one_hot)           \
    X(pad)               \
    X(pad_context)       \
    X(prior_box)         \
    X(reorg)             \
    X(reorg3d)           \
    X(reshape)           \
    X(resize)            \
    X(reverse)           \
    X(roi_align)         \
    X(shape)             \
    X(slice)             \
    X(space_to_batch)    \
    X(splice)            \
    X(stack)             \
    X(transpose)         \
    X(unstack)
