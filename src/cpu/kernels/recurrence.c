/*
 * The loop over time of every recurrent layer. Tasks that each take some samples never wait for one another.
 * With few samples or large weights they take some columns instead, and meet at every step.
 */
#include "compute/recurrence_steps.h"
#include "cpu/kernels/cells.h"
#include "cpu/kernels/panels.h"

enum { MAX_MATRICES = 5 };

/* A matrix that every step multiplies by, and its packed copy. */
typedef struct {
    Strided from;
    float scale;
    Panels panels;
} Factor;

typedef struct Work Work;

/* What one task does of a step. */
typedef struct {
    const Work *work;
    int task;
    Range samples;
    Lookahead ahead;
} Share;

typedef void Phase(Share *share, int step);

struct Work {
    const Recurrence *job;
    bool backward;
    Factor factors[MAX_MATRICES]; /* forward has one for each gate, and backward one for all */
    int state_factors;            /* the projection comes after them */
    int64_t packed_floats;
    float *unprojected_gradients, *peephole_sums;
    int sample_parts, column_parts;
    Phase *phases[2]; /* of each step; the second reads all columns of the first's result, and may be null */
    int turns;
    int turn, phase; /* where the tasks are, if they meet */
};

static void add_factor(Work *work, int index, float *packed, Factor factor) {
    factor.panels.data = packed ? packed + work->packed_floats : nullptr;
    work->factors[index] = factor;
    work->packed_floats += panels_floats(factor.panels.depth, factor.panels.columns);
}

/* Without memory for the packed weights, it only counts. */
static Work work_for(const Recurrence *job, bool backward, float *packed) {
    const RecurrenceShape *shape = &job->shape;
    int units = shape->cell.units, gates = cell_gates(shape->cell);
    Work work = {job, backward, .state_factors = backward ? 1 : gates / units};
    Strided weights = {job->state_weights, gates, 1}, projection = {job->projection, shape->outputs, 1};
    for (int gate = 0; gate < work.state_factors; gate++)
        add_factor(
            &work, gate, packed,
            backward
                ? (Factor){strided_transposed(weights), shape->cell.feedback, {nullptr, gates, shape->fed}}
                : (Factor){packed ? strided_from(weights, 0, gate * units) : weights,
                           shape->cell.feedback,
                           {nullptr, shape->fed, units}});
    if (shape->projects)
        add_factor(&work, work.state_factors, packed,
                   backward ? (Factor){strided_transposed(projection), 1, {nullptr, shape->outputs, units}}
                            : (Factor){projection, 1, {nullptr, units, shape->outputs}});
    return work;
}

static Range columns_of(const Work *work, int task, int64_t columns) {
    return range_part(columns, PANEL, work->column_parts, task % work->column_parts);
}

static void pack_task(void *context, int task, [[maybe_unused]] int thread) {
    const Work *work = context;
    int count = work->state_factors + work->job->shape.projects;
    for (const Factor *factor = work->factors; factor < work->factors + count; factor++)
        pack_panels(factor->from, factor->scale, factor->panels,
                    columns_of(work, task, factor->panels.columns));
}

static void pack_weights(Device *device, Work *work) {
    work->column_parts = task_count(device, work->packed_floats, pool_threads(device->pool));
    pool_run(device->pool, work->column_parts, pack_task, work);
}

/* ---- One step ---- */

static Cells cells_at(const Work *work, int step) {
    return cells_of_step(work->job, step, work->unprojected_gradients, work->peephole_sums);
}

static void multiply_share(Share *share, CellRows a, int factor, CellRows c, bool accumulate) {
    Panels b = share->work->factors[factor].panels;
    Matrices product = {
        .rows = share->samples.count,
        .a = {a.data + share->samples.first * a.step, a.step, 1},
        .c = c.data + share->samples.first * c.step,
        .c_row = c.step,
        .accumulate = accumulate,
        .ahead = &share->ahead,
    };
    multiply_panels(&product, b, columns_of(share->work, share->task, b.columns));
}

/* Has the products fetch these rows, unless other tasks write to them too. */
static void fetch_meanwhile(Share *share, const CellRows *tensors, int count) {
    const Work *work = share->work;
    share->ahead.count = share->ahead.current = 0;
    for (int index = 0; work->column_parts == 1 && index < count; index++)
        lookahead_add(&share->ahead, tensors[index].data, share->samples,
                      tensors[index].step * (int64_t)sizeof(float));
    lookahead_pace(&share->ahead,
                   work->packed_floats / PANEL * divide_up(share->samples.count, tile_rows(PANEL_VECTORS)));
}

static void advance_cells(Share *share, int step) {
    const Recurrence *job = share->work->job;
    const RecurrenceShape *shape = &job->shape;
    int units = shape->cell.units;
    Cells cells = cells_at(share->work, step);
    const CellTensors *values = &cells.values;
    fetch_meanwhile(share,
                    (CellRows[]){values->output, values->memory,
                                 rows_at(shape, job->gates, step + 1, values->gates.step)},
                    3);
    CellRows fed = from_column(rows_at(shape, job->outputs, step, shape->outputs), shape->first_fed);
    int gates = share->work->state_factors;
    for (int turn = 0; turn < gates; turn++) {
        int gate =
            step % 2 ? gates - 1 - turn : turn; /* back and forth, to start with what is still in cache */
        multiply_share(share, fed, gate, from_column(values->state_gates, gate * units),
                       job->state_gates == job->gates);
    }
    cells_forward(&cells, share->samples, columns_of(share->work, share->task, units));
}

static void project(Share *share, int step) {
    const Recurrence *job = share->work->job;
    const RecurrenceShape *shape = &job->shape;
    CellRows outputs = rows_at(shape, job->outputs, (int64_t)step + shape->delay, shape->outputs);
    Range columns = columns_of(share->work, share->task, shape->outputs);
    if (job->projection_bias)
        matrix_copy(&(MatrixCopy){share->samples.count, columns.count, job->projection_bias + columns.first,
                                  0, outputs.data + share->samples.first * outputs.step + columns.first,
                                  outputs.step});
    multiply_share(share, rows_at(shape, job->unprojected, step, shape->cell.units),
                   share->work->state_factors, outputs, job->projection_bias != nullptr);
}

/* Completes the gradient of a step's outputs, with what they did to a later step's gates. */
static void feed_back(Share *share, int step) {
    const Recurrence *job = share->work->job;
    const RecurrenceShape *shape = &job->shape;
    int64_t later = (int64_t)step + shape->delay;
    if (later >= shape->steps)
        return;
    CellTensors next = cells_at(share->work, MAX(step, 0)).values;
    fetch_meanwhile(share,
                    (CellRows[]){next.gates, next.state_gates, next.previous,
                                 rows_at(shape, job->output_gradients, MAX(later - 1, 0), shape->outputs)},
                    4);
    multiply_share(
        share, rows_at(shape, job->state_gates, later, next.gates.step), 0,
        from_column(rows_at(shape, job->output_gradients, later, shape->outputs), shape->first_fed), true);
}

static void differentiate_cells(Share *share, int step) {
    const Recurrence *job = share->work->job;
    const RecurrenceShape *shape = &job->shape;
    if (step < 0)
        return;
    Cells cells = cells_at(share->work, step);
    if (shape->projects)
        multiply_share(share,
                       rows_at(shape, job->output_gradients, (int64_t)step + shape->delay, shape->outputs), 1,
                       cells.gradients.output, false);
    cells_backward(&cells, share->samples, columns_of(share->work, share->task, shape->cell.units),
                   share->task);
}

/* Without a projection, a task's outputs are its own units, and it need not wait between these two. */
static void step_back(Share *share, int step) {
    feed_back(share, step);
    differentiate_cells(share, step);
}

/* ---- All steps ---- */

static Share share_of(const Work *work, int task) {
    return (Share){work, task,
                   range_part(work->job->shape.batch, 1, work->sample_parts, task / work->column_parts)};
}

static void run_phase(Share *share, int turn, int phase) {
    const Work *work = share->work;
    work->phases[phase](share, work->backward ? work->job->shape.steps - 1 - turn : turn);
}

static int phase_count(const Work *work) {
    return work->phases[1] ? 2 : 1;
}

static void samples_task(void *context, int task, [[maybe_unused]] int thread) {
    const Work *work = context;
    Share share = share_of(work, task);
    for (int turn = 0; turn < work->turns; turn++)
        for (int phase = 0; phase < phase_count(work); phase++)
            run_phase(&share, turn, phase);
}

static void phase_task(void *context, int task, [[maybe_unused]] int thread) {
    const Work *work = context;
    Share share = share_of(work, task);
    run_phase(&share, work->turn, work->phase);
}

/* Roughly the cycles of a step. With few rows, the products wait for the weights. */
static double step_cycles(const Work *work, int sample_parts, int column_parts) {
    enum { FLOATS_IN_L2 = 192 << 10, MEETING = 2000, SHARED_LINE = 8 };
    const RecurrenceShape *shape = &work->job->shape;
    int64_t panels = divide_up(shape->cell.units, PANEL);
    double floats = (double)work->packed_floats * (double)divide_up(panels, column_parts) / (double)panels;
    double rows = (double)divide_up(shape->batch, sample_parts);
    double cycles = MAX(floats * rows / (2 * LANES), floats / (floats <= FLOATS_IN_L2 ? 12 : 5));
    double shared = rows * (work->backward ? cell_gates(shape->cell) : shape->fed) / LINE_FLOATS;
    return cycles + (column_parts > 1 ? phase_count(work) * MEETING + shared * SHARED_LINE : 0);
}

static void choose_parts(const Device *device, Work *work) {
    const RecurrenceShape *shape = &work->job->shape;
    double effort = (double)shape->steps * shape->batch *
                    ((double)work->packed_floats / 16 + 4 * cell_gates(shape->cell));
    int threads = task_count(device, (int64_t)MIN(effort, 1e18), pool_threads(device->pool));
    double least = INFINITY;
    for (int across = 1; across <= threads; across++) {
        int down = MIN(threads / across, shape->batch);
        double cycles = step_cycles(work, down, across);
        if (cycles < least) {
            least = cycles;
            work->sample_parts = down;
            work->column_parts = across;
        }
    }
}

static void run_steps(Device *device, Work *work) {
    choose_parts(device, work);
    int tasks = work->sample_parts * work->column_parts;
    if (work->column_parts == 1) {
        pool_run(device->pool, tasks, samples_task, work);
        return;
    }
    for (work->turn = 0; work->turn < work->turns; work->turn++)
        for (work->phase = 0; work->phase < phase_count(work); work->phase++)
            pool_run(device->pool, tasks, phase_task, work);
}

static int64_t unprojected_floats(const RecurrenceShape *shape) {
    return round_up((int64_t)shape->batch * shape->cell.units, LINE_FLOATS);
}

RecurrenceBytes PRIMITIVE(recurrence_bytes)(Device *device, const RecurrenceShape *shape) {
    Recurrence job = {*shape};
    int64_t forward = work_for(&job, false, nullptr).packed_floats;
    if (!shape->training)
        return (RecurrenceBytes){0, (size_t)forward * sizeof(float)};
    int64_t backward = work_for(&job, true, nullptr).packed_floats + unprojected_floats(shape) +
                       peephole_sums_floats(shape->cell, pool_threads(device->pool));
    return (RecurrenceBytes){(size_t)MAX(forward, backward) * sizeof(float), 0};
}

void PRIMITIVE(recurrence_prepare)(Device *device, const Recurrence *job) {
    Work work = work_for(job, false, job->prepared);
    pack_weights(device, &work);
}

void PRIMITIVE(recur)(Device *device, const Recurrence *job) {
    Work work = work_for(job, false, job->prepared ? job->prepared : job->workspace);
    if (!job->prepared)
        pack_weights(device, &work);
    work.phases[0] = advance_cells;
    work.phases[1] = job->shape.projects ? project : nullptr;
    work.turns = job->shape.steps;
    run_steps(device, &work);
}

void PRIMITIVE(recur_backward)(Device *device, const Recurrence *job) {
    const RecurrenceShape *shape = &job->shape;
    Work work = work_for(job, true, job->workspace);
    pack_weights(device, &work);
    work.unprojected_gradients = (float *)job->workspace + work.packed_floats;
    work.peephole_sums = work.unprojected_gradients + unprojected_floats(shape);
    work.phases[0] = shape->projects ? feed_back : step_back;
    work.phases[1] = shape->projects ? differentiate_cells : nullptr;
    work.turns = shape->steps + (job->reaches_start ? shape->delay : 0);
    Cells cells = cells_at(&work, 0);
    clear_peephole_sums(&cells, pool_threads(device->pool));
    run_steps(device, &work);
    gather_peephole_sums(&cells, pool_threads(device->pool));
}
