/* The keys with which convolutions and pools describe their windows. */
#pragma once

#include "layers/layer.h"

typedef enum { AUTO_PAD_NONE, AUTO_PAD_VALID, AUTO_PAD_SAME, AUTO_PAD_SAME_LOWER } AutoPad;
typedef enum { DOWN, ACROSS } Direction;

/* A size, stride or dilation of 0 was not given. */
typedef struct {
    int size, size_x, size_y;
    int stride, stride_x, stride_y;
    int dilation, dilation_x, dilation_y;
    Numbers pads;
    AutoPad auto_pad;
} WindowKeys;

typedef struct {
    int before, after;
} Padding;

extern const char *const auto_pad_names[];

/* clang-format off */
#define WINDOW_OPTION(what, Struct, field, ...) \
    {.key = #field, .kind = what, .offset = offsetof(Struct, window.field), __VA_ARGS__}
#define WINDOW_LENGTH(Struct, field, ...) \
    WINDOW_OPTION(OPTION_INT, Struct, field, .min = 1, .max = MAX_KERNEL, __VA_ARGS__)

/* For a struct with WindowKeys called `window`. */
#define WINDOW_OPTIONS(Struct, usual_size) \
    WINDOW_LENGTH(Struct, size, .fallback_help = (usual_size), .help = "the window's height and width"), \
    WINDOW_LENGTH(Struct, size_x, .fallback_help = "size", .help = "its width"), \
    WINDOW_LENGTH(Struct, size_y, .fallback_help = "size", .help = "its height"), \
    WINDOW_LENGTH(Struct, stride, .fallback = 1, .help = "distance between windows"), \
    WINDOW_LENGTH(Struct, stride_x, .fallback_help = "stride", .help = "the stride across"), \
    WINDOW_LENGTH(Struct, stride_y, .fallback_help = "stride", .help = "the stride down"), \
    WINDOW_LENGTH(Struct, dilation, .fallback = 1, .help = "distance between a window's taps"), \
    WINDOW_LENGTH(Struct, dilation_x, .fallback_help = "dilation", .help = "the dilation across"), \
    WINDOW_LENGTH(Struct, dilation_y, .fallback_help = "dilation", .help = "the dilation down"), \
    WINDOW_OPTION(OPTION_NUMBERS, Struct, pads, .max = MAX_KERNEL * MAX_KERNEL, \
                  .help = "exact padding: top, left, bottom, right; or the first two for both sides; or one for all"), \
    WINDOW_OPTION(OPTION_CHOICE, Struct, auto_pad, .choices = auto_pad_names, \
                  .help = "valid: no padding. same: only the stride changes the size; an odd cell goes last, or with same_lower first")
/* clang-format on */

/* Refuses bad pads, and more than one way of giving the padding. */
bool keys_check(const Layer *layer, const Setup *setup, const WindowKeys *keys);

/* A slide without its padding and outputs. */
Slide keys_slide(const WindowKeys *keys, Direction direction, int usual_size, int inputs);

/* Whether they take the place of darknet's `pad` and `padding`. */
bool keys_give_padding(const WindowKeys *keys);
bool keys_pad_same(const WindowKeys *keys);
/* `same` is the total for auto_pad to share out. */
Padding keys_padding(const WindowKeys *keys, Direction direction, int same);

/* One axis of a window. It has no outputs when the kernel does not fit. `padding` is both sides' total. */
Slide slide_over(int inputs, int taps, int stride, int dilation, int padding);
/* From a window's first tap to its last. */
int slide_span(Slide slide);
/* The total that gives inputs / stride outputs, rounded up. */
int same_padding(Slide slide);
Slide slide_padded(Slide slide, Padding padding);

/* Refuses a window that has no outputs. */
bool window_check_fit(const Layer *layer, const Setup *setup, Window window, const char *remedy);
