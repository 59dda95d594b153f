/* The optimizers' pass. Each thread gets the weights whose gradients it computed, so they stay in its cache.
 */
#include "compute/jobs/update.h"
#include "cpu/kernels/primitive.h"

#include "compute/update_rules.h"

/* The job and the piece are copies, so that no store can seem to change them. */
ALWAYS_INLINE void follow_rule(UpdateRule rule, UpdateJob job, UpdatePiece *result) {
    const UpdatePiece piece = *result;
    UpdateSquares squares = {0};
    for (int64_t at = piece.offset; at < piece.offset + piece.count; at += LANES)
        update_lane(rule, &job, &piece, at, &squares);
    result->weight_squares = lane_sum(squares.weights);
    result->direction_squares = lane_sum(squares.directions);
}

static void update_piece(const UpdateJob *job, UpdatePiece *piece) {
    switch (piece->rule) {
    case UPDATE_SGD: follow_rule(UPDATE_SGD, *job, piece); break;
    case UPDATE_ADAM: follow_rule(UPDATE_ADAM, *job, piece); break;
    case UPDATE_AMSGRAD: follow_rule(UPDATE_AMSGRAD, *job, piece); break;
    case UPDATE_RMSPROP: follow_rule(UPDATE_RMSPROP, *job, piece); break;
    case UPDATE_LAMB_DIRECTION: follow_rule(UPDATE_LAMB_DIRECTION, *job, piece); break;
    case UPDATE_MUON_DIRECTION: follow_rule(UPDATE_MUON_DIRECTION, *job, piece); break;
    case UPDATE_DESCEND: follow_rule(UPDATE_DESCEND, *job, piece); break;
    case UPDATE_MEASURE: follow_rule(UPDATE_MEASURE, *job, piece); break;
    }
}

typedef struct {
    const UpdateJob *job;
    int tasks;
} Work;

static void update_task(void *context, int task, int thread) {
    (void)thread;
    const Work *work = context;
    for (UpdatePiece *piece = work->job->pieces; piece < work->job->pieces + work->job->piece_count; piece++)
        if (MIN((int)(piece->place * (float)work->tasks), work->tasks - 1) == task)
            update_piece(work->job, piece);
}

void PRIMITIVE(update)(Device *device, const UpdateJob *job) {
    Work work = {job, MIN(pool_threads(device->pool), job->piece_count)};
    pool_run(device->pool, work.tasks, update_task, &work);
}
