#include "train/optimizer.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "compute/backend.h"
#include "train/orthogonalize.h"

#include <math.h>
#include <stdlib.h>

/* Small enough to share out evenly, and the same for any number of threads, so that sums are too. */
enum { CPU_PIECE_FLOATS = 8192 };
/* An accelerator wants many pieces at a time, even of a small net. */
enum { SMALLEST_PIECE_FLOATS = 1024, ACCELERATOR_PIECES = 4096 };

/* A parameter that learns. */
typedef struct {
    const Parameter *parameter;
    UpdateRule rule;
    Range pieces;
} Learner;

struct Optimizer {
    TrainSettings settings;
    const Parameters *parameters;
    Device *device;
    Learner *learners;
    int learner_count;
    UpdatePiece *pieces; /* of the pass that every optimizer makes, and then of LAMB's or Muon's second one */
    int piece_count, descent_count;
    Mirror state, piece_table, runs, constants, squares;
    Pages scratch; /* a factor for each learner and one for clipping, and then Muon's matrices */
};

static Matrix as_matrix(const Parameter *weight, float *flat) {
    return (Matrix){flat ? flat + weight->offset : nullptr, weight->taps * weight->inputs, weight->outputs};
}

/* Muon is for hidden weights: not the last, nor those that read an image's channels or are depthwise. */
static bool is_hidden_weight(const Parameters *parameters, int index) {
    const Parameter *parameter = &parameters->list[index];
    if (parameter->role != PARAMETER_WEIGHT || parameter->inputs <= 3)
        return false;
    for (int later = index + 1; later < parameters->count; later++)
        if (parameters->list[later].role == PARAMETER_WEIGHT)
            return true;
    return false;
}

static UpdateRule choose_rule(const TrainSettings *settings, const Parameters *parameters, int index) {
    switch (settings->optimizer) {
    case OPTIMIZER_SGD: return UPDATE_SGD;
    case OPTIMIZER_RMSPROP: return UPDATE_RMSPROP;
    case OPTIMIZER_LAMB: return UPDATE_LAMB_DIRECTION;
    case OPTIMIZER_MUON: return is_hidden_weight(parameters, index) ? UPDATE_MUON_DIRECTION : UPDATE_ADAM;
    default: return settings->amsgrad ? UPDATE_AMSGRAD : UPDATE_ADAM;
    }
}

static int64_t piece_floats(const Optimizer *optimizer) {
    if (!optimizer->device->accelerator)
        return CPU_PIECE_FLOATS;
    return round_up(divide_up(optimizer->parameters->floats, ACCELERATOR_PIECES), SMALLEST_PIECE_FLOATS);
}

static void add_learner(Optimizer *optimizer, int index) {
    const TrainSettings *settings = &optimizer->settings;
    const Parameter *parameter = &optimizer->parameters->list[index];
    int64_t size = piece_floats(optimizer), floats = round_up(parameter->count, PARAMETER_ALIGNMENT);
    Learner learner = {parameter, choose_rule(settings, optimizer->parameters, index),
                       (Range){optimizer->piece_count, divide_up(floats, size)}};
    float decay = parameter->role == PARAMETER_WEIGHT ? settings->decay : 0;
    bool decoupled = settings->optimizer == OPTIMIZER_ADAMW || settings->optimizer == OPTIMIZER_MUON;
    int64_t scatter =
        (int64_t)optimizer->piece_count * 5063 % size; /* spreads parameters of a single piece */
    for (int64_t done = 0; done < floats; done += size)
        APPEND(optimizer->pieces, optimizer->piece_count,
               (UpdatePiece){.offset = parameter->offset + done,
                             .count = MIN(size, floats - done),
                             .place = (float)(done + scatter) / (float)round_up(floats, size),
                             .rule = learner.rule,
                             .rate = parameter->rate,
                             .shrinkage = decoupled ? parameter->rate * decay : 0,
                             .penalty = decoupled ? 0 : decay,
                             .learner = optimizer->learner_count});
    APPEND(optimizer->learners, optimizer->learner_count, learner);
}

static void add_descents(Optimizer *optimizer) {
    int count = optimizer->piece_count;
    for (int index = 0; index < optimizer->piece_count; index++) {
        UpdatePiece piece = optimizer->pieces[index];
        if (!update_leaves_direction(piece.rule))
            continue;
        /* This makes Muon's step about as large as AdamW's, so that one learning rate serves both. */
        Matrix matrix = as_matrix(optimizer->learners[piece.learner].parameter, nullptr);
        if (piece.rule == UPDATE_MUON_DIRECTION)
            piece.rate *= 0.2F * sqrtf((float)MAX(matrix.rows, matrix.columns));
        piece.rule = UPDATE_DESCEND;
        APPEND(optimizer->pieces, count, piece);
    }
    optimizer->descent_count = count - optimizer->piece_count;
}

static int64_t buffer_floats(const Optimizer *optimizer) {
    return round_up(optimizer->parameters->floats, PARAMETER_ALIGNMENT);
}

static int64_t factor_floats(const Optimizer *optimizer) {
    return round_up(optimizer->learner_count + 1, 64);
}

static int state_buffers(const TrainSettings *settings) {
    return 1 + (settings->optimizer != OPTIMIZER_SGD) + settings->amsgrad + (settings->ema_alpha > 0);
}

static OptimizerState state_in(const Optimizer *optimizer, float *memory) {
    const TrainSettings *settings = &optimizer->settings;
    int64_t floats = buffer_floats(optimizer);
    return (OptimizerState){
        .first_moment = memory,
        .second_moment = settings->optimizer != OPTIMIZER_SGD ? memory + floats : nullptr,
        .max_second_moment = settings->amsgrad ? memory + 2 * floats : nullptr,
        .average = settings->ema_alpha > 0 ? memory + (state_buffers(settings) - 1) * floats : nullptr,
    };
}

static bool reserve_memory(Optimizer *optimizer, Error *error) {
    static const char PURPOSE[] = "the optimizer";
    int64_t matrices = 0;
    for (int i = 0; i < optimizer->learner_count; i++)
        if (optimizer->learners[i].rule == UPDATE_MUON_DIRECTION)
            matrices =
                MAX(matrices, orthogonalize_scratch(as_matrix(optimizer->learners[i].parameter, nullptr)));
    size_t scratch = (size_t)(factor_floats(optimizer) + matrices) * sizeof(float);
    size_t state = (size_t)(state_buffers(&optimizer->settings) * buffer_floats(optimizer)) * sizeof(float);
    size_t pieces = (size_t)optimizer->piece_count + (size_t)optimizer->descent_count;
    size_t runs = (size_t)optimizer->learner_count + 1;
    Device *device = optimizer->device;
    return mirror_reserve(device, &optimizer->state, MEMORY_HOST, state, PURPOSE, error) &&
           mirror_reserve(device, &optimizer->piece_table, MEMORY_HOST, pieces * sizeof(UpdatePiece), PURPOSE,
                          error) &&
           mirror_reserve(device, &optimizer->runs, MEMORY_HOST, runs * sizeof(Range), PURPOSE, error) &&
           mirror_reserve(device, &optimizer->constants, MEMORY_PINNED, sizeof(UpdateConstants), PURPOSE,
                          error) &&
           mirror_reserve(device, &optimizer->squares, MEMORY_PINNED, pieces * sizeof(PieceSquares), PURPOSE,
                          error) &&
           device_reserve(device, MEMORY_DEVICE, &optimizer->scratch, scratch, PURPOSE, error);
}

/* A run of pieces for each learner, and then one of them all. */
static bool send_tables(Optimizer *optimizer, Error *error) {
    UpdatePiece *pieces = optimizer->piece_table.host.data;
    for (int index = 0; index < optimizer->piece_count + optimizer->descent_count; index++)
        pieces[index] = optimizer->pieces[index];
    Range *runs = optimizer->runs.host.data;
    for (int index = 0; index < optimizer->learner_count; index++)
        runs[index] = optimizer->learners[index].pieces;
    runs[optimizer->learner_count] = (Range){0, optimizer->piece_count};
    device_send(optimizer->device, mirror_whole(&optimizer->piece_table));
    device_send(optimizer->device, mirror_whole(&optimizer->runs));
    return device_wait(optimizer->device, error);
}

Optimizer *optimizer_create(const TrainSettings *settings, const Parameters *parameters, Device *device,
                            Error *error) {
    Optimizer *optimizer = allocate(1, sizeof *optimizer);
    *optimizer = (Optimizer){.settings = *settings, .parameters = parameters, .device = device};
    for (int index = 0; index < parameters->count; index++)
        if (parameters->list[index].rate != 0)
            add_learner(optimizer, index);
    add_descents(optimizer);
    if (reserve_memory(optimizer, error) && send_tables(optimizer, error))
        return optimizer;
    optimizer_destroy(optimizer);
    return nullptr;
}

void optimizer_destroy(Optimizer *optimizer) {
    if (!optimizer)
        return;
    Mirror *mirrors[] = {&optimizer->state, &optimizer->piece_table, &optimizer->runs, &optimizer->constants,
                         &optimizer->squares};
    for (int index = 0; index < COUNT_OF(mirrors); index++)
        mirror_release(optimizer->device, mirrors[index]);
    device_release(optimizer->device, MEMORY_DEVICE, &optimizer->scratch);
    free(optimizer->pieces);
    free(optimizer->learners);
    free(optimizer);
}

Shipment optimizer_shipment(const Optimizer *optimizer) {
    return mirror_whole(&optimizer->state);
}

OptimizerState optimizer_state(const Optimizer *optimizer) {
    return state_in(optimizer, optimizer->state.host.data);
}

/* An average that starts at zero and keeps `kept` of itself at each step is too small by this factor. */
static float bias_correction(double kept, int64_t step) {
    return (float)(1 / (1 - pow(kept, (double)step)));
}

void optimizer_set_step(Optimizer *optimizer, int64_t step, double rate) {
    const TrainSettings *settings = &optimizer->settings;
    bool sgd = settings->optimizer == OPTIMIZER_SGD;
    bool nesterov = (sgd && settings->nesterov) || settings->optimizer == OPTIMIZER_MUON;
    /* PyTorch starts the momentum at the first gradient, and without momentum it ignores dampening. */
    bool dampens = sgd && step > 1 && settings->momentum != 0;
    *(UpdateConstants *)optimizer->constants.host.data = (UpdateConstants){
        .rate = (float)rate,
        .gradient_limit = settings->clip_value > 0 ? settings->clip_value : INFINITY,
        .momentum = settings->momentum,
        .undampened = dampens ? 1 - settings->dampening : 1,
        .gradient_share = nesterov ? 1 : 0,
        .velocity_share = nesterov ? settings->momentum : 1,
        .first_share = 1 - settings->B1,
        .second_share = 1 - settings->B2,
        .eps = settings->eps,
        .first_correction = bias_correction(settings->B1, step),
        .second_correction = bias_correction(settings->B2, step),
        .average_share = (1 - settings->ema_alpha) * bias_correction(settings->ema_alpha, step),
    };
    device_send(optimizer->device, mirror_whole(&optimizer->constants));
}

static UpdateJob job_for(const Optimizer *optimizer, int first_piece, int count) {
    OptimizerState state = state_in(optimizer, optimizer->state.device.data);
    return (UpdateJob){.values = optimizer->parameters->device_values,
                       .gradients = optimizer->parameters->device_gradients,
                       .first_moment = state.first_moment,
                       .second_moment = state.second_moment,
                       .max_second_moment = state.max_second_moment,
                       .average = state.average,
                       .constants = optimizer->constants.device.data,
                       .pieces = (const UpdatePiece *)optimizer->piece_table.device.data + first_piece,
                       .squares = (PieceSquares *)optimizer->squares.device.data + first_piece,
                       .piece_count = count};
}

/* From the squares that the last pass left. */
static const float *make_factors(const Optimizer *optimizer, GaugeRule rule, int first_run, int count) {
    Gauge job = {rule,
                 optimizer->settings.clip_norm,
                 optimizer->squares.device.data,
                 (const Range *)optimizer->runs.device.data + first_run,
                 count,
                 (float *)optimizer->scratch.data + first_run};
    optimizer->device->backend->gauge(optimizer->device, &job);
    return job.factors;
}

static const float *clipping_factor(const Optimizer *optimizer) {
    UpdateJob job = job_for(optimizer, 0, optimizer->piece_count);
    job.only_measures = true;
    optimizer->device->backend->update(optimizer->device, &job);
    return make_factors(optimizer, GAUGE_CLIPPING, optimizer->learner_count, 1);
}

static void orthogonalize_directions(const Optimizer *optimizer) {
    const float *inverse_norms = make_factors(optimizer, GAUGE_UNIT, 0, optimizer->learner_count);
    for (int index = 0; index < optimizer->learner_count; index++)
        if (optimizer->learners[index].rule == UPDATE_MUON_DIRECTION)
            orthogonalize(
                optimizer->device,
                as_matrix(optimizer->learners[index].parameter, optimizer->parameters->device_gradients),
                inverse_norms + index, optimizer->settings.muon_steps,
                (float *)optimizer->scratch.data + factor_floats(optimizer));
}

/* Finishes the directions that the first pass left in the gradients, and follows them. */
static void descend(const Optimizer *optimizer) {
    UpdateJob job = job_for(optimizer, optimizer->piece_count, optimizer->descent_count);
    if (optimizer->settings.optimizer == OPTIMIZER_LAMB)
        job.trusts = make_factors(optimizer, GAUGE_TRUST, 0, optimizer->learner_count);
    else
        orthogonalize_directions(optimizer);
    optimizer->device->backend->update(optimizer->device, &job);
}

void optimizer_queue_update(Optimizer *optimizer) {
    if (optimizer->piece_count == 0)
        return;

    UpdateJob job = job_for(optimizer, 0, optimizer->piece_count);
    if (optimizer->settings.clip_norm > 0)
        job.gradient_scale = clipping_factor(optimizer);
    optimizer->device->backend->update(optimizer->device, &job);
    if (optimizer->descent_count > 0)
        descend(optimizer);
    device_fetch(optimizer->device, mirror_whole(&optimizer->squares));
}

bool optimizer_is_finite(const Optimizer *optimizer) {
    const PieceSquares *squares = optimizer->squares.host.data;
    bool finite = true;
    for (int index = 0; index < optimizer->piece_count + optimizer->descent_count; index++)
        finite &= isfinite(squares[index].weights) != 0;
    return finite;
}
