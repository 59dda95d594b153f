/*
 * Softmax and cross-entropy. A strip has up to LANES runs, and what is known of each is kept in one lane. A
 * run whose values are a step apart is in that lane all along, abreast of the others. Otherwise its values
 * lie along the lanes, and are folded into its own at the end of each pass.
 */
#include "compute/jobs/softmax.h"
#include "cpu/kernels/across.h"
#include "cpu/kernels/lane_math.h"
#include "cpu/kernels/stage.h"

enum { STRIP_FLOATS = 2048, STRIPS_AHEAD = 4 };

typedef struct {
    const Softmax *job;
    int64_t strip_runs, strips_per_block;
    int tasks;
    bool staged;
} Work;

typedef struct {
    int64_t start, first_run;
    int count;
    bool abreast;
    ptrdiff_t ahead; /* to what is fetched meanwhile */
    float *results;  /* where the one for `start` goes */
    bool staged;
} RunStrip;

/* One vector of a strip. */
typedef struct {
    int64_t at, width;
    int64_t done;
} Piece;

#define EACH_RUN(strip) for (int run = 0; run < ((strip).abreast ? 1 : (strip).count); run++)
#define EACH_PIECE(job, strip)                                                   \
    for (Piece piece = first_piece(job, strip, run); piece.done < (job)->length; \
         piece = next_piece(job, strip, piece))

ALWAYS_INLINE Piece first_piece(const Softmax *job, RunStrip strip, int run) {
    return (Piece){strip.start + run * job->run_step, strip.abreast ? strip.count : job->length, 0};
}

ALWAYS_INLINE Piece next_piece(const Softmax *job, RunStrip strip, Piece piece) {
    return strip.abreast ? (Piece){piece.at + job->step, piece.width, piece.done + 1}
                         : (Piece){piece.at + LANES, piece.width - LANES, piece.done + LANES};
}

ALWAYS_INLINE lane load_piece(const float *tensor, Piece piece) {
    return lane_load_first(tensor + piece.at, piece.width);
}

ALWAYS_INLINE float *result_at(RunStrip strip, Piece piece) {
    return strip.results + (piece.at - strip.start);
}

ALWAYS_INLINE void fetch_results(RunStrip strip, Piece piece) {
    if (!strip.staged)
        fetch_to_write(result_at(strip, piece) + strip.ahead);
}

/* From a value for each run to one for each lane of this run's pieces, and back. */
ALWAYS_INLINE lane of_run(RunStrip strip, const lane *values, int run) {
    return strip.abreast ? *values : lane_of((*values)[run]);
}

ALWAYS_INLINE lane folded(RunStrip strip, const lane parts[LANES], bool maximum) {
    return strip.abreast ? parts[0] : each_across(parts, maximum);
}

/* ---- Targets ---- */

typedef struct {
    lane index, even_share;
} Targets;

ALWAYS_INLINE Targets targets_of(const Softmax *job, RunStrip strip, int run) {
    Targets targets = {.even_share = lane_of(job->smoothing / (float)job->length)};
    if (!job->indices)
        return targets;
    const float *indices = job->targets + strip.first_run;
    targets.index = strip.abreast ? lane_load_first(indices, strip.count) : lane_of(indices[run]);
    targets.even_share = lane_select((targets.index >= 0) & (targets.index < (float)job->length),
                                     targets.even_share, lane_of(0));
    return targets;
}

ALWAYS_INLINE lane target_at(const Softmax *job, RunStrip strip, Targets targets, Piece piece) {
    lane positions =
        __builtin_convertvector((strip.abreast ? (int_lane){} : lane_indices()) + (int)piece.done, lane);
    lane target = job->indices ? lane_if_equal(positions, targets.index, lane_of(1), lane_of(0))
                               : load_piece(job->targets, piece);
    return keep_first(target * (1 - job->smoothing) + targets.even_share, piece.width, 0);
}

/* ---- Passes. Each leaves a vector for each run in `parts` ---- */

typedef lane Parts[3][LANES];

/* The loss comes from the logits, since a probability may have rounded to zero. */
ALWAYS_INLINE void exponentiate(const Softmax *job, RunStrip strip, const lane *tops, Parts parts,
                                bool scored) {
    EACH_RUN(strip) {
        lane top = of_run(strip, tops, run), total = {}, target_total = {}, target_logits = {};
        Targets targets = scored ? targets_of(job, strip, run) : (Targets){};
        EACH_PIECE (job, strip) {
            fetch_to_l2(job->input + piece.at + strip.ahead);
            fetch_results(strip, piece);
            lane logit = (load_piece(job->input, piece) - top) * job->scale;
            lane power = lane_exp(logit);
            total += strip.abreast ? power : keep_first(power, piece.width, 0);
            lane_store_first(result_at(strip, piece), job->logarithm ? logit : power, piece.width);
            if (!scored)
                continue;
            if (!job->indices)
                fetch_to_l2(job->targets + piece.at + strip.ahead);
            lane target = target_at(job, strip, targets, piece);
            target_total += target;
            target_logits += target * lane_max(lane_of(-FLT_MAX), logit); /* 0 times a masked logit is 0 */
        }
        parts[0][run] = total;
        parts[1][run] = target_total;
        parts[2][run] = target_logits;
    }
}

ALWAYS_INLINE void forward_strip(const Softmax *job, RunStrip strip, Parts parts) {
    EACH_RUN(strip) {
        lane top = lane_of(-FLT_MAX);
        EACH_PIECE (job, strip) {
            top = lane_max(top, keep_first(load_piece(job->input, piece), piece.width, -FLT_MAX));
        }
        parts[0][run] = top;
    }
    lane tops = folded(strip, parts[0], true);
    if (job->targets)
        exponentiate(job, strip, &tops, parts, true);
    else
        exponentiate(job, strip, &tops, parts, false);
    lane totals = folded(strip, parts[0], false);
    lane logs = job->logarithm || job->targets ? lane_log(totals) : lane_of(0);
    lane factors = job->logarithm ? lane_of(1) : 1 / totals, shifts = job->logarithm ? logs : lane_of(0);
    EACH_RUN(strip) {
        lane factor = of_run(strip, &factors, run), shift = of_run(strip, &shifts, run);
        EACH_PIECE (job, strip) {
            float *result = result_at(strip, piece);
            lane_store_first(result, lane_load_first(result, piece.width) * factor - shift, piece.width);
        }
    }
    if (job->targets)
        lane_store_first(job->run_losses + strip.first_run,
                         folded(strip, parts[1], false) * logs - folded(strip, parts[2], false), strip.count);
}

/* The gradient of the logarithms of the probabilities. */
ALWAYS_INLINE lane log_gradient(const Softmax *job, RunStrip strip, Targets targets, Piece piece,
                                bool scored) {
    if (scored)
        return target_at(job, strip, targets, piece) * -(job->loss_scale * job->run_weight);
    lane gradient = load_piece(job->output_gradient, piece);
    return job->logarithm ? gradient : gradient * load_piece(job->output, piece);
}

/* With that as u, and the probabilities as p, the logits' gradient is u - p * sum(u). */
ALWAYS_INLINE void backward_strip(const Softmax *job, RunStrip strip, Parts parts, bool scored) {
    EACH_RUN(strip) {
        Targets targets = scored ? targets_of(job, strip, run) : (Targets){};
        lane total = {};
        EACH_PIECE (job, strip) {
            total += log_gradient(job, strip, targets, piece, scored);
        }
        parts[0][run] = total;
    }
    lane totals = folded(strip, parts[0], false);
    const float *given = !scored ? job->output_gradient : job->indices ? job->output : job->targets;
    EACH_RUN(strip) {
        Targets targets = scored ? targets_of(job, strip, run) : (Targets){};
        lane total = of_run(strip, &totals, run);
        EACH_PIECE (job, strip) {
            fetch_to_l2(job->output + piece.at + strip.ahead);
            fetch_to_l2(given + piece.at + strip.ahead);
            fetch_results(strip, piece);
            lane output = load_piece(job->output, piece);
            lane probability = job->logarithm ? lane_exp(output) : output;
            lane gradient = log_gradient(job, strip, targets, piece, scored) - probability * total;
            lane_store_first(result_at(strip, piece), gradient * job->scale, piece.width);
        }
    }
}

/* ---- Tasks ---- */

ALWAYS_INLINE void run_strips(const Work *work, int task, bool abreast) {
    const Softmax job = *work->job;
    Parts parts = {{{}}};
    alignas(64) float stage[STAGE_FLOATS];
    float *results = job.input_gradient ? job.input_gradient : job.output;
    Range share = range_part(job.blocks * work->strips_per_block, 1, work->tasks, task);
    int64_t block = share.first / work->strips_per_block;
    int64_t run = share.first % work->strips_per_block * work->strip_runs;
    ptrdiff_t ahead = work->strips_per_block == 1
                          ? job.block_step
                          : (abreast ? STRIPS_AHEAD : 1) * work->strip_runs * job.run_step;
    for (int64_t done = 0; done < share.count; done++) {
        RunStrip strip = {block * job.block_step + run * job.run_step,
                          block * job.runs + run,
                          (int)MIN(work->strip_runs, job.runs - run),
                          abreast,
                          ahead,
                          stage,
                          !abreast && work->staged};
        if (!strip.staged)
            strip.results = results + strip.start;
        if (!job.input_gradient)
            forward_strip(&job, strip, parts);
        else if (job.targets)
            backward_strip(&job, strip, parts, true);
        else
            backward_strip(&job, strip, parts, false);
        if (strip.staged)
            leave_stage(stage, results + strip.start, strip.count * job.length);
        run = run + strip.count < job.runs ? run + strip.count : 0;
        block += run == 0;
    }
}

static void strips_task(void *context, int task, [[maybe_unused]] int thread) {
    const Work *work = context;
    if (work->job->step == 1)
        run_strips(work, task, false);
    else
        run_strips(work, task, true);
}

static void run(Device *device, const Softmax *job) {
    if (job->blocks <= 0 || job->runs <= 0 || job->length <= 0)
        return;
    Work work = {job, .strip_runs = job->run_step == 1 ? LANES : 1};
    if (job->step == 1)
        work.strip_runs = CLAMP(STRIP_FLOATS / job->length, 1, LANES);
    int tensors = job->input_gradient || (job->targets && !job->indices) ? 3 : 2;
    work.staged = job->run_step == job->length && job->length <= STAGE_FLOATS &&
                  outgrows_caches(job->blocks * job->runs * job->length * tensors / 2);
    work.strips_per_block = divide_up(job->runs, work.strip_runs);
    work.tasks =
        task_count(device, 4 * job->blocks * job->runs * job->length, job->blocks * work.strips_per_block);
    pool_run(device->pool, work.tasks, strips_task, &work);
}

void PRIMITIVE(softmax)(Device *device, const Softmax *job) {
    run(device, job);
    for (int sample = 0; job->targets && sample < job->samples; sample++) {
        int64_t runs = job->blocks * job->runs / job->samples;
        double_lane total = {};
        for (int64_t at = 0; at < runs; at += LANES)
            total += __builtin_convertvector(lane_load_first(job->run_losses + sample * runs + at, runs - at),
                                             double_lane);
        job->losses[sample] = sum_across(__builtin_convertvector(total, lane))[0] * job->run_weight;
    }
}

void PRIMITIVE(softmax_backward)(Device *device, const Softmax *job) {
    run(device, job);
}
