/* ROI align. Each bin is the mean of a grid of bilinear samples, at least one for each cell of the map. */
#include "cpu/kernels/primitive.h"

#include "compute/box_formulas.h"

typedef struct {
    const RoiAlign *job;
    int tasks;
    int slices; /* of the channels, in backward */
} Work;

/* Adds a sample of the map to a bin, or with `adjoint` the bin to the map. */
ALWAYS_INLINE void add_sample(const float *from, float *to, const ptrdiff_t cells[4], const float weights[4],
                              int64_t width, bool adjoint) {
    lane bin = lane_load_first(adjoint ? from : to, width);
    UNROLL
    for (int corner = 0; corner < 4; corner++)
        if (adjoint)
            lane_store_first(to + cells[corner],
                             lane_load_first(to + cells[corner], width) + bin * weights[corner], width);
        else
            bin += lane_load_first(from + cells[corner], width) * weights[corner];
    if (!adjoint)
        lane_store_first(to, bin, width);
}

ALWAYS_INLINE void add_bin(const RoiAlign *job, Samples down, Samples across, const float *from, float *to,
                           int64_t channels, bool adjoint) {
    ptrdiff_t pixel = job->channels, line = pixel * job->width;
    for (int row = 0; row < down.count; row++)
        for (int column = 0; column < across.count; column++) {
            Between y = sample_at(down, row), x = sample_at(across, column);
            float scale = 1 / ((float)down.count * (float)across.count), upper = (1 - y.share) * scale,
                  lower = y.share * scale;
            ptrdiff_t cells[] = {y.low * line + x.low * pixel, y.low * line + x.high * pixel,
                                 y.high * line + x.low * pixel, y.high * line + x.high * pixel};
            float weights[] = {upper * (1 - x.share), upper * x.share, lower * (1 - x.share),
                               lower * x.share};
            int64_t at = 0;
            for (; at + LANES <= channels; at += LANES)
                add_sample(from + at, to + at, cells, weights, LANES, adjoint);
            if (at < channels)
                add_sample(from + at, to + at, cells, weights, channels % LANES, adjoint);
        }
}

/* `line` counts the rows of bins through all outputs. */
ALWAYS_INLINE void add_line(const RoiAlign *job, int64_t line, Range channels, bool adjoint) {
    int output = (int)(line / job->bin_rows);
    const float *box = box_of(job, output);
    int64_t map = (int64_t)map_of(job, output) * job->height * job->width * job->channels + channels.first;
    Samples down =
        samples_of(box[BOX_TOP], box[BOX_HEIGHT], job->height, job->bin_rows, (int)(line % job->bin_rows));
    for (int column = 0; column < job->bin_columns; column++) {
        Samples across = samples_of(box[BOX_LEFT], box[BOX_WIDTH], job->width, job->bin_columns, column);
        int64_t bin = (line * job->bin_columns + column) * job->channels + channels.first;
        add_bin(job, down, across, job->from + (adjoint ? bin : map), job->to + (adjoint ? map : bin),
                channels.count, adjoint);
    }
}

static void forward_task(void *context, int task, [[maybe_unused]] int thread) {
    const Work *work = context;
    const RoiAlign job = *work->job;
    int64_t line_floats = (int64_t)job.bin_columns * job.channels;
    Range lines = range_part((int64_t)job.outputs * job.bin_rows, 1, work->tasks, task);
    for (int64_t line = lines.first; line < range_end(lines); line++) {
        memset(job.to + line * line_floats, 0, (size_t)line_floats * sizeof(float));
        add_line(&job, line, (Range){0, job.channels}, false);
    }
}

/* A task has some channels of some maps to itself, so the sums do not depend on timing. */
static void backward_task(void *context, int task, [[maybe_unused]] int thread) {
    const Work *work = context;
    const RoiAlign job = *work->job;
    Range maps = range_part(job.maps, 1, work->tasks / work->slices, task / work->slices);
    Range channels = range_part(job.channels, LINE_FLOATS, work->slices, task % work->slices);
    int64_t pixels = (int64_t)job.height * job.width;
    for (int64_t pixel = maps.first * pixels; pixel < range_end(maps) * pixels; pixel++)
        memset(job.to + pixel * job.channels + channels.first, 0, (size_t)channels.count * sizeof(float));
    for (int64_t output = 0; output < job.outputs; output++) {
        int map = map_of(&job, (int)output);
        for (int row = 0; row < job.bin_rows && map >= maps.first && map < range_end(maps); row++)
            add_line(&job, output * job.bin_rows + row, channels, true);
    }
}

/* A bin is taken to have four samples. */
static int64_t effort(const RoiAlign *job) {
    return (int64_t)job->outputs * job->bin_rows * job->bin_columns * MAX(job->channels, LANES) * 16;
}

void PRIMITIVE(roi_align)(Device *device, const RoiAlign *job) {
    Work work = {job, task_count(device, effort(job), (int64_t)job->outputs * job->bin_rows)};
    pool_run(device->pool, work.tasks, forward_task, &work);
}

void PRIMITIVE(roi_align_backward)(Device *device, const RoiAlign *job) {
    int wanted = task_count(device, effort(job), pool_threads(device->pool)), groups = MIN(wanted, job->maps);
    int slices = (int)MIN(wanted / groups, divide_up(job->channels, LINE_FLOATS));
    Work work = {job, groups * slices, slices};
    pool_run(device->pool, work.tasks, backward_task, &work);
}
