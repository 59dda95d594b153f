/* Writing through a Sink. */
#include "cpu/kernels/region.h"

#include "compute/formulas.h"

typedef enum {
    WRITE_MEASURED,  /* values as they are, with their sums */
    WRITE_ACTIVATED, /* scaled, shifted, added to and activated */
    WRITE_GATED,     /* a gradient: added to, gated and summed */
} Writing;

/* What one vector of channels keeps in registers. */
typedef struct {
    lane scale, shift, center, first_sum, second_sum;
} Channels;

ALWAYS_INLINE Channels channels_at(const Sink *sink, int64_t channel, int64_t width, Writing writing) {
    return (Channels){
        .scale = channel_values(writing == WRITE_GATED ? sink->gate.scale : sink->scale, channel, width, 1),
        .shift = channel_values(writing == WRITE_GATED ? sink->gate.shift : sink->shift, channel, width, 0),
        .center = channel_values(sink->sums.center, channel, width, 0),
    };
}

/* What to store for a value, which is also added to the sums. */
ALWAYS_INLINE lane finished(const Sink *sink, Channels *own, lane value, ptrdiff_t at, int64_t width,
                            Writing writing, Activation activation) {
    if (writing == WRITE_MEASURED) {
        own->first_sum += value - own->center;
        own->second_sum += (value - own->center) * (value - own->center);
        return value;
    }
    if (writing == WRITE_ACTIVATED)
        value = value * own->scale + own->shift;
    if (sink->addend)
        value += lane_load_first(sink->addend + at, width);
    if (writing == WRITE_ACTIVATED)
        return activation_value(activation, value);
    if (activation != ACTIVATION_LINEAR)
        value *= activation_slope(activation,
                                  lane_load_first(sink->gate.data + at, width) * own->scale + own->shift);
    own->first_sum += value;
    if (sink->sums.partner)
        own->second_sum += value * (lane_load_first(sink->sums.partner + at, width) - own->center);
    return value;
}

ALWAYS_INLINE void add_sums(double *slot, int64_t row, const Channels *own, Strip strip) {
    EACH_VECTOR (strip) {
        *(double_lane *)(slot + vector * LANES) +=
            __builtin_convertvector(own[vector].first_sum, double_lane);
        *(double_lane *)(slot + row + vector * LANES) +=
            __builtin_convertvector(own[vector].second_sum, double_lane);
    }
}

ALWAYS_INLINE void write_strip(const Sink *original, Patch patch, int64_t first_channel, Strip strip,
                               double *slot, Writing writing, Activation activation) {
    const Sink sink = *original; /* or every store could be changing it */
    int64_t channel = first_channel + strip.skip;
    Channels own[LINE_VECTORS];
    EACH_VECTOR (strip) {
        own[vector] = channels_at(&sink, channel + vector * LANES, strip.width, writing);
    }
    bool in_place = patch.buffer == sink.data + patch.offset;
    bool stores = !in_place || writing == WRITE_ACTIVATED || activation != ACTIVATION_LINEAR ||
                  (writing == WRITE_GATED && sink.addend);
    bool past_cache = strip.vectors * strip.width == LINE_FLOATS && channel % LINE_FLOATS == 0 && !in_place &&
                      sink_goes_past_cache(&sink);
    ptrdiff_t ahead = patch_ahead(patch);
    for (int line = 0; line < patch.lines; line++) {
        const float *from = patch.buffer + strip.skip + line * patch.buffer_line_step;
        ptrdiff_t at = patch.offset + strip.skip + line * patch.line_step;
        for (int pixel = 0; pixel < patch.count; pixel++, at += patch.step, from += patch.buffer_step) {
            if (stores && !past_cache)
                fetch_to_write(sink.data + at + ahead);
            if (writing == WRITE_GATED && sink.sums.partner)
                fetch_to_l2(sink.sums.partner + at + ahead);
            EACH_VECTOR (strip) {
                lane value =
                    finished(&sink, &own[vector], lane_load_first(from + vector * LANES, strip.width),
                             at + vector * LANES, strip.width, writing, activation);
                if (past_cache)
                    lane_store_past_cache(sink.data + at + vector * LANES, value);
                else if (stores)
                    lane_store_first(sink.data + at + vector * LANES, value, strip.width);
            }
        }
    }
    if (writing != WRITE_ACTIVATED && slot)
        add_sums(slot + channel, sums_row(sink.channels), own, strip);
}

ALWAYS_INLINE void write_patch(const Sink *sink, Patch patch, Range channels, double *slot, Writing writing,
                               Activation activation) {
    int lines = piece_lines(patch, channels);
    for (int line = 0; line < patch.lines; line += lines)
        for (int pixel = 0; pixel < patch.count; pixel += STRIP_PIXELS) {
            Patch piece = patch_piece(patch, line, lines, pixel);
            int64_t skip = 0;
            for (; skip + LINE_FLOATS <= channels.count; skip += LINE_FLOATS)
                write_strip(sink, piece, channels.first, (Strip){skip, LANES, LINE_VECTORS}, slot, writing,
                            activation);
            for (; LINE_VECTORS > 1 && skip + LANES <= channels.count; skip += LANES)
                write_strip(sink, piece, channels.first, (Strip){skip, LANES, 1}, slot, writing, activation);
            if (skip < channels.count)
                write_strip(sink, piece, channels.first, (Strip){skip, channels.count % LANES, 1}, slot,
                            writing, activation);
        }
}

/* The usual activations get loops of their own. */
ALWAYS_INLINE void write_with(const Sink *sink, Patch patch, Range channels, double *slot, Writing writing,
                              Activation activation) {
    switch (activation) {
    case ACTIVATION_LINEAR: write_patch(sink, patch, channels, slot, writing, ACTIVATION_LINEAR); break;
    case ACTIVATION_RELU: write_patch(sink, patch, channels, slot, writing, ACTIVATION_RELU); break;
    case ACTIVATION_RELU6: write_patch(sink, patch, channels, slot, writing, ACTIVATION_RELU6); break;
    case ACTIVATION_LEAKY: write_patch(sink, patch, channels, slot, writing, ACTIVATION_LEAKY); break;
    default: write_patch(sink, patch, channels, slot, writing, activation);
    }
}

void region_write(const Sink *sink, const Region *region, int slot) {
    Patch patch = region_patch(region, sink->channels, span_inside(region->y), span_inside(region->x));
    if (patch.lines == 0 || patch.count == 0 ||
        (patch.buffer == sink->data + patch.offset && sink_is_plain(sink)))
        return;
    double *sums = sink->sums.slots ? sink->sums.slots + 2 * sums_row(sink->channels) * slot : nullptr;
    if (sink_keeps_values(sink) && !sink->sums.partner)
        write_patch(sink, patch, region->channels, sums, WRITE_MEASURED, ACTIVATION_LINEAR);
    else if (sums || sink->gate.activation != ACTIVATION_LINEAR)
        write_with(sink, patch, region->channels, sums, WRITE_GATED, sink->gate.activation);
    else
        write_with(sink, patch, region->channels, nullptr, WRITE_ACTIVATED, sink->activation);
}
