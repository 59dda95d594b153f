/* Writing through a Sink. */
#include "cpu/kernels/region.h"

#include "compute/formulas.h"

typedef enum {
    WRITE_MEASURED,  /* values as they are, with their sums */
    WRITE_ACTIVATED, /* scaled, shifted, added to and activated */
    WRITE_GATED,     /* a gradient: added to, gated and summed */
} Writing;

ALWAYS_INLINE void add_to_slot(double *slot, lane sum) {
    *(double_lane *)slot += __builtin_convertvector(sum, double_lane);
}

ALWAYS_INLINE void write_strip(const Sink *original, Patch patch, int64_t first_channel, int64_t skip,
                               int64_t width, double *slot, Writing writing, Activation activation) {
    const Sink sink = *original; /* or every store could be changing it */
    int64_t channel = first_channel + skip;
    lane scale = channel_values(writing == WRITE_GATED ? sink.gate.scale : sink.scale, channel, width, 1);
    lane shift = channel_values(writing == WRITE_GATED ? sink.gate.shift : sink.shift, channel, width, 0);
    lane center = channel_values(sink.sums.center, channel, width, 0);
    bool in_place = patch.buffer == sink.data + patch.offset;
    ptrdiff_t ahead = AHEAD(patch);
    bool nt = width == LANES && !in_place && first_channel % LINE_FLOATS == 0 && sink_goes_past_cache(&sink);
    lane first_sum = {0};
    lane second_sum = {0};
    for (int line = 0; line < patch.lines; line++) {
        const float *from = patch.buffer + skip + line * patch.buffer_line_step;
        ptrdiff_t at = patch.offset + skip + line * patch.line_step;
        for (int pixel = 0; pixel < patch.count; pixel++, at += patch.step) {
            if (!nt)
                __builtin_prefetch(sink.data + at + ahead, 0, HINT);
            if (writing == WRITE_GATED && sink.sums.partner)
                __builtin_prefetch(sink.sums.partner + at + ahead, 0, HINT);
            lane value = lane_load_first(from + pixel * patch.buffer_step, width);
            if (writing == WRITE_ACTIVATED)
                value = value * scale + shift;
            if (writing != WRITE_MEASURED && sink.addend)
                value += lane_load_first(sink.addend + at, width);
            if (writing == WRITE_ACTIVATED)
                value = activation_value(activation, value);
            if (writing == WRITE_GATED && activation != ACTIVATION_LINEAR)
                value *=
                    activation_slope(activation, lane_load_first(sink.gate.data + at, width) * scale + shift);
            if (nt)
                lane_store_past_cache(sink.data + at, value);
            else if (writing != WRITE_MEASURED || !in_place)
                lane_store_first(sink.data + at, value, width);
            if (writing == WRITE_MEASURED) {
                first_sum += value - center;
                second_sum += (value - center) * (value - center);
            } else if (writing == WRITE_GATED) {
                first_sum += value;
                if (sink.sums.partner)
                    second_sum += value * (lane_load_first(sink.sums.partner + at, width) - center);
            }
        }
    }
    if (writing != WRITE_ACTIVATED && slot) {
        add_to_slot(slot + channel, first_sum);
        add_to_slot(slot + sums_row(sink.channels) + channel, second_sum);
    }
}

ALWAYS_INLINE void write_patch(const Sink *sink, Patch patch, Range channels, double *slot, Writing writing,
                               Activation activation) {
    int lines = channels.count <= LINE_FLOATS ? patch.lines : MAX(1, STRIP_PIXELS / patch.count);
    for (int line = 0; line < patch.lines; line += lines)
        for (int pixel = 0; pixel < patch.count; pixel += STRIP_PIXELS) {
            Patch piece = patch_piece(patch, line, lines, pixel);
            int64_t skip = 0;
            for (; skip + LANES <= channels.count; skip += LANES)
                write_strip(sink, piece, channels.first, skip, LANES, slot, writing, activation);
            if (skip < channels.count)
                write_strip(sink, piece, channels.first, skip, channels.count % LANES, slot, writing,
                            activation);
        }
}

/* The usual activations get loops of their own. */
ALWAYS_INLINE void write_with(const Sink *sink, Patch patch, Range channels, double *slot, Writing writing,
                              Activation activation) {
    switch (activation) {
    case ACTIVATION_LINEAR: write_patch(sink, patch, channels, slot, writing, ACTIVATION_LINEAR); break;
    case ACTIVATION_RELU: write_patch(sink, patch, channels, slot, writing, ACTIVATION_RELU); break;
    case ACTIVATION_LEAKY: write_patch(sink, patch, channels, slot, writing, ACTIVATION_LEAKY); break;
    default: write_patch(sink, patch, channels, slot, writing, activation);
    }
}

void region_write(const Sink *sink, const Region *region, int slot) {
    Patch patch = region_patch(region, sink->channels, span_inside(region->y), span_inside(region->x));
    if (patch.lines == 0 || patch.count == 0 ||
        (patch.buffer == sink->data + patch.offset && sink_is_plain(sink)))
        return;
    double *sums = sink->sums.slots ? sink->sums.slots + 2 * sums_row(sink->channels) * slot : NULL;
    if (sink_keeps_values(sink) && !sink->sums.partner)
        write_patch(sink, patch, region->channels, sums, WRITE_MEASURED, ACTIVATION_LINEAR);
    else if (sums || sink->gate.activation != ACTIVATION_LINEAR)
        write_with(sink, patch, region->channels, sums, WRITE_GATED, sink->gate.activation);
    else
        write_with(sink, patch, region->channels, NULL, WRITE_ACTIVATED, sink->activation);
}
