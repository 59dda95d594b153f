#include "train/optimizer.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "compute/backend.h"
#include "train/orthogonalize.h"

#include <math.h>
#include <stdlib.h>

/* Small enough to share out evenly, and the same for any number of threads, so that sums are too. */
enum { PIECE_FLOATS = 8192 };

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
    UpdatePiece *pieces; /* of the pass that every optimizer makes */
    UpdatePiece
        *spare; /* as many, for the pass before it that clip_norm needs, and LAMB's and Muon's after it */
    int piece_count;
    Pages memory;
    OptimizerState state;
    float *scratch;
};

static Matrix as_matrix(const Parameter *weight, float *flat) {
    return (Matrix){flat ? flat + weight->offset : NULL, weight->taps * weight->inputs, weight->outputs};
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

static void add_learner(Optimizer *optimizer, int index) {
    const Parameter *parameter = &optimizer->parameters->list[index];
    Learner learner = {parameter, choose_rule(&optimizer->settings, optimizer->parameters, index),
                       (Range){optimizer->piece_count, divide_up(parameter->count, PIECE_FLOATS)}};
    int64_t floats = round_up(parameter->count, PARAMETER_ALIGNMENT);
    int64_t scatter = optimizer->piece_count * 5063 % PIECE_FLOATS; /* spreads parameters of a single piece */
    for (int64_t done = 0; done < floats; done += PIECE_FLOATS)
        APPEND(optimizer->pieces, optimizer->piece_count,
               (UpdatePiece){.offset = parameter->offset + done,
                             .count = MIN(PIECE_FLOATS, floats - done),
                             .place = (float)(done + scatter) / (float)round_up(floats, PIECE_FLOATS),
                             .rule = learner.rule});
    APPEND(optimizer->learners, optimizer->learner_count, learner);
}

static bool allocate_state(Optimizer *optimizer, Error *error) {
    int64_t scratch = 0;
    for (int i = 0; i < optimizer->learner_count; i++)
        if (optimizer->learners[i].rule == UPDATE_MUON_DIRECTION)
            scratch = MAX(scratch, orthogonalize_scratch(as_matrix(optimizer->learners[i].parameter, NULL)));
    bool second = optimizer->settings.optimizer != OPTIMIZER_SGD;
    bool maximum = optimizer->settings.amsgrad;
    bool average = optimizer->settings.ema_alpha > 0;
    int64_t floats = round_up(optimizer->parameters->floats, PARAMETER_ALIGNMENT);
    int64_t kept = (1 + second + maximum + average) * floats;
    if (!pages_reserve(&optimizer->memory, (size_t)(kept + scratch) * sizeof(float), "the optimizer", error))
        return false;
    float *memory = optimizer->memory.data;
    optimizer->state = (OptimizerState){.first_moment = memory,
                                        .second_moment = second ? memory + floats : NULL,
                                        .max_second_moment = maximum ? memory + 2 * floats : NULL,
                                        .average = average ? memory + kept - floats : NULL};
    optimizer->scratch = memory + kept;
    return true;
}

Optimizer *optimizer_create(const TrainSettings *settings, const Parameters *parameters, Device *device,
                            Error *error) {
    Optimizer *optimizer = allocate(1, sizeof *optimizer);
    *optimizer = (Optimizer){.settings = *settings, .parameters = parameters, .device = device};
    for (int index = 0; index < parameters->count; index++)
        if (parameters->list[index].rate != 0)
            add_learner(optimizer, index);
    optimizer->spare = allocate((size_t)optimizer->piece_count, sizeof *optimizer->spare);
    if (allocate_state(optimizer, error))
        return optimizer;
    optimizer_destroy(optimizer);
    return NULL;
}

void optimizer_destroy(Optimizer *optimizer) {
    if (!optimizer)
        return;
    pages_release(&optimizer->memory);
    free(optimizer->spare);
    free(optimizer->pieces);
    free(optimizer->learners);
    free(optimizer);
}

OptimizerState optimizer_state(const Optimizer *optimizer) {
    return optimizer->state;
}

/* An average that starts at zero and keeps `kept` of itself at each step is too small by this factor. */
static float bias_correction(double kept, int64_t step) {
    return (float)(1 / (1 - pow(kept, (double)step)));
}

static UpdateConstants constants_at(const TrainSettings *settings, int64_t step) {
    bool sgd = settings->optimizer == OPTIMIZER_SGD;
    bool nesterov = (sgd && settings->nesterov) || settings->optimizer == OPTIMIZER_MUON;
    /* PyTorch starts the momentum at the first gradient, and without momentum it ignores dampening. */
    bool dampens = sgd && step > 1 && settings->momentum != 0;
    return (UpdateConstants){
        .gradient_scale = 1,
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
}

static void set_rates(const Optimizer *optimizer, const Learner *learner, double rate) {
    const TrainSettings *settings = &optimizer->settings;
    float decay = learner->parameter->role == PARAMETER_WEIGHT ? settings->decay : 0;
    bool decoupled = settings->optimizer == OPTIMIZER_ADAMW || settings->optimizer == OPTIMIZER_MUON;
    UpdatePiece *pieces = optimizer->pieces + learner->pieces.first;
    for (int64_t i = 0; i < learner->pieces.count; i++) {
        pieces[i].rate = (float)(rate * learner->parameter->rate);
        pieces[i].penalty = decoupled ? 0 : decay;
        pieces[i].shrinkage = decoupled ? pieces[i].rate * decay : 0;
    }
}

/* Finishes the direction that the first pass left in the gradient, and says how far to follow it. */
static double direction_scale(const Optimizer *optimizer, const Learner *learner) {
    const UpdatePiece *pieces = optimizer->pieces + learner->pieces.first;
    double weights = 0;
    double direction = 0;
    for (int64_t i = 0; i < learner->pieces.count; i++) {
        weights += pieces[i].weight_squares;
        direction += pieces[i].direction_squares;
    }
    if (learner->rule == UPDATE_LAMB_DIRECTION)
        return weights == 0 || direction == 0 ? 1 : sqrt(weights / direction);
    Matrix matrix = as_matrix(learner->parameter, optimizer->parameters->gradients);
    orthogonalize(optimizer->device, matrix, sqrt(direction), optimizer->settings.muon_steps,
                  optimizer->scratch);
    /* This makes the step about as large as AdamW's, so that one learning rate serves both. */
    return 0.2 * sqrt(MAX(matrix.rows, matrix.columns));
}

/* Lists the pieces of the second pass. */
static int plan_descents(const Optimizer *optimizer) {
    int count = 0;
    for (int index = 0; index < optimizer->learner_count; index++) {
        const Learner *learner = &optimizer->learners[index];
        if (!update_leaves_direction(learner->rule))
            continue;
        double scale = direction_scale(optimizer, learner);
        for (int64_t i = 0; i < learner->pieces.count; i++) {
            UpdatePiece descent = optimizer->pieces[learner->pieces.first + i];
            descent.rule = UPDATE_DESCEND;
            descent.rate = (float)(descent.rate * scale);
            optimizer->spare[count++] = descent;
        }
    }
    return count;
}

static bool run_pass(const Optimizer *optimizer, UpdateConstants constants, UpdatePiece *pieces, int count) {
    if (count == 0)
        return true;
    UpdateJob job = {.values = optimizer->parameters->values,
                     .gradients = optimizer->parameters->gradients,
                     .first_moment = optimizer->state.first_moment,
                     .second_moment = optimizer->state.second_moment,
                     .max_second_moment = optimizer->state.max_second_moment,
                     .average = optimizer->state.average,
                     .constants = constants,
                     .pieces = pieces,
                     .piece_count = count};
    optimizer->device->backend->update(optimizer->device, &job);
    for (int i = 0; i < count; i++)
        if (!isfinite(pieces[i].weight_squares))
            return false;
    return true;
}

/* PyTorch's clip_grad_norm_, with the same margin. */
static float clipping_scale(const Optimizer *optimizer) {
    for (int i = 0; i < optimizer->piece_count; i++) {
        optimizer->spare[i] = optimizer->pieces[i];
        optimizer->spare[i].rule = UPDATE_MEASURE;
    }
    run_pass(optimizer, (UpdateConstants){0}, optimizer->spare, optimizer->piece_count);
    double squares = 0;
    for (int i = 0; i < optimizer->piece_count; i++)
        squares += optimizer->spare[i].direction_squares;
    return (float)MIN(1, optimizer->settings.clip_norm / (sqrt(squares) + 1e-6));
}

bool optimizer_update(Optimizer *optimizer, int64_t step, double rate) {
    for (int index = 0; index < optimizer->learner_count; index++)
        set_rates(optimizer, &optimizer->learners[index], rate);
    UpdateConstants constants = constants_at(&optimizer->settings, step);
    if (optimizer->settings.clip_norm > 0)
        constants.gradient_scale = clipping_scale(optimizer);
    return run_pass(optimizer, constants, optimizer->pieces, optimizer->piece_count) &&
           run_pass(optimizer, constants, optimizer->spare, plan_descents(optimizer));
}
