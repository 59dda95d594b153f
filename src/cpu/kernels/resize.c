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
    lane sums[GROUP] = {};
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

static int64_t line_floats(const Resize *job, int pixels) {
    return (int64_t)pixels * job->channels;
}

static Recipe line_recipe(const Resize *job, int64_t line) {
    return recipe_for(&job->y, line % job->y.outputs, line_floats(job, job->x.inputs));
}

static const float *image_of(const Resize *job, int64_t line) {
    return job->from + line / job->y.outputs * job->y.inputs * line_floats(job, job->x.inputs);
}

ALWAYS_INLINE void mix_pixels(const Mixing *across, const float *from, float *to, int64_t pixel_floats,
                              bool past_cache) {
    for (int x = 0; x < across->outputs; x++)
        mix(recipe_for(across, x, pixel_floats), from, to + x * pixel_floats, pixel_floats, past_cache);
}

static void resize_line(const Resize *job, int64_t line, float *scratch) {
    Recipe down = line_recipe(job, line);
    const float *mixed = scratch;
    if (down.end - down.first == 1 && down.first->weight == 1)
        mixed = image_of(job, line) + down.first->input * down.step;
    else
        mix(down, image_of(job, line), scratch, down.step, false);
    Sink sink = {job->channels, job->to, .rows = (int64_t)job->batch * job->y.outputs * job->x.outputs};
    mix_pixels(&job->x, mixed, job->to + line * line_floats(job, job->x.outputs), job->channels,
               sink_goes_past_cache(&sink));
}

/* ---- Where a pixel would fill little of a vector, each lane gets a line instead ---- */

static bool is_narrow(const Resize *job) {
    return job->channels <= LANES / 2;
}

/* Between lines of `count` floats and `count` vectors, either way. It fetches `pace` floats for each vector.
 */
ALWAYS_INLINE void turn_lines(float *lines, int64_t line_count, float *vectors, int64_t count, bool to_lines,
                              const float *next, ptrdiff_t pace) {
    for (int64_t at = 0; at < count; at += LANES) {
        lane square[LANES];
        for (ptrdiff_t ahead = at * pace; ahead < (at + LANES) * pace; ahead += LINE_FLOATS)
            fetch_to_l2(next + ahead);
        UNROLL
        for (int row = 0; row < LANES; row++)
            square[row] = to_lines           ? lane_load(vectors + (at + row) * LANES)
                          : row < line_count ? lane_load_first(lines + row * count + at, count - at)
                                             : lane_of(0);
        lane_transpose(square);
        UNROLL
        for (int row = 0; row < LANES; row++)
            if (!to_lines)
                lane_store(vectors + (at + row) * LANES, square[row]);
            else if (row < line_count)
                lane_store_first(lines + row * count + at, square[row], count - at);
    }
}

/* Room for a vector's worth of lines. */
static int64_t band_floats(const Resize *job) {
    return round_up(line_floats(job, MAX(job->x.inputs, job->x.outputs)), LANES) * LANES;
}

static void resize_band(const Resize *job, Range lines, float *scratch) {
    int64_t inputs = line_floats(job, job->x.inputs), outputs = line_floats(job, job->x.outputs);
    float *turned = scratch + band_floats(job);
    for (int64_t line = lines.first; line < range_end(lines); line++)
        mix(line_recipe(job, line), image_of(job, line), scratch + (line - lines.first) * inputs, inputs,
            false);
    /* Memory would sit idle from here on, so the turns fetch about the lines that the next band reads. */
    int64_t share = MIN(divide_up((int64_t)LANES * job->y.inputs, 2 * job->y.outputs), 2 * LANES);
    const float *next = job->from + range_end(lines) * job->y.inputs / job->y.outputs * inputs;
    turn_lines(scratch, lines.count, turned, inputs, false, next, share);
    mix_pixels(&job->x, turned, scratch, job->channels * LANES, false);
    turn_lines(job->to + lines.first * outputs, lines.count, scratch, outputs, true, next + share * inputs,
               share * inputs / outputs);
}

/* ---- The primitives ---- */

static int64_t scratch_floats(const Resize *job) {
    return is_narrow(job) ? 2 * band_floats(job) : line_floats(job, job->x.inputs);
}

static void resize_task(void *context, int task, int thread) {
    const Work *work = context;
    const Resize job = *work->job;
    float *scratch = (float *)job.workspace + thread * thread_step(scratch_floats(&job));
    int together = is_narrow(&job) ? LANES : 1;
    Range lines = range_part((int64_t)job.batch * job.y.outputs, together, work->tasks, task);
    for (int64_t line = lines.first; line < range_end(lines); line += together)
        if (is_narrow(&job))
            resize_band(&job, range_block(line, LANES, range_end(lines)), scratch);
        else
            resize_line(&job, line, scratch);
}

size_t PRIMITIVE(resize_bytes)(Device *device, const Resize *job) {
    int64_t floats = scratch_floats(job);
    return (size_t)((pool_threads(device->pool) - 1) * thread_step(floats) + floats) * sizeof(float);
}

void PRIMITIVE(resize)(Device *device, const Resize *job) {
    int64_t lines = (int64_t)job->batch * job->y.outputs;
    int64_t pixels = lines * job->x.outputs + (int64_t)job->batch * job->y.inputs * job->x.inputs;
    Work work = {job, task_count(device, pixels * job->channels, lines)};
    pool_run(device->pool, work.tasks, resize_task, &work);
}
