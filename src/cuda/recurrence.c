/* The loop over time. A step is a product and a kernel of cells, and one more product if it projects. */
#include "compute/recurrence_steps.h"
#include "cuda/sequence.h"

/* One step's rows times a matrix of weights, or times its transpose. */
typedef struct {
    const float *weights;
    int inputs, outputs;
    float scale;
    bool transposed;
} Connection;

static Connection feedback_of(const Recurrence *job) {
    const RecurrenceShape *shape = &job->shape;
    return (Connection){job->state_weights, shape->fed, cell_gates(shape->cell), shape->cell.feedback};
}

static Connection projection_of(const Recurrence *job) {
    return (Connection){job->projection, job->shape.cell.units, job->shape.outputs, 1};
}

static Connection reversed(Connection connection) {
    return (Connection){connection.weights, connection.outputs, connection.inputs, connection.scale, true};
}

static void pass_through(Device *device, const Recurrence *job, Connection connection, CellRows from,
                         CellRows to, bool adds) {
    cuda_matmul(device,
                &(Matmul){job->shape.batch, connection.outputs, connection.inputs, from.data,
                          connection.weights, to.data, .transpose_b = connection.transposed,
                          .alpha = connection.scale, .beta = adds, .a_step = from.step, .c_step = to.step});
}

/* Of the outputs or their gradients: the part that goes into this step's gates, and the part that it makes.
 */
static CellRows fed_rows(const RecurrenceShape *shape, float *outputs, int64_t step) {
    return from_column(rows_at(shape, outputs, step, shape->outputs), shape->first_fed);
}

static CellRows made_rows(const RecurrenceShape *shape, float *outputs, int64_t step) {
    return rows_at(shape, outputs, step + shape->delay, shape->outputs);
}

static size_t unprojected_floats(const RecurrenceShape *shape) {
    return shape->projects ? (size_t)shape->batch * (size_t)shape->cell.units : 0;
}

RecurrenceBytes cuda_recurrence_bytes(Device *device, const RecurrenceShape *shape) {
    size_t backward = unprojected_floats(shape) * sizeof(float) + cuda_cells_bytes(device, &shape->cell);
    return (RecurrenceBytes){shape->training ? backward : 0, 0};
}

/* The products take the weights as they are. */
void cuda_recurrence_prepare(Device *, const Recurrence *) {
}

static void start_from_bias(Device *device, const Recurrence *job) {
    const RecurrenceShape *shape = &job->shape;
    int64_t rows = (int64_t)shape->steps * shape->batch, width = shape->outputs;
    cuda_copy(device, &(Copy){job->projection_bias,
                              {2, {rows, width}, {0, 1}},
                              made_rows(shape, job->outputs, 0).data,
                              {2, {rows, width}, {width, 1}}});
}

void cuda_recur(Device *device, const Recurrence *job) {
    const RecurrenceShape *shape = &job->shape;
    if (job->projection_bias)
        start_from_bias(device, job);
    for (int step = 0; step < shape->steps; step++) {
        Cells cells = cells_of_step(job, step, nullptr, nullptr);
        pass_through(device, job, feedback_of(job), fed_rows(shape, job->outputs, step),
                     cells.values.state_gates, job->state_gates == job->gates);
        cuda_step_cells(device, &cells);
        if (shape->projects)
            pass_through(device, job, projection_of(job), cells.values.output,
                         made_rows(shape, job->outputs, step), job->projection_bias != nullptr);
    }
}

static Cells cells_going_back(const Recurrence *job, int step) {
    float *workspace = job->workspace;
    return cells_of_step(job, step, workspace,
                         workspace ? workspace + unprojected_floats(&job->shape) : nullptr);
}

void cuda_recur_backward(Device *device, const Recurrence *job) {
    const RecurrenceShape *shape = &job->shape;
    Cells first = cells_going_back(job, 0);
    clear_peephole_slots(device, &first);
    for (int step = shape->steps - 1; step >= 0; step--) {
        Cells cells = cells_going_back(job, step);
        if (shape->projects)
            pass_through(device, job, reversed(projection_of(job)),
                         made_rows(shape, job->output_gradients, step), cells.gradients.output, false);
        differentiate_cells(device, &cells);
        if (step >= shape->delay || job->reaches_start)
            pass_through(device, job, reversed(feedback_of(job)), cells.gradients.state_gates,
                         fed_rows(shape, job->output_gradients, step), true);
    }
    gather_peephole_slots(device, &first);
}
