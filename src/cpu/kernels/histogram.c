/* Histograms. Bins are found for a block of values in vectors, and then counted one by one. */
#include "cpu/kernels/fold.h"

#include "compute/histogram_formulas.h"

enum { BLOCK = 256, MOST_EDGES_COMPARED = 4 * LANES };
enum { SUM_LENGTH = 256 * LANES }; /* a float sum of many more terms in a lane would lose digits */
/* Each task counts into several tallies, so that equal values need not wait for each other. */
enum { TASK_TALLIES = 4 };

typedef struct {
    const Histogram *job;
    int tasks;
} Work;

/* A few edges are quicker to compare with than to bisect. */
ALWAYS_INLINE lane edges_up_to(lane x, const float *edges, int count) {
    lane found = ZERO;
    if (count <= MOST_EDGES_COMPARED) {
        for (int edge = 0; edge < count; edge++)
            found = lane_if_at_most(lane_of(edges[edge]), x, found + 1, found);
        return found;
    }
    for (; count > 0; count /= 2) {
        int_lane middle = __builtin_convertvector(found, int_lane) + (count - 1) / 2;
        lane edge = ZERO;
        UNROLL
        for (int index = 0; index < LANES; index++)
            edge[index] = edges[middle[index]];
        int passed = count - count / 2;
        found = lane_if_at_most(edge, x, found + (float)passed, found);
    }
    return found;
}

/* The spare room keeps tasks apart, and holds their statistics: four cache lines. */
static size_t histogram_task_counts(int bins) {
    return (size_t)bins * TASK_TALLIES + 64;
}

static void histogram_task(void *context, int task, [[maybe_unused]] int thread) {
    const Work *work = context;
    const Histogram job = *work->job;
    uint32_t *tallies = (uint32_t *)job.workspace + histogram_task_counts(job.bins) * (size_t)task;
    memset(tallies, 0, (size_t)job.bins * TASK_TALLIES * sizeof *tallies);
    float density = bin_density(&job);
    Range part = range_part(job.count, LINE_FLOATS, work->tasks, task);
    for (int64_t first = part.first; first < range_end(part); first += BLOCK) {
        int64_t count = MIN(BLOCK, range_end(part) - first);
        int32_t places[BLOCK];
        for (int64_t at = 0; at < count; at += LANES) {
            fetch_ahead(job.values + first + at);
            lane bins = bin_of(&job, lane_load_first(job.values + first + at, count - at), density);
            int_lane place =
                __builtin_convertvector(bins, int_lane) * TASK_TALLIES + lane_indices() % TASK_TALLIES;
            memcpy(places + at, &place, sizeof place);
        }
        UNROLL
        for (int64_t at = 0; at < count; at++)
            tallies[places[at]]++;
    }
}

/* ---- Statistics. Each lane has its own until the end ---- */

static void statistics_task(void *context, int task, [[maybe_unused]] int thread) {
    const Work *work = context;
    Range part = range_part(work->job->count, LINE_FLOATS, work->tasks, task);
    Statistics total = no_statistics();
    for (int64_t first = part.first; first < range_end(part); first += SUM_LENGTH) {
        const float *values = work->job->values + first;
        Statistics block = no_statistics();
        for (int64_t left = MIN(SUM_LENGTH, range_end(part) - first); left > 0;
             left -= LANES, values += LANES) {
            fetch_ahead(values);
            lane x = lane_load_first(values, left);
            block = merged(
                block, (Statistics){keep_first(x, left, INFINITY), keep_first(x, left, -INFINITY), x, x * x});
        }
        total = merged(total, block);
    }
    memcpy((Statistics *)work->job->workspace + task, &total, sizeof total);
}

static void give_statistics(const Work *work) {
    Statistics total = no_statistics(), part;
    for (int task = 0; task < work->tasks; task++) {
        memcpy(&part, (const Statistics *)work->job->workspace + task, sizeof part);
        total = merged(total, part);
    }
    lane least = total.least, most = total.most;
    for (int index = 1; index < LANES; index++) {
        least = smaller(least, lane_of(total.least[index]));
        most = larger(most, lane_of(total.most[index]));
    }
    memcpy(work->job->counts, (float[]){least[0], most[0], lane_sum(total.sum), lane_sum(total.squares)},
           4 * sizeof(float));
}

size_t PRIMITIVE(histogram_bytes)(Device *device, const Histogram *job) {
    return (size_t)device->sum_slots * histogram_task_counts(job->bins) * sizeof(uint32_t);
}

void PRIMITIVE(histogram)(Device *device, const Histogram *job) {
    Work work = {job, task_count(device, 4 * job->count, divide_up(job->count, job->bins))};
    if (job->kind == BINS_STATISTICS) {
        pool_run(device->pool, work.tasks, statistics_task, &work);
        give_statistics(&work);
        return;
    }
    pool_run(device->pool, work.tasks, histogram_task, &work);
    const uint32_t *tallies = job->workspace;
    for (int bin = 0; bin < job->bins; bin++) {
        uint32_t total = 0;
        for (size_t task = 0; task < (size_t)work.tasks; task++)
            for (int tally = 0; tally < TASK_TALLIES; tally++)
                total +=
                    tallies[task * histogram_task_counts(job->bins) + (size_t)(bin * TASK_TALLIES + tally)];
        job->counts[bin] = (float)total;
    }
}
