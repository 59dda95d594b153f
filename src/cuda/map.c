/* Turns a Map into passes for its kernels. */
#include "compute/map_space.h"
#include "cuda/map_pass.h"

static void add_axis(MapPass *pass, const View views[MAP_VIEWS], int axis) {
    bool innermost = axis == views->rank - 1;
    bool folds = views[pass->results->view].strides[axis] == 0 && views->sizes[axis] > 1;
    MapAxes *axes = folds ? &pass->folded : &pass->kept;
    int run = innermost ? MAP_RUN : 1, place = axes->rank++;
    axes->sizes[place] = (uint32_t)divide_up(views->sizes[axis], run);
    axes->count *= axes->sizes[place];
    for (int view = 0; view < MAP_VIEWS; view++)
        axes->strides[place][view] = (uint32_t)(views[view].strides[axis] * run);
    if (!innermost)
        return;
    axes->strides[place][AT_INNERMOST] = MAP_RUN;
    pass->innermost_folds = folds;
    pass->innermost_size = (uint32_t)views->sizes[axis];
    for (int view = 0; view < MAP_VIEWS; view++)
        pass->innermost_strides[view] = (int32_t)views[view].strides[axis];
}

/* For a pass that has its results. */
static void finish_and_run(Device *device, const Map *job, const View *space, MapPass *pass) {
    View views[MAP_VIEWS];
    for (int index = 0; index < MAP_INPUTS; index++) {
        static const MapOperand unused = {};
        const MapOperand *input = index < formula_inputs(job->formula) ? &job->inputs[index] : &unused;
        spread_view(&input->view, space, &views[index]);
        pass->data[index] = input->data ? input->data + input->view.offset : nullptr;
        pass->constants[index] = input->constant;
    }
    spread_view(&job->view, space, &views[AT_OUTPUT]);
    simplify_by_largest(views, MAP_VIEWS);
    for (int axis = views->rank - 1; axis >= 0; axis--)
        add_axis(pass, views, axis);
    if (view_count(*space) > 0)
        run_map_pass(device, pass);
}

static MapPass start_pass(const Map *job) {
    return (MapPass){job->formula,        job->activation,   FOLD_SUM,        job->p,           job->q,
                     .gradient_scale = 1, .result_scale = 1, .kept.count = 1, .folded.count = 1};
}

static void map_values(Device *device, const Map *job) {
    View space;
    find_space(job, &space);
    MapPass pass = start_pass(job);
    pass.fold = job->fold;
    pass.result_scale = fold_scale(job, &space);
    pass.results[pass.result_count++] =
        (MapResult){job->output + job->view.offset, AT_OUTPUT, job->accumulate};
    finish_and_run(device, job, &space, &pass);
}

/* The real parts of complex numbers, or with a `part` of 1 the imaginary ones. */
static View complex_parts(View view, int part) {
    return view_narrow(view, view.rank - 1, part, view.sizes[view.rank - 1] / 2, 2);
}

/* A pass for each of the four real products. A p of -1 conjugates the second factor. */
static void multiply_complex(Device *device, const Map *job) {
    for (int second = 0; second < 2; second++)
        for (int first = 0; first < 2; first++) {
            Map term = *job;
            term.formula = MAP_PRODUCT;
            term.inputs[0].view = complex_parts(job->inputs[0].view, first);
            term.inputs[1].view = complex_parts(job->inputs[1].view, second);
            term.inputs[2] = constant_operand(!second ? 1 : first ? -job->p : job->p);
            term.view = complex_parts(job->view, first ^ second);
            term.accumulate |= second;
            map_values(device, &term);
        }
}

void cuda_map(Device *device, const Map *job) {
    if (job->formula == MAP_COMPLEX_MUL)
        multiply_complex(device, job);
    else
        map_values(device, job);
}

void cuda_map_backward(Device *device, const Map *job) {
    View space;
    find_space(job, &space);
    GradientPass passes[MAP_INPUTS];
    int count = find_gradient_passes(job, &space, passes);
    for (const GradientPass *wanted = passes; wanted < passes + count; wanted++) {
        MapPass pass = start_pass(job);
        pass.data[AT_OUTPUT] = job->output_gradient ? job->output_gradient + job->view.offset : nullptr;
        pass.constants[AT_OUTPUT] = job->loss_scale;
        pass.gradient_scale = fold_scale(job, &space);
        for (const int *index = wanted->inputs; index < wanted->inputs + wanted->count; index++) {
            const MapOperand *input = &job->inputs[*index];
            pass.results[pass.result_count++] =
                (MapResult){input->gradient + input->view.offset, *index, input->accumulate};
        }
        finish_and_run(device, job, &space, &pass);
    }
}
