/*
 * Softmax and cross-entropy. A strip is one run, with its values along the lanes; or, where they are a step
 * apart, neighbouring runs side by side, one to a lane.
 */
#include "compute/jobs/softmax.h"
#include "cpu/kernels/across.h"
#include "cpu/kernels/region.h"

/* A short strip's passes each wait for the one before, so a bunch of strips takes every pass together. */
enum { BUNCH = 8, BUNCH_FLOATS = 2048 };

typedef struct {
    const Softmax *job;
    int64_t strip_runs, strips_per_block;
    int bunch, tasks;
} Work;

typedef struct {
    int64_t start, run, runs;
    lane top, total, target_total, target_logits;
    lane index, even_share; /* of its targets */
} Runs;

/* One vector of a strip. */
typedef struct {
    int64_t at, width;
    int done;
} Piece;

ALWAYS_INLINE Piece piece_at(const Softmax *job, const Runs *strip, int64_t done, bool abreast) {
    return abreast ? (Piece){strip->start + done * job->step, strip->runs, (int)done}
                   : (Piece){strip->start + done, job->length - done, (int)done};
}

#define EACH_PIECE(job, abreast) for (int64_t done = 0; done < (job)->length; done += (abreast) ? 1 : LANES)

ALWAYS_INLINE lane load_piece(const float *tensor, Piece piece) {
    return lane_load_first(tensor + piece.at, piece.width);
}

ALWAYS_INLINE lane sum_of_runs(lane sum, bool abreast) {
    return abreast ? sum : sum_across(sum);
}

ALWAYS_INLINE lane log_of_runs(lane x, bool abreast) {
    if (!abreast)
        return lane_of(logf(x[0]));
    for (int index = 0; index < LANES; index++)
        x[index] = logf(x[index]);
    return x;
}

/* ---- Targets ---- */

ALWAYS_INLINE void read_index(const Softmax *job, Runs *strip, bool abreast) {
    strip->even_share = lane_of(job->smoothing / (float)job->length);
    if (!job->indices)
        return;
    const float *index = job->targets + strip->run;
    strip->index = abreast ? lane_load_first(index, strip->runs) : lane_of(*index);
    strip->even_share =
        lane_select((strip->index >= 0) & (strip->index < (float)job->length), strip->even_share, lane_of(0));
}

ALWAYS_INLINE lane target_of(const Softmax *job, const Runs *strip, Piece piece, bool abreast) {
    int_lane positions = (abreast ? (int_lane){0} : lane_indices()) + piece.done;
    lane target = job->indices ? lane_select(__builtin_convertvector(positions, lane) == strip->index,
                                             lane_of(1), lane_of(0))
                               : load_piece(job->targets, piece);
    return keep_first(target * (1 - job->smoothing) + strip->even_share, piece.width, 0);
}

/* ---- Forward ---- */

ALWAYS_INLINE void find_top(const Softmax *job, Runs *strip, bool abreast) {
    lane top = lane_of(-FLT_MAX);
    EACH_PIECE(job, abreast) {
        Piece piece = piece_at(job, strip, done, abreast);
        top = lane_max(top, keep_first(load_piece(job->input, piece), piece.width, -FLT_MAX));
    }
    strip->top = abreast ? top : max_across(top);
}

/* The loss comes from the logits, since a probability may have rounded to zero. */
ALWAYS_INLINE void exponentiate(const Softmax *job, Runs *strip, ptrdiff_t ahead, bool abreast, bool scored) {
    lane total = {0}, target_total = {0}, target_logits = {0};
    if (scored)
        read_index(job, strip, abreast);
    EACH_PIECE(job, abreast) {
        Piece piece = piece_at(job, strip, done, abreast);
        fetch_to_l2(job->input + piece.at + ahead);
        fetch_to_write(job->output + piece.at + ahead);
        lane logit = (load_piece(job->input, piece) - strip->top) * job->scale;
        lane power = lane_exp(logit);
        total += abreast ? power : keep_first(power, piece.width, 0);
        lane_store_first(job->output + piece.at, job->logarithm ? logit : power, piece.width);
        if (scored) {
            if (!job->indices)
                fetch_to_l2(job->targets + piece.at + ahead);
            lane target = target_of(job, strip, piece, abreast);
            target_total += target;
            target_logits += target * lane_max(lane_of(-FLT_MAX), logit); /* 0 times a masked logit is 0 */
        }
    }
    strip->total = sum_of_runs(total, abreast);
    strip->target_total = sum_of_runs(target_total, abreast);
    strip->target_logits = sum_of_runs(target_logits, abreast);
}

ALWAYS_INLINE void divide(const Softmax *job, const Runs *strip, bool abreast) {
    lane log_total = job->logarithm || job->targets ? log_of_runs(strip->total, abreast) : lane_of(0);
    lane factor = job->logarithm ? lane_of(1) : 1 / strip->total;
    lane shift = job->logarithm ? log_total : lane_of(0);
    EACH_PIECE(job, abreast) {
        Piece piece = piece_at(job, strip, done, abreast);
        lane_store_first(job->output + piece.at, load_piece(job->output, piece) * factor - shift,
                         piece.width);
    }
    if (job->targets)
        lane_store_first(job->run_losses + strip->run, strip->target_total * log_total - strip->target_logits,
                         strip->runs);
}

ALWAYS_INLINE void forward_bunch(const Softmax *job, Runs *strips, int count, ptrdiff_t ahead, bool abreast) {
    for (int index = 0; index < count; index++)
        find_top(job, &strips[index], abreast);
    for (int index = 0; index < count; index++)
        if (job->targets)
            exponentiate(job, &strips[index], ahead, abreast, true);
        else
            exponentiate(job, &strips[index], ahead, abreast, false);
    for (int index = 0; index < count; index++)
        divide(job, &strips[index], abreast);
}

/* ---- Backward: u - p * sum(u), where u is the gradient of the logarithms of the probabilities p ---- */

ALWAYS_INLINE lane log_gradient(const Softmax *job, const Runs *strip, Piece piece, bool abreast) {
    if (job->targets)
        return target_of(job, strip, piece, abreast) * -(job->loss_scale * job->run_weight);
    lane gradient = load_piece(job->output_gradient, piece);
    return job->logarithm ? gradient : gradient * load_piece(job->output, piece);
}

ALWAYS_INLINE void backward_bunch(const Softmax *job, Runs *strips, int count, ptrdiff_t ahead,
                                  bool abreast) {
    for (Runs *strip = strips; strip < strips + count; strip++) {
        lane total = {0};
        if (job->targets)
            read_index(job, strip, abreast);
        EACH_PIECE(job, abreast)
        total += log_gradient(job, strip, piece_at(job, strip, done, abreast), abreast);
        strip->total = sum_of_runs(total, abreast);
    }
    const float *given = !job->targets ? job->output_gradient : job->indices ? job->output : job->targets;
    for (const Runs *strip = strips; strip < strips + count; strip++)
        EACH_PIECE(job, abreast) {
            Piece piece = piece_at(job, strip, done, abreast);
            fetch_to_l2(job->output + piece.at + ahead);
            fetch_to_l2(given + piece.at + ahead);
            fetch_to_write(job->input_gradient + piece.at + ahead);
            lane output = load_piece(job->output, piece);
            lane probability = job->logarithm ? lane_exp(output) : output;
            lane gradient = log_gradient(job, strip, piece, abreast) - probability * strip->total;
            lane_store_first(job->input_gradient + piece.at, gradient * job->scale, piece.width);
        }
}

/* ---- Tasks ---- */

ALWAYS_INLINE void run_strips(const Work *work, int task, bool abreast, bool backward) {
    const Softmax job = *work->job;
    Range share = range_part(job.blocks * work->strips_per_block, 1, work->tasks, task);
    int64_t block = share.first / work->strips_per_block;
    int64_t run = share.first % work->strips_per_block * work->strip_runs;
    /* The next bunch lies further along this block, or else in a later one. */
    ptrdiff_t ahead = work->strips_per_block > work->bunch
                          ? work->bunch * work->strip_runs * job.run_step
                          : divide_up(work->bunch, work->strips_per_block) * job.block_step;
    Runs strips[BUNCH];
    for (int64_t left = share.count; left > 0; left -= work->bunch) {
        int count = (int)MIN(left, work->bunch);
        for (Runs *strip = strips; strip < strips + count; strip++) {
            strip->start = block * job.block_step + run * job.run_step;
            strip->run = block * job.runs + run;
            strip->runs = abreast ? MIN(work->strip_runs, job.runs - run) : 1;
            run = run + strip->runs < job.runs ? run + strip->runs : 0;
            block += run == 0;
        }
        if (backward)
            backward_bunch(&job, strips, count, ahead, abreast);
        else
            forward_bunch(&job, strips, count, ahead, abreast);
    }
}

static void forward_task(void *context, int task, int thread) {
    (void)thread;
    const Work *work = context;
    if (work->job->step == 1)
        run_strips(work, task, false, false);
    else
        run_strips(work, task, true, false);
}

static void backward_task(void *context, int task, int thread) {
    (void)thread;
    const Work *work = context;
    if (work->job->step == 1)
        run_strips(work, task, false, true);
    else
        run_strips(work, task, true, true);
}

static void run(Device *device, const Softmax *job, Task *task) {
    if (job->blocks <= 0 || job->runs <= 0 || job->length <= 0)
        return;
    Work work = {job, .strip_runs = job->step != 1 && job->run_step == 1 ? LANES : 1};
    work.strips_per_block = divide_up(job->runs, work.strip_runs);
    int64_t strips = job->blocks * work.strips_per_block;
    int64_t floats = job->step == 1 ? round_up(job->length, LANES) : job->length * LANES;
    work.bunch = job->step == 1 ? (int)CLAMP(BUNCH_FLOATS / floats, 1, BUNCH) : BUNCH;
    work.tasks = task_count(device, 4 * strips * floats, strips);
    pool_run(device->pool, work.tasks, task, &work);
}

void PRIMITIVE(softmax)(Device *device, const Softmax *job) {
    run(device, job, forward_task);
    for (int sample = 0; job->targets && sample < job->samples; sample++) {
        int64_t runs = job->blocks * job->runs / job->samples;
        double_lane total = {0};
        for (int64_t at = 0; at < runs; at += LANES)
            total += __builtin_convertvector(lane_load_first(job->run_losses + sample * runs + at, runs - at),
                                             double_lane);
        job->losses[sample] = sum_across(__builtin_convertvector(total, lane))[0] * job->run_weight;
    }
}

void PRIMITIVE(softmax_backward)(Device *device, const Softmax *job) {
    run(device, job, backward_task);
}
