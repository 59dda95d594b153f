/* Pooling by maximum or sum, and its adjoint. A thread makes one pack of channels. */
#include "cuda/kernels/window.h"

FORMULA int taps_inside(const Slide *slide, int output) {
    int count = 0;
    EACH_TAP (slide, output, tap, input)
        count++;
    return count;
}

FORMULA float scale_at(const Pooling *job, int y, int x) {
    return job->averages
               ? job->scale / (float)(taps_inside(&job->window.y, y) * taps_inside(&job->window.x, x))
               : job->scale;
}

FORMULA void store_choices(Choice *to, const int *taps, int width) {
    Quad quad;
    EACH_VALUE (width / 2)
        quad.words[value] = (uint32_t)taps[2 * value] | (uint32_t)taps[2 * value + 1] << 16;
    if (width == 1)
        *to = (Choice)taps[0];
    else
        *(Quad *)to = quad;
}

/* The first maximum wins, and a NaN is passed on. */
FORMULA Pack window_maximum(const Pooling *job, Pixel pixel, int channel, int64_t at, int width) {
    const Window *window = &job->window;
    Pack order = channel_values(job->order, channel, width, 1), best = pack_of(0), result = pack_of(0);
    int choices[WIDE] = {};
    bool is_first = true;
    EACH_TAP (&window->y, pixel.y, tap_y, y)
        EACH_TAP (&window->x, pixel.x, tap_x, x) {
            Pack cell = load_pack(job->from, input_row(window, pixel.image, y, x) * job->channels + channel,
                                  job->type, width);
            EACH_VALUE (width) {
                float key = cell.values[value] * order.values[value];
                if (is_first || key > best.values[value] || key != key) {
                    best.values[value] = key;
                    result.values[value] = cell.values[value];
                    choices[value] = tap_y * window->x.taps + tap_x;
                }
            }
            is_first = false;
        }
    if (job->choices)
        store_choices(job->choices + at, choices, width);
    return result;
}

FORMULA Pack window_sum(const Pooling *job, Pixel pixel, int channel, int width) {
    const Window *window = &job->window;
    Pack sum = pack_of(0);
    EACH_TAP (&window->y, pixel.y, tap_y, y)
        EACH_TAP (&window->x, pixel.x, tap_x, x) {
            Pack cell = load_pack(job->from, input_row(window, pixel.image, y, x) * job->channels + channel,
                                  job->type, width);
            EACH_VALUE (width)
                sum.values[value] += cell.values[value];
        }
    float scale = scale_at(job, pixel.y, pixel.x);
    EACH_VALUE (width)
        sum.values[value] *= scale;
    return sum;
}

FORMULA Pack spread_sums(const Pooling *job, Pixel pixel, int channel, int width) {
    const Window *window = &job->window;
    Pack sum = pack_of(0);
    EACH_OUTPUT_OVER (&window->y, pixel.y, y, tap_y)
        EACH_OUTPUT_OVER (&window->x, pixel.x, x, tap_x) {
            Pack cell = load_pack(job->from, output_row(window, pixel.image, y, x) * job->channels + channel,
                                  job->type, width);
            float scale = scale_at(job, y, x);
            EACH_VALUE (width)
                sum.values[value] += scale * cell.values[value];
        }
    return sum;
}

FORMULA void resample(const Pooling *job, bool adjoint, int width) {
    const Window *window = &job->window;
    uint32_t packs = (uint32_t)(job->channels / width);
    uint32_t down = adjoint ? window->y.inputs : window->y.outputs,
             across = adjoint ? window->x.inputs : window->x.outputs;
    EACH_INDEX (index, job->batch * down * across * packs) {
        Pixel pixel = pixel_at(index / packs, down, across);
        int channel = (int)(index % packs) * width;
        int64_t at = (int64_t)index * width;
        Pack result;
        if (adjoint)
            result = job->choices ? spread_maxima(window, pixel, job->from, job->choices, job->channels,
                                                  channel, job->type, width)
                                  : spread_sums(job, pixel, channel, width);
        else
            result = job->maximum ? window_maximum(job, pixel, channel, at, width)
                                  : window_sum(job, pixel, channel, width);
        store_pack(job->to, at, job->type, width, result);
    }
}

KERNEL(pool_wide, Pooling, job) {
    resample(job, false, WIDE);
}

KERNEL(pool_singly, Pooling, job) {
    resample(job, false, 1);
}

KERNEL(unpool_wide, Pooling, job) {
    resample(job, true, WIDE);
}

KERNEL(unpool_singly, Pooling, job) {
    resample(job, true, 1);
}

/* A sum over a whole image has few results. Warps share its pixels, and a warp's threads take a channel each.
 */
KERNEL(pool_whole, Pooling, job) {
    __shared__ float sums[BLOCK_WARPS][WARP];
    int pixels = job->window.y.inputs * job->window.x.inputs, strips = (int)divide_up(job->channels, WARP);
    int warp = (int)threadIdx.x / WARP, place = (int)threadIdx.x % WARP;
    EACH_BLOCK_INDEX (index, job->batch * strips) {
        int64_t image = index / strips;
        int channel = (int)(index % strips) * WARP + place;
        float sum = 0;
        for (int pixel = warp; pixel < pixels && channel < job->channels; pixel += BLOCK_WARPS)
            sum += load_value(job->from, (image * pixels + pixel) * job->channels + channel, job->type);
        __syncthreads(); /* the last round's sums have been read */
        sums[warp][place] = sum;
        __syncthreads();
        for (int other = 1; other < BLOCK_WARPS; other++)
            sum += sums[other][place];
        if (warp == 0 && channel < job->channels)
            store_value(job->to, image * job->channels + channel, job->type, sum * scale_at(job, 0, 0));
    }
}

static bool takes_all(const Slide *slide) {
    return slide->outputs == 1 && slide->taps == slide->inputs && slide->dilation == 1 && slide->padding == 0;
}

void cuda_pool(Device *device, const Pooling *job) {
    int64_t count = (int64_t)job->batch * job->window.y.outputs * job->window.x.outputs * job->channels;
    if (!job->maximum && takes_all(&job->window.y) && takes_all(&job->window.x))
        LAUNCH(device, pool_whole,
               blocks_for(device, job->batch * divide_up(job->channels, WARP) * BLOCK_THREADS), job);
    else if (job->channels % WIDE == 0)
        LAUNCH(device, pool_wide, blocks_for(device, count / WIDE), job);
    else
        LAUNCH(device, pool_singly, blocks_for(device, count), job);
}

void cuda_unpool(Device *device, const Pooling *job) {
    int64_t count = (int64_t)job->batch * job->window.y.inputs * job->window.x.inputs * job->channels;
    if (job->channels % WIDE == 0)
        LAUNCH(device, unpool_wide, blocks_for(device, count / WIDE), job);
    else
        LAUNCH(device, unpool_singly, blocks_for(device, count), job);
}
