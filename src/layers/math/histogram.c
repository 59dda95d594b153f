/* Counts the values of a whole tensor, batch included, into bins; or gives their statistics. */
#include "layers/long_lists.h"
#include "layers/math/mapping.h"

#include <float.h>
#include <math.h>

enum { MAX_BINS = 1 << 16 };

typedef struct {
    BinKind type;
    int bins;
    float min, max, rate;
    const char *edges, *from;
    Histogram job;
} HistogramLayer;

static const char *const type_names[] = {"even", "logarithmic", "bins", "statistics", nullptr};

static const Option options[] = {
    CHOICE_OPTION(
        HistogramLayer, type, .choices = type_names,
        .help = "the last count is of NaNs; statistics are the minimum, maximum, sum and sum of squares"),
    INT_OPTION(HistogramLayer, bins, .fallback = 10, .min = 1, .max = MAX_BINS,
               .help = "even: how many lie between min and max; one more is on each side"),
    FLOAT_OPTION(HistogramLayer, min, .min = -FLT_MAX,
                 .help = "where the bins start; for logarithmic, the bound of the bin around zero"),
    FLOAT_OPTION(HistogramLayer, max, .fallback = 1, .min = -FLT_MAX, .help = "where they end"),
    FLOAT_OPTION(HistogramLayer, rate, .fallback = 1.1, .min = 1.0001,
                 .help = "logarithmic: each edge over the one before"),
    TEXT_OPTION(HistogramLayer, edges, .help = "bins: the rising edges, such as -1,0,2.5"),
    TEXT_OPTION(HistogramLayer, from, .help = "in place of edges, a layer that gives them"),
    END_OPTIONS,
};

static bool check_keys(const Layer *layer, const Setup *setup) {
    const HistogramLayer *self = layer->state;
    const char *why = "means nothing to this type of histogram";
    return (self->type == BINS_EVEN || REFUSE_KEYS(layer, setup, why, "bins")) &&
           (self->type == BINS_LOGARITHMIC || REFUSE_KEYS(layer, setup, why, "rate")) &&
           (self->type == BINS_GIVEN || REFUSE_KEYS(layer, setup, why, "edges", "from")) &&
           (self->type < BINS_GIVEN || REFUSE_KEYS(layer, setup, why, "min", "max"));
}

static bool check_edges(const Layer *layer, const Setup *setup, LongList edges) {
    for (const double *edge = edges.items + 1; edge < edges.items + edges.count; edge++)
        if (*edge < edge[-1])
            return FAIL_AT(setup->error, layer_place(layer, "edges"),
                           "edges= falls from %g to %g; put them in rising order", edge[-1], *edge);
    return true;
}

static bool count_given_bins(Layer *layer, const Setup *setup, double *length) {
    int edges = 0;
    bool taken = layer_take_list(layer, setup, "edges", check_edges, &edges);
    *length = edges + 2.0;
    return taken;
}

static bool count_bins(Layer *layer, const Setup *setup, double *length) {
    const HistogramLayer *self = layer->state;
    if (self->type == BINS_GIVEN)
        return count_given_bins(layer, setup, length);
    if (self->min >= self->max || (self->type == BINS_LOGARITHMIC && self->min < FLT_MIN))
        return FAIL_AT(setup->error, layer_place(layer, "min"), "min=%g must be below max=%g%s", self->min,
                       self->max, self->type == BINS_LOGARITHMIC ? ", and above 0" : "");
    if (self->type == BINS_EVEN)
        *length = self->bins + 3;
    else /* the margin keeps a range of exactly so many steps from getting one more by rounding */
        *length = 2 * ceil(log((double)self->max / self->min) / log((double)self->rate) * (1 - 1e-6)) + 2;
    return true;
}

static bool setup(Layer *layer, const Setup *setup) {
    HistogramLayer *self = layer->state;
    double length = 4;
    if (!check_keys(layer, setup) || (self->type != BINS_STATISTICS && !count_bins(layer, setup, &length)))
        return false;
    if (length > MAX_BINS + 3)
        return FAIL_AT(setup->error, layer->section->place,
                       "this [histogram] would have %.0f bins, and the limit is %d; make them wider", length,
                       MAX_BINS);
    self->job = (Histogram){self->type, (int)length, self->min,
                            self->max,  self->rate,  .count = shape_count(layer->shape)};
    layer->shape = (Shape){2, {1, (int)length}, false};
    layer->workspace_bytes = setup->device->backend->histogram_bytes(setup->device, &self->job);
    return true;
}

static void fill_table(const Layer *layer, void *table) {
    fill_with_list(layer, "edges", table);
}

static void forward(const Layer *layer, const Call *call) {
    Histogram job = ((const HistogramLayer *)layer->state)->job;
    job.edges = list_values(layer, call);
    job.values = call->inputs[0].data;
    job.counts = call->output.data;
    job.workspace = call->workspace;
    call->backend->histogram(call->device, &job);
}

const LayerType histogram_layer = {
    .name = "histogram",
    .summary = "counts the values of the whole batch into bins, or gives their statistics",
    .options = options,
    .state_size = sizeof(HistogramLayer),
    .no_gradient = true,
    .setup = setup,
    .fill_table = fill_table,
    .forward = forward,
};
