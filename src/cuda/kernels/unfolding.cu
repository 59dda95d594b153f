/* An image with few channels to and from a matrix of its windows. */
#include "cuda/kernels/window.h"

KERNEL(unfold_windows, Unfolding, job) {
    const Window *window = &job->window;
    uint32_t packs = (uint32_t)job->width / WIDE, line = (uint32_t)(window->x.taps * job->channels);
    EACH_INDEX (index, output_row(window, job->batch, 0, 0) * packs) {
        Pixel pixel = pixel_at(index / packs, window->y.outputs, window->x.outputs);
        uint32_t first = index % packs * WIDE;
        int tap_y = (int)(first / line), tap_x = (int)(first % line / job->channels),
            channel = (int)(first % line % job->channels);
        Pack pack;
        EACH_VALUE (WIDE) {
            int y = input_under(&window->y, pixel.y, tap_y), x = input_under(&window->x, pixel.x, tap_x);
            bool exists = tap_y < window->y.taps && is_inside(&window->y, y) && is_inside(&window->x, x);
            int at =
                ((pixel.image * window->y.inputs + (exists ? y : 0)) * window->x.inputs + (exists ? x : 0)) *
                    job->channels +
                channel;
            pack.values[value] = exists ? load_value(job->tensor, at, job->type) : 0;
            channel = channel + 1 == job->channels ? 0 : channel + 1;
            tap_x += channel == 0;
            tap_y += tap_x == window->x.taps;
            tap_x = tap_x == window->x.taps ? 0 : tap_x;
        }
        store_pack(job->matrix, (int64_t)index * WIDE, job->type, WIDE, pack);
    }
}

KERNEL(fold_windows, Unfolding, job) {
    const Window *window = &job->window;
    EACH_INDEX (index, input_row(window, job->batch, 0, 0) * job->channels) {
        Pixel pixel = pixel_at(index / job->channels, window->y.inputs, window->x.inputs);
        float sum = 0;
        EACH_OUTPUT_OVER (&window->y, pixel.y, y, tap_y)
            EACH_OUTPUT_OVER (&window->x, pixel.x, x, tap_x) {
                int column = (tap_y * window->x.taps + tap_x) * job->channels + (int)(index % job->channels);
                sum += load_value(job->matrix, output_row(window, pixel.image, y, x) * job->width + column,
                                  job->type);
            }
        store_value(job->tensor, index, job->type, sum);
    }
}

void unfold(Device *device, const Unfolding *job) {
    int64_t rows = (int64_t)job->batch * job->window.y.outputs * job->window.x.outputs;
    LAUNCH(device, unfold_windows, blocks_for(device, rows * job->width / WIDE), job);
}

void fold(Device *device, const Unfolding *job) {
    int64_t rows = (int64_t)job->batch * job->window.y.inputs * job->window.x.inputs;
    LAUNCH(device, fold_windows, blocks_for(device, rows * job->channels), job);
}
