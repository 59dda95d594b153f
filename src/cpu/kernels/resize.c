/* Resizing. For each line of the output, some lines of the input are mixed into one, and then its pixels are.
 */
#include "compute/jobs/resize.h"
#include "cpu/kernels/region.h"

enum { GROUP = 4 }; /* vectors that share a look at the taps */

typedef struct {
    const Resize *job;
    int tasks;
} Work;

/* The taps' inputs lie `step` apart. */
typedef struct {
    const Tap *first, *end;
    ptrdiff_t step;
} Recipe;

static Recipe recipe_for(const Mixing *mixing, int64_t output, ptrdiff_t step) {
    return (Recipe){mixing->taps + mixing->starts[output], mixing->taps + mixing->starts[output + 1], step};
}

ALWAYS_INLINE void mix_vectors(Recipe recipe, const float *from, float *to, int vectors, int64_t width,
                               bool past_cache) {
    lane sums[GROUP] = {0};
    for (const Tap *tap = recipe.first; tap < recipe.end; tap++) {
        UNROLL
        for (int vector = 0; vector < vectors; vector++)
            sums[vector] +=
                lane_load_first(from + tap->input * recipe.step + vector * LANES, width) * tap->weight;
    }
    UNROLL
    for (int vector = 0; vector < vectors; vector++)
        if (past_cache)
            lane_store_past_cache(to + vector * LANES, sums[vector]);
        else
            lane_store_first(to + vector * LANES, sums[vector], width);
}

ALWAYS_INLINE void mix(Recipe recipe, const float *from, float *to, int64_t count, bool past_cache) {
    int64_t at = 0;
    for (; at + GROUP * LANES <= count; at += GROUP * LANES)
        mix_vectors(recipe, from + at, to + at, GROUP, LANES, past_cache);
    for (; at + LANES <= count; at += LANES)
        mix_vectors(recipe, from + at, to + at, 1, LANES, past_cache);
    if (at < count)
        mix_vectors(recipe, from + at, to + at, 1, count % LANES, false);
}

static int64_t input_line_floats(const Resize *job) {
    return (int64_t)job->x.inputs * job->channels;
}

static void resize_task(void *context, int task, int thread) {
    const Work *work = context;
    const Resize job = *work->job;
    int64_t line_floats = input_line_floats(&job), line_count = (int64_t)job.batch * job.y.outputs;
    float *mixed = (float *)job.workspace + thread * thread_step(line_floats);
    bool past_cache = sink_goes_past_cache(&(Sink){job.channels, job.to, .rows = line_count * job.x.outputs});
    Range lines = range_part(line_count, 1, work->tasks, task);
    for (int64_t line = lines.first; line < range_end(lines); line++) {
        const float *image = job.from + line / job.y.outputs * job.y.inputs * line_floats, *from = mixed;
        Recipe down = recipe_for(&job.y, line % job.y.outputs, line_floats);
        if (down.end - down.first == 1 && down.first->weight == 1)
            from = image + down.first->input * line_floats;
        else
            mix(down, image, mixed, line_floats, false);
        float *to = job.to + line * job.x.outputs * job.channels;
        for (int x = 0; x < job.x.outputs; x++, to += job.channels)
            mix(recipe_for(&job.x, x, job.channels), from, to, job.channels, past_cache);
    }
}

size_t PRIMITIVE(resize_bytes)(Device *device, const Resize *job) {
    int64_t line_floats = input_line_floats(job);
    return (size_t)((pool_threads(device->pool) - 1) * thread_step(line_floats) + line_floats) *
           sizeof(float);
}

void PRIMITIVE(resize)(Device *device, const Resize *job) {
    int64_t lines = (int64_t)job->batch * job->y.outputs;
    int64_t pixels = lines * job->x.outputs + (int64_t)job->batch * job->y.inputs * job->x.inputs;
    Work work = {job, task_count(device, pixels * MAX(job->channels, LANES), lines)};
    pool_run(device->pool, work.tasks, resize_task, &work);
}
