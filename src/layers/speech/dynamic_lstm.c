/* [dynamic_lstm]: Kaldi's projected LSTM, with peepholes, delays, and only some of its outputs fed back. */
#include "base/numbers.h"
#include "layers/sequence/recurrent.h"

typedef struct {
    Recurrent recurrent;
    int output, prev_cell_dim, prev_out_offset, prev_out_dim, prev_out_delay, prev_cell_delay;
    float scale;
    bool bias;
} DynamicLstm;

static const Option options[] = {
    INT_OPTION(DynamicLstm, output, .required = true, .min = 1, .max = MAX_CHANNELS,
               .help = "features after the projection"),
    INT_OPTION(DynamicLstm, prev_cell_dim, .required = true, .min = 1, .max = MAX_CHANNELS,
               .help = "units of memory"),
    INT_OPTION(DynamicLstm, prev_out_offset, .max = MAX_CHANNELS,
               .help = "the first output that is fed back"),
    INT_OPTION(DynamicLstm, prev_out_dim, .fallback_help = "all from there on", .min = 1, .max = MAX_CHANNELS,
               .help = "how many outputs are fed back"),
    INT_OPTION(DynamicLstm, prev_out_delay, .fallback = -1, .min = -MAX_SIDE, .max = -1,
               .help = "the step that they come from, counting back"),
    INT_OPTION(DynamicLstm, prev_cell_delay, .fallback = -1, .min = -MAX_SIDE, .max = -1,
               .help = "the same for the memory"),
    FLOAT_OPTION(DynamicLstm, scale, .fallback = 1, .help = "multiplies both on their way"),
    FLAG_OPTION(DynamicLstm, bias, .fallback = 1, .help = "whether the gates and the projection have biases"),
    END_OPTIONS,
};

static void add_weights(Layer *layer, const Setup *setup) {
    DynamicLstm *self = layer->state;
    Recurrent *recurrent = &self->recurrent;
    int inputs = shape_channels(layer->inputs[0]->shape), gates = cell_gates(recurrent->shape.cell);
    /* One matrix takes the input and then the state. It is stored with a row for each of those. */
    recurrent_add_weights(layer, setup, INPUT_WEIGHTS, "weight", gates,
                          (int)MIN((int64_t)inputs + recurrent->shape.fed, INT32_MAX));
    recurrent->weights[STATE_WEIGHTS] = recurrent->weights[INPUT_WEIGHTS];
    recurrent->weights[STATE_WEIGHTS].offset = (int64_t)inputs * gates;
    recurrent_add_weights(layer, setup, PEEPHOLES, "peepholes", 3, self->prev_cell_dim);
    recurrent_add_weights(layer, setup, PROJECTION, "proj.weight", self->output, self->prev_cell_dim);
    if (self->bias) {
        recurrent_add_weights(layer, setup, INPUT_BIAS, "bias", gates, 0);
        recurrent_add_weights(layer, setup, PROJECTION_BIAS, "proj.bias", self->output, 0);
    }
}

static bool setup(Layer *layer, const Setup *setup) {
    DynamicLstm *self = layer->state;
    RecurrenceShape *shape = &self->recurrent.shape;
    if (!recurrent_start(layer, setup, (Cell){CELL_LSTM, self->prev_cell_dim, self->scale}))
        return false;
    shape->projects = true;
    shape->outputs = self->output;
    shape->first_fed = self->prev_out_offset;
    shape->fed = self->prev_out_dim ? self->prev_out_dim : MAX(self->output - self->prev_out_offset, 1);
    if (shape->first_fed + shape->fed > self->output)
        return FAIL_AT(setup->error,
                       layer_place(layer, self->prev_out_dim ? "prev_out_dim" : "prev_out_offset"),
                       "outputs %d to %d would be fed back, but there are only %d; lower prev_out_offset= or "
                       "prev_out_dim=",
                       shape->first_fed, shape->first_fed + shape->fed - 1, self->output);
    /* Any longer delay reads only zeros too. */
    shape->delay = MIN(-self->prev_out_delay, shape->steps);
    shape->memory_delay = MIN(-self->prev_cell_delay, shape->steps);
    add_weights(layer, setup);
    return recurrent_finish(layer, setup);
}

const LayerType dynamic_lstm_layer = {
    .name = "dynamic_lstm",
    .summary = "Kaldi's LSTM on time x features, with peepholes, a projection and delays",
    .options = options,
    .state_size = sizeof(DynamicLstm),
    .setup = setup,
    .prepare = recurrent_prepare,
    .forward = recurrent_forward,
    .backward = recurrent_backward,
};
