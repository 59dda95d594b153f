/* Softmax and cross-entropy, with a team for each run. A member loads several values before it uses any. */
#include "cuda/kernels/pack.h"
#include "cuda/kernels/team.h"

typedef struct {
    Softmax job;
    Team team;
    uint32_t run_count, sample_runs;
} Work;

/* One member's view of a run. */
typedef struct {
    uint32_t start, step, length; /* a team without a run has a length of 0 */
    uint32_t member, members;
    float index, even_share; /* of its targets */
} Run;

#define EACH_PACK(run, first) \
    for (uint32_t first = (run).member; first < (run).length; first += WIDE * (run).members)
#define EACH_POSITION(run, first, position)                                                        \
    UNROLL                                                                                         \
    for (uint32_t value = 0, position = (first); value < WIDE; value++, position += (run).members) \
        if (position < (run).length)

FORMULA Run run_at(const Work *work, uint32_t index) {
    const Softmax *job = &work->job;
    uint32_t block = index / (uint32_t)job->runs, in_block = index % (uint32_t)job->runs;
    Run run = {block * (uint32_t)job->block_step + in_block * (uint32_t)job->run_step,
               (uint32_t)job->step,
               index < work->run_count ? (uint32_t)job->length : 0,
               member_of(work->team),
               work->team.size,
               0,
               job->smoothing / (float)job->length};
    if (job->targets && job->indices && run.length > 0) {
        run.index = job->targets[index];
        run.even_share = run.index >= 0 && run.index < (float)run.length ? run.even_share : 0;
    }
    return run;
}

FORMULA Pack load_run(const float *tensor, Run run, uint32_t first, float otherwise) {
    Pack pack = pack_of(otherwise);
    EACH_POSITION (run, first, position)
        pack.values[value] = tensor[run.start + position * run.step];
    return pack;
}

FORMULA Pack load_targets(const Softmax *job, Run run, uint32_t first) {
    Pack targets = job->indices ? pack_of(0) : load_run(job->targets, run, first, 0);
    EACH_POSITION (run, first, position) {
        float given = job->indices ? is_equal((float)position, run.index) : targets.values[value];
        targets.values[value] = given * (1 - job->smoothing) + run.even_share;
    }
    return targets;
}

/* ---- Forward ---- */

typedef struct {
    float top, total; /* the largest input, and the sum of the powers relative to it */
} Powers;

FORMULA Powers relative_to(Powers powers, float top, float scale) {
    Powers moved = {top, powers.total * lane_exp((powers.top - top) * scale)};
    return moved;
}

/* One pass finds both, since the total follows the top as that rises. */
FORMULA Powers powers_of(const Work *work, Run run) {
    float scale = work->job.scale;
    Powers powers = {-FLT_MAX, 0};
    EACH_PACK (run, first) {
        Pack inputs = load_run(work->job.input, run, first, -FLT_MAX);
        float top = powers.top;
        EACH_VALUE (WIDE)
            top = fmaxf(top, inputs.values[value]);
        powers = relative_to(powers, top, scale);
        EACH_POSITION (run, first, position)
            powers.total += lane_exp((inputs.values[value] - top) * scale);
    }
    powers = relative_to(powers, team_fold(work->team, FOLD_MAX, powers.top), scale);
    powers.total = team_fold(work->team, FOLD_SUM, powers.total);
    return powers;
}

/* Gives the member's part of the loss. That comes from the logits, since a probability may round to zero. */
FORMULA float write_outputs(const Softmax *job, Run run, Powers powers) {
    float logarithm = lane_log(powers.total), factor = 1 / powers.total, loss = 0;
    EACH_PACK (run, first) {
        Pack inputs = load_run(job->input, run, first, 0);
        Pack targets = job->targets ? load_targets(job, run, first) : pack_of(0);
        EACH_POSITION (run, first, position) {
            float logit = (inputs.values[value] - powers.top) * job->scale;
            job->output[run.start + position * run.step] =
                job->logarithm ? logit - logarithm : lane_exp(logit) * factor;
            loss += targets.values[value] *
                    (logarithm - lane_max(-FLT_MAX, logit)); /* 0 times a masked logit is 0 */
        }
    }
    return loss;
}

KERNEL(softmax_runs, Work, work) {
    const Softmax *job = &work->job;
    EACH_TEAM_INDEX (work->team, index, work->run_count) {
        Run run = run_at(work, index);
        float loss = write_outputs(job, run, powers_of(work, run));
        if (!job->targets)
            continue;
        loss = team_fold(work->team, FOLD_SUM, loss);
        if (run.member == 0 && run.length > 0)
            (work->sample_runs == 1 ? job->losses : job->run_losses)[index] = loss * job->run_weight;
    }
}

KERNEL(sum_run_losses, Work, work) {
    const Softmax *job = &work->job;
    EACH_TEAM_INDEX (work->team, sample, job->samples) {
        uint32_t runs = sample < (uint32_t)job->samples ? work->sample_runs : 0;
        double own = 0;
        for (uint32_t run = member_of(work->team); run < runs; run += work->team.size)
            own += job->run_losses[sample * runs + run];
        float loss = team_fold(work->team, FOLD_SUM, (float)own);
        if (member_of(work->team) == 0 && runs > 0)
            job->losses[sample] = loss;
    }
}

/* ---- Backward ---- */

/* The gradient of the logarithms of the probabilities. */
FORMULA Pack log_gradients(const Softmax *job, Run run, uint32_t first) {
    Pack given = job->targets ? load_targets(job, run, first) : load_run(job->output_gradient, run, first, 0);
    Pack factors = job->targets     ? pack_of(-(job->loss_scale * job->run_weight))
                   : job->logarithm ? pack_of(1)
                                    : load_run(job->output, run, first, 0);
    EACH_VALUE (WIDE)
        given.values[value] *= factors.values[value];
    return given;
}

/* With that as u, and the probabilities as p, the logits' gradient is u - p * sum(u). */
KERNEL(softmax_runs_backward, Work, work) {
    const Softmax *job = &work->job;
    EACH_TEAM_INDEX (work->team, index, work->run_count) {
        Run run = run_at(work, index);
        float total = 0;
        EACH_PACK (run, first) {
            Pack gradients = log_gradients(job, run, first);
            EACH_VALUE (WIDE)
                total += gradients.values[value];
        }
        total = team_fold(work->team, FOLD_SUM, total);
        EACH_PACK (run, first) {
            Pack outputs = load_run(job->output, run, first, 0), gradients = log_gradients(job, run, first);
            EACH_POSITION (run, first, position) {
                float probability = job->logarithm ? lane_exp(outputs.values[value]) : outputs.values[value];
                job->input_gradient[run.start + position * run.step] =
                    (gradients.values[value] - probability * total) * job->scale;
            }
        }
    }
}

/* ---- Launchers ---- */

static Team team_for(Device *device, const Softmax *job, int64_t runs) {
    Team alone = {1, 1};
    if (job->length <= WIDE)
        return alone;
    if (job->step == 1)
        return adjacent_team(job->length, WIDE);
    /* Fewer teams in a block make more blocks. */
    int abreast = runs < (int64_t)WARP * resident_blocks(device) ? (int)SECTOR_FLOATS : (int)WARP;
    return interleaved_team(job->length, WIDE, MIN(job->runs, abreast));
}

static Work work_of(Device *device, const Softmax *job) {
    uint32_t runs = job->length > 0 ? (uint32_t)(job->blocks * job->runs) : 0;
    Work work = {*job, team_for(device, job, runs), runs, job->targets ? runs / job->samples : 0};
    return work;
}

void cuda_softmax(Device *device, const Softmax *job) {
    Work work = work_of(device, job);
    LAUNCH(device, softmax_runs, blocks_for_teams(device, work.team, work.run_count), &work);
    if (work.sample_runs <= 1)
        return;
    work.team = adjacent_team(work.sample_runs, 1);
    LAUNCH(device, sum_run_losses, blocks_for_teams(device, work.team, job->samples), &work);
}

void cuda_softmax_backward(Device *device, const Softmax *job) {
    Work work = work_of(device, job);
    LAUNCH(device, softmax_runs_backward, blocks_for_teams(device, work.team, work.run_count), &work);
}
