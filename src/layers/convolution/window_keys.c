#include "layers/convolution/window_keys.h"

#include "base/numbers.h"

const char *const auto_pad_names[] = {"none", "valid", "same", "same_lower", nullptr};

static bool all_whole(const Numbers *numbers) {
    bool whole = true;
    for (int item = 0; item < numbers->count; item++)
        whole &= numbers->items[item] == floor(numbers->items[item]);
    return whole;
}

/* A short list goes round again. */
static int cyclic_item(const Numbers *numbers, int item) {
    return numbers->count ? (int)numbers->items[item % numbers->count] : 0;
}

bool keys_check(const Layer *layer, const Setup *setup, const WindowKeys *keys) {
    if (keys->pads.count == 3 || keys->pads.count > 4 || !all_whole(&keys->pads))
        return FAIL_AT(setup->error, layer_place(layer, "pads"),
                       "pads= takes whole numbers: top, left, bottom and right, or the first two, or one");
    const char *own = keys->auto_pad != AUTO_PAD_NONE ? "auto_pad" : "pads";
    const char *const others[] = {"pad", "padding", keys->auto_pad != AUTO_PAD_NONE ? "pads" : nullptr,
                                  nullptr};
    for (const char *const *other = others; keys_give_padding(keys) && *other; other++)
        if (section_find(layer->section, *other))
            return FAIL_AT(setup->error, layer_place(layer, own),
                           "%s= and %s= both give the padding; remove one", own, *other);
    return true;
}

static int along(Direction direction, int down, int across, int both) {
    int own = direction == DOWN ? down : across;
    return own ? own : both;
}

Slide keys_slide(const WindowKeys *keys, Direction direction, int usual_size, int inputs) {
    int taps = along(direction, keys->size_y, keys->size_x, keys->size ? keys->size : usual_size);
    return (Slide){
        .inputs = inputs,
        .taps = taps,
        .stride = along(direction, keys->stride_y, keys->stride_x, keys->stride),
        .dilation = taps > 1 ? along(direction, keys->dilation_y, keys->dilation_x, keys->dilation) : 1,
    };
}

bool keys_give_padding(const WindowKeys *keys) {
    return keys->pads.count > 0 || keys->auto_pad != AUTO_PAD_NONE;
}

bool keys_pad_same(const WindowKeys *keys) {
    return keys->auto_pad == AUTO_PAD_SAME || keys->auto_pad == AUTO_PAD_SAME_LOWER;
}

Padding keys_padding(const WindowKeys *keys, Direction direction, int same) {
    if (!keys_pad_same(keys))
        return (Padding){cyclic_item(&keys->pads, direction), cyclic_item(&keys->pads, 2 + (int)direction)};
    int before = (same + (keys->auto_pad == AUTO_PAD_SAME_LOWER)) / 2;
    return (Padding){before, same - before};
}

int slide_span(Slide slide) {
    return (slide.taps - 1) * slide.dilation + 1;
}

int same_padding(Slide slide) {
    int last_start = (slide.inputs - 1) / slide.stride * slide.stride;
    return MAX(last_start + slide_span(slide) - slide.inputs, 0);
}

Slide slide_padded(Slide slide, Padding padding) {
    slide =
        slide_over(slide.inputs, slide.taps, slide.stride, slide.dilation, padding.before + padding.after);
    slide.padding = padding.before;
    return slide;
}

bool window_check_fit(const Layer *layer, const Setup *setup, Window window, const char *remedy) {
    if (window.y.outputs > 0 && window.x.outputs > 0)
        return true;
    bool down = window.y.outputs == 0;
    const char *own = down ? "size_y" : "size_x";
    const char *key = section_find(layer->section, own) ? own : "size";
    Slide slide = down ? window.y : window.x;
    return FAIL_AT(setup->error, layer_place(layer, key),
                   "%s=%d%s does not fit this layer's %s input; use %s, or a larger width and height", key,
                   slide.taps, slide.dilation > 1 ? " with its dilation" : "",
                   shape_text(layer->inputs[0]->shape).text, remedy);
}

Slide slide_over(int inputs, int taps, int stride, int dilation, int padding) {
    int room = inputs + padding - (taps - 1) * dilation - 1;
    return (Slide){inputs, room < 0 ? 0 : room / stride + 1, taps, stride, dilation, padding / 2};
}
