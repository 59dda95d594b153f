/* The optimizers' pass. Each thread gets the same pieces at every step, so they stay in its cache. */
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

static void update_piece(void *context, int index, int thread) {
    (void)thread;
    const UpdateJob *job = context;
    UpdatePiece *piece = &job->pieces[index];
    switch (piece->rule) {
    case UPDATE_SGD: follow_rule(UPDATE_SGD, *job, piece); break;
    case UPDATE_ADAM: follow_rule(UPDATE_ADAM, *job, piece); break;
    case UPDATE_LAMB_DIRECTION: follow_rule(UPDATE_LAMB_DIRECTION, *job, piece); break;
    case UPDATE_MUON_DIRECTION: follow_rule(UPDATE_MUON_DIRECTION, *job, piece); break;
    case UPDATE_DESCEND: follow_rule(UPDATE_DESCEND, *job, piece); break;
    }
}

void PRIMITIVE(update)(Device *device, const UpdateJob *job) {
    UpdateJob context = *job;
    pool_run(device->pool, job->piece_count, update_piece, &context);
}
