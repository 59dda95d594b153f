/* Walking the cells of a sliding window. */
#pragma once

#include "cuda/kernels/pack.h"

typedef struct {
    int image, y, x;
} Pixel;

FORMULA Pixel pixel_at(uint32_t row, uint32_t height, uint32_t width) {
    Pixel pixel = {(int)(row / width / height), (int)(row / width % height), (int)(row % width)};
    return pixel;
}

FORMULA int64_t input_row(const Window *window, int image, int y, int x) {
    return ((int64_t)image * window->y.inputs + y) * window->x.inputs + x;
}

FORMULA int64_t output_row(const Window *window, int image, int y, int x) {
    return ((int64_t)image * window->y.outputs + y) * window->x.outputs + x;
}

FORMULA int input_under(const Slide *slide, int output, int tap) {
    return output * slide->stride - slide->padding + tap * slide->dilation;
}

FORMULA bool is_inside(const Slide *slide, int input) {
    return (uint32_t)input < (uint32_t)slide->inputs;
}

/* The taps of an output that lie inside the input, each with the input under it. */
#define EACH_TAP(slide, output, tap, input)                                       \
    for (int tap = 0, input = input_under(slide, output, 0); tap < (slide)->taps; \
         tap++, input += (slide)->dilation)                                       \
        if (is_inside(slide, input))

/* The tap of an output that lies on an input within its reach, or -1 if that is in a gap. */
FORMULA int tap_over(const Slide *slide, int output, int input) {
    int distance = input - input_under(slide, output, 0);
    return slide->dilation == 1 ? distance : distance % slide->dilation ? -1 : distance / slide->dilation;
}

FORMULA int last_output_over(const Slide *slide, int input) {
    uint32_t reached = (uint32_t)(input + slide->padding);
    int output = (int)(slide->stride == 2 ? reached / 2 : reached / (uint32_t)slide->stride);
    return MIN(output, slide->outputs - 1);
}

/* The outputs that have a tap on an input, each with that tap. */
#define EACH_OUTPUT_OVER(slide, input, output, tap)                                         \
    for (int output = last_output_over(slide, input), tap;                                  \
         output >= 0 && input_under(slide, output, (slide)->taps - 1) >= (input); output--) \
        if (tap = tap_over(slide, output, input), tap >= 0)

/* Choices have the size of bf16 values, and move as those do. */
FORMULA float choice_as_value(int tap) {
    return bits_float((uint32_t)tap << 16);
}

/* The gradient of a max pool's input at one pixel, from that of its output. */
FORMULA Pack spread_maxima(const Window *window, Pixel pixel, const float *pooled, const Choice *choices,
                           int channels, int channel, ElementType type, int width) {
    Pack sum = pack_of(0);
    EACH_OUTPUT_OVER (&window->y, pixel.y, y, tap_y)
        EACH_OUTPUT_OVER (&window->x, pixel.x, x, tap_x) {
            int64_t at = output_row(window, pixel.image, y, x) * channels + channel;
            Pack chosen = load_pack(choices, at, TYPE_BF16, width),
                 gradient = load_pack(pooled, at, type, width);
            uint32_t here = float_bits(choice_as_value(tap_y * window->x.taps + tap_x));
            EACH_VALUE (width)
                sum.values[value] += float_bits(chosen.values[value]) == here ? gradient.values[value] : 0;
        }
    return sum;
}
