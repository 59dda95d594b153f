/* The optimizers' pass. Each thread gets the weights whose gradients it computed, so they stay in its cache.
 */
#include "compute/jobs/update.h"
#include "cpu/kernels/primitive.h"

#include "compute/update_rules.h"

ALWAYS_INLINE void follow_rule(UpdateRule rule, const UpdateJob *job, int index) {
    const UpdatePiece piece = job->pieces[index];
    const Update update = update_of(job, &piece);
    UpdateSquares squares = {};
    for (int64_t at = piece.offset; at < piece.offset + piece.count; at += LANES)
        update_lane(rule, &update, at, &squares);
    job->squares[index] = (PieceSquares){lane_sum(squares.weights), lane_sum(squares.directions)};
}

static void update_piece(const UpdateJob *job, int index) {
    WITH_RULE(job->only_measures ? UPDATE_MEASURE : job->pieces[index].rule, follow_rule(rule, job, index))
}

typedef struct {
    const UpdateJob *job;
    int tasks;
} Work;

static void update_task(void *context, int task, [[maybe_unused]] int thread) {
    const Work *work = context;
    for (int index = 0; index < work->job->piece_count; index++)
        if (MIN((int)(work->job->pieces[index].place * (float)work->tasks), work->tasks - 1) == task)
            update_piece(work->job, index);
}

void PRIMITIVE(update)(Device *device, const UpdateJob *job) {
    Work work = {job, MIN(pool_threads(device->pool), job->piece_count)};
    pool_run(device->pool, work.tasks, update_task, &work);
}

void PRIMITIVE(gauge)(Device *, const Gauge *job) {
    for (int run = 0; run < job->run_count; run++) {
        double weights = 0, directions = 0;
        for (int64_t piece = job->runs[run].first; piece < range_end(job->runs[run]); piece++) {
            weights += job->squares[piece].weights;
            directions += job->squares[piece].directions;
        }
        job->factors[run] = gauge_factor(job, weights, directions);
    }
}
