/* Statistics over windows of frames. Windows may overlap, so tasks divide the sequences and the features. */
#include "cpu/kernels/region.h"

#include "compute/frame_formulas.h"

enum { BLOCK_VECTORS = 4, BLOCK = BLOCK_VECTORS * LANES };

typedef struct {
    const FramePooling *job;
    int64_t parts; /* of the features */
    int tasks;
} Work;

/* One window of one sequence. */
typedef struct {
    FrameWindow window;
    int64_t input, means; /* where the sequence starts, and the means of the window's first output */
} Site;

ALWAYS_INLINE int64_t frame_start(const FramePooling *job, Site site, int item) {
    return site.input + (int64_t)job->frames[site.window.first + item] * job->features;
}

ALWAYS_INLINE void forward_strip(const FramePooling *job, Site site, Strip strip) {
    lane means[BLOCK_VECTORS] = {{}}, squares[BLOCK_VECTORS] = {{}};
    for (int item = 0; item < site.window.count; item++)
        EACH_VECTOR (strip) {
            const float *from = job->input + frame_start(job, site, item) + strip.skip + vector * LANES;
            fetch_to_l2(from + (ptrdiff_t)site.window.count * job->features);
            lane x = lane_load_first(from, strip.width);
            means[vector] += x;
            squares[vector] += x * x;
        }
    EACH_VECTOR (strip) {
        lane mean = means[vector] * site.window.share;
        lane deviation = window_deviation(job, mean, squares[vector] * site.window.share);
        float *to = job->output + site.means + strip.skip + vector * LANES;
        for (int output = 0; output < site.window.output_count; output++, to += pooled_features(job)) {
            lane_store_first(to, mean, strip.width);
            if (job->deviations)
                lane_store_first(to + job->features, deviation, strip.width);
        }
    }
}

ALWAYS_INLINE lane gradient_of_copies(const FramePooling *job, Site site, int64_t at, int64_t width) {
    lane sum = {};
    for (int output = 0; output < site.window.output_count; output++)
        sum += lane_load_first(job->output_gradient + at + output * pooled_features(job), width);
    return sum * site.window.share;
}

/* Each frame of the window gets shift + slope * x. */
ALWAYS_INLINE void backward_strip(const FramePooling *job, Site site, Strip strip) {
    lane shift[BLOCK_VECTORS], slope[BLOCK_VECTORS] = {{}};
    EACH_VECTOR (strip) {
        int64_t at = site.means + strip.skip + vector * LANES;
        shift[vector] = gradient_of_copies(job, site, at, strip.width);
        if (!job->deviations)
            continue;
        lane deviation = lane_load_first(job->output + at + job->features, strip.width);
        slope[vector] =
            deviation_slope(job, deviation, gradient_of_copies(job, site, at + job->features, strip.width));
        shift[vector] -= slope[vector] * lane_load_first(job->output + at, strip.width);
    }
    for (int item = 0; item < site.window.count; item++)
        EACH_VECTOR (strip) {
            int64_t at = frame_start(job, site, item) + strip.skip + vector * LANES;
            fetch_to_l2(job->input + at + (ptrdiff_t)site.window.count * job->features);
            lane own = shift[vector] + slope[vector] * lane_load_first(job->input + at, strip.width);
            lane_store_first(job->input_gradient + at,
                             lane_load_first(job->input_gradient + at, strip.width) + own, strip.width);
        }
}

ALWAYS_INLINE void run_strip(const FramePooling *job, Site site, Strip strip) {
    if (job->input_gradient)
        backward_strip(job, site, strip);
    else
        forward_strip(job, site, strip);
}

static void write_log_counts(const FramePooling *job, Site site) {
    for (int output = 0; output < site.window.output_count; output++)
        for (int copy = 1; copy <= job->log_counts; copy++)
            job->output[site.means + output * pooled_features(job) - copy] = site.window.log_count;
}

static void run_sequence(const FramePooling *original, int64_t sequence, Range features) {
    const FramePooling job = *original;
    Site site = {.input = sequence * job.input_frames * job.features};
    if (job.input_gradient)
        zero_pixels(job.input_gradient + site.input + features.first, job.input_frames, job.features,
                    features.count);
    for (int index = 0; index < job.window_count; index++) {
        site.window = job.windows[index];
        site.means = (sequence * job.output_frames + site.window.first_output) * pooled_features(&job) +
                     job.log_counts;
        if (features.first == 0 && !job.input_gradient)
            write_log_counts(original, site);
        int64_t skip = features.first;
        for (; skip + BLOCK <= range_end(features); skip += BLOCK)
            run_strip(&job, site, (Strip){skip, LANES, BLOCK_VECTORS});
        for (; skip < range_end(features); skip += LANES)
            run_strip(&job, site, (Strip){skip, range_end(features) - skip, 1});
    }
}

static void pooling_task(void *context, int task, [[maybe_unused]] int thread) {
    const Work *work = context;
    Range share = range_part(work->job->sequences * work->parts, 1, work->tasks, task);
    for (int64_t piece = share.first; piece < range_end(share); piece++)
        run_sequence(work->job, piece / work->parts,
                     range_part(work->job->features, BLOCK, work->parts, piece % work->parts));
}

void PRIMITIVE(pool_frames)(Device *device, const FramePooling *job) {
    int64_t floats = (int64_t)job->sequences * job->input_frames * job->features;
    int threads = task_count(device, floats, pool_threads(device->pool));
    Work work = {job, MIN(divide_up(threads, job->sequences), divide_up(job->features, BLOCK))};
    work.tasks = task_count(device, floats, job->sequences * work.parts);
    pool_run(device->pool, work.tasks, pooling_task, &work);
}
