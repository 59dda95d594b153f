/* The optimizers' pass, with a block for each piece. */
#include "cuda/kernels/lanes.h"

#include "compute/update_rules.h"

FORMULA void follow_rule(UpdateRule rule, const UpdateJob *job, const UpdatePiece *piece,
                         UpdateSquares *squares) {
    const Update update = update_of(job, piece);
    for (int64_t at = piece->offset + threadIdx.x; at < piece->offset + piece->count; at += BLOCK_THREADS)
        update_lane(rule, &update, at, squares);
}

KERNEL(update_pieces, UpdateJob, job) {
    EACH_BLOCK_INDEX (index, job->piece_count) {
        const UpdatePiece piece = job->pieces[index];
        UpdateSquares own = {0, 0};
        WITH_RULE(job->only_measures ? UPDATE_MEASURE : piece.rule, follow_rule(rule, job, &piece, &own))
        PieceSquares squares = {block_sum(own.weights), 0};
        squares.directions = block_sum(own.directions);
        if (threadIdx.x == 0)
            job->squares[index] = squares;
    }
}

KERNEL(gauge_runs, Gauge, job) {
    EACH_WARP_INDEX (index, job->run_count) {
        Range run = job->runs[index];
        double weights = 0, directions = 0;
        for (int64_t piece = run.first + threadIdx.x % WARP; piece < range_end(run); piece += WARP) {
            weights += job->squares[piece].weights;
            directions += job->squares[piece].directions;
        }
        weights = warp_sum_double(weights);
        directions = warp_sum_double(directions);
        if (threadIdx.x % WARP == 0)
            job->factors[index] = gauge_factor(job, weights, directions);
    }
}

void cuda_update(Device *device, const UpdateJob *job) {
    gpu_join(gpu_of(device));
    LAUNCH(device, update_pieces, blocks_for(device, (int64_t)job->piece_count * BLOCK_THREADS), job);
}

void cuda_gauge(Device *device, const Gauge *job) {
    LAUNCH(device, gauge_runs, blocks_for(device, (int64_t)job->run_count * WARP), job);
}
