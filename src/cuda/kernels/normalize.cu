/*
 * Layer, group and RMS norms. A set of rows lies in one piece, so one team measures it and then writes it.
 * Sets of columns take three kernels: sums down the columns, sums over each set, and the writing. What is
 * known of a set is stored for each of its lines, which are rows or columns as the sets go.
 */
#include "cuda/kernels/pack.h"
#include "cuda/kernels/team.h"

#include "compute/normalize_formulas.h"

/* Of x and its square, or of a gradient and that times the normal x. Doubles give a variance in one pass. */
typedef struct {
    alignas(16) double first;
    double second;
} Totals;

/* The first two are the job's statistics. The others are the means of a set's Totals of gradients. */
typedef enum { MEAN, INVERSE_DEVIATION, FIRST, SECOND, LINE_ARRAYS } LineArray;

typedef struct {
    Normalize job;
    bool backward, wide;
    uint32_t rows, columns, group, all_rows, packs; /* the packs are those of a row */
    double set_share;                               /* one over a set's number of values */
    float *of_line[LINE_ARRAYS];
    Totals *partials;
    /* Of the kernel at hand. */
    Team team;
    uint32_t count, parts;
} Work;

#define WITH_WIDTH(work, function) ((work)->wide ? function(work, WIDE) : function(work, 1))
/* A team without an index has no items. */
#define EACH_ITEM(work, index, item, items)                                                  \
    for (uint32_t item = member_of((work)->team); (index) < (work)->count && item < (items); \
         item += (work)->team.size)

FORMULA double add_doubles(Fold, double one, double other) {
    return one + other;
}

TEAM_REDUCTION(double, team_fold_doubles, add_doubles)

FORMULA Totals team_totals(Team team, Totals own) {
    own.first = team_fold_doubles(team, FOLD_SUM, own.first);
    own.second = team_fold_doubles(team, FOLD_SUM, own.second);
    return own;
}

FORMULA void add_terms(Totals *totals, double term, double factor) {
    totals->first += term;
    totals->second += term * factor;
}

/* ---- One pack ---- */

typedef struct {
    uint32_t at, line, weight;
} Spot;

/* The rows count through all matrices. */
FORMULA Spot spot_at(const Work *work, uint32_t row, uint32_t column) {
    Spot spot = {row * work->columns + column,
                 work->job.sets_of_columns ? row / work->rows * work->columns + column : row,
                 work->job.weights_of_rows ? row % work->rows : column};
    return spot;
}

FORMULA Pack load_along(const float *vector, uint32_t at, bool goes_by_columns, int width) {
    return goes_by_columns ? load_pack(vector, at, TYPE_F32, width) : pack_of(vector[at]);
}

FORMULA Pack line_values(const Work *work, LineArray which, Spot spot, int width) {
    return load_along(work->of_line[which], spot.line, work->job.sets_of_columns, width);
}

FORMULA Pack learned_values(const Work *work, const float *vector, Spot spot, int width, float otherwise) {
    return vector ? load_along(vector, spot.weight, !work->job.weights_of_rows, width) : pack_of(otherwise);
}

FORMULA Pack weights_at(const Work *work, Spot spot, int width) {
    return learned_values(work, work->job.weight, spot, width, work->job.gain);
}

FORMULA Pack gradients_at(const Work *work, Spot spot, int width) {
    return load_pack(work->job.output_gradient, spot.at, TYPE_F32, width);
}

FORMULA Pack normal_values(const Work *work, Spot spot, int width, Pack means, Pack inverses) {
    Pack x = load_pack(work->job.input, spot.at, TYPE_F32, width);
    EACH_VALUE (width)
        x.values[value] = (x.values[value] - means.values[value]) * inverses.values[value];
    return x;
}

FORMULA Pack normal_by_statistics(const Work *work, Spot spot, int width) {
    return normal_values(work, spot, width, line_values(work, MEAN, spot, width),
                         line_values(work, INVERSE_DEVIATION, spot, width));
}

FORMULA void write_output(const Work *work, Spot spot, int width, Pack normal) {
    Pack weights = weights_at(work, spot, width),
         biases = learned_values(work, work->job.bias, spot, width, 0);
    EACH_VALUE (width)
        normal.values[value] = normal.values[value] * weights.values[value] + biases.values[value];
    store_pack(work->job.output, spot.at, TYPE_F32, width, normal);
}

FORMULA void write_gradient(const Work *work, Spot spot, int width, Pack means, Pack inverses, Pack firsts,
                            Pack seconds) {
    Pack x = normal_values(work, spot, width, means, inverses);
    Pack gradients = gradients_at(work, spot, width), weights = weights_at(work, spot, width);
    EACH_VALUE (width) {
        float through_set = firsts.values[value] + x.values[value] * seconds.values[value];
        x.values[value] =
            (gradients.values[value] * weights.values[value] - through_set) * inverses.values[value];
    }
    store_pack(work->job.input_gradient, spot.at, TYPE_F32, width, x);
}

/* ---- One set ---- */

/* For two neighbouring LineArrays. */
typedef struct {
    float first, second;
} Pair;

FORMULA Pair statistics_of(const Work *work, Totals totals) {
    double mean = work->job.centers ? totals.first * work->set_share : 0;
    Pair pair = {(float)mean,
                 inverse_deviation_of(&work->job, (float)(totals.second * work->set_share - mean * mean))};
    return pair;
}

FORMULA Pair gradient_means_of(const Work *work, Pair sums, float inverse_deviation) {
    float share = (float)work->set_share;
    Pair pair = {work->job.centers ? sums.first * share : 0,
                 unless_at_floor(&work->job, inverse_deviation, sums.second * share)};
    return pair;
}

FORMULA void store_in_lines(const Work *work, uint32_t set, LineArray which, Pair pair) {
    EACH_ITEM (work, set, line, work->group) {
        work->of_line[which][set * work->group + line] = pair.first;
        work->of_line[which + 1][set * work->group + line] = pair.second;
    }
}

FORMULA float statistic_of_set(const Work *work, LineArray which, uint32_t set) {
    return set < work->count ? work->of_line[which][set * work->group] : 0;
}

/* ---- Sets of rows, with a team for each ---- */

FORMULA Spot spot_in_set(const Work *work, uint32_t set, uint32_t pack, int width) {
    uint32_t row = work->group > 1 ? pack / work->packs : 0;
    return spot_at(work, set * work->group + row, (pack - row * work->packs) * width);
}

FORMULA void forward_rows(const Work *work, int width) {
    uint32_t packs = work->group * work->packs;
    EACH_TEAM_INDEX (work->team, set, work->count) {
        Totals own = {0, 0};
        EACH_ITEM (work, set, pack, packs) {
            Pack x = load_pack(work->job.input, (set * packs + pack) * width, TYPE_F32, width);
            EACH_VALUE (width)
                add_terms(&own, x.values[value], x.values[value]);
        }
        Pair found = statistics_of(work, team_totals(work->team, own));
        store_in_lines(work, set, MEAN, found);
        EACH_ITEM (work, set, pack, packs) {
            Spot spot = spot_in_set(work, set, pack, width);
            write_output(work, spot, width,
                         normal_values(work, spot, width, pack_of(found.first), pack_of(found.second)));
        }
    }
}

KERNEL(normalize_rows, Work, work) {
    WITH_WIDTH(work, forward_rows);
}

/* Adds up the same member's sums over the block's teams, and leaves them as the block's part. */
FORMULA void store_column_sums(const Work *work, int width, Pack bias_sums, Pack weight_sums) {
    Team across = {BLOCK_THREADS / work->team.size, work->team.size};
    EACH_VALUE (width) {
        Totals totals = {team_fold(across, FOLD_SUM, bias_sums.values[value]), 0};
        totals.second = team_fold(across, FOLD_SUM, weight_sums.values[value]);
        if (threadIdx.x < work->packs)
            work->partials[blockIdx.x * work->columns + threadIdx.x * width + value] = totals;
    }
}

/* With parts, a member always has the same columns, and sums the gradients of their weights on the way. */
FORMULA void backward_rows(const Work *work, int width) {
    uint32_t packs = work->group * work->packs;
    Pack bias_sums = pack_of(0), weight_sums = pack_of(0);
    EACH_TEAM_INDEX (work->team, set, work->count) {
        float inverse = statistic_of_set(work, INVERSE_DEVIATION, set);
        Pack means = pack_of(statistic_of_set(work, MEAN, set));
        Pair sums = {0, 0};
        EACH_ITEM (work, set, pack, packs) {
            Spot spot = spot_in_set(work, set, pack, width);
            Pack gradients = gradients_at(work, spot, width), weights = weights_at(work, spot, width);
            Pack x = normal_values(work, spot, width, means, pack_of(inverse));
            EACH_VALUE (width) {
                float gradient = gradients.values[value], product = gradient * x.values[value];
                sums.first += gradient * weights.values[value];
                sums.second += product * weights.values[value];
                bias_sums.values[value] += gradient;
                weight_sums.values[value] += product;
            }
        }
        sums.first = team_fold(work->team, FOLD_SUM, sums.first);
        sums.second = team_fold(work->team, FOLD_SUM, sums.second);
        Pair found = gradient_means_of(work, sums, inverse);
        EACH_ITEM (work, set, pack, work->job.input_gradient ? packs : 0)
            write_gradient(work, spot_in_set(work, set, pack, width), width, means, pack_of(inverse),
                           pack_of(found.first), pack_of(found.second));
    }
    if (work->parts > 0)
        store_column_sums(work, width, bias_sums, weight_sums);
}

KERNEL(normalize_rows_backward, Work, work) {
    WITH_WIDTH(work, backward_rows);
}

/* ---- Sums along one line ---- */

/* A row's weight must be applied here. A column's can wait, so that the sums serve its gradient too. */
FORMULA void add_down(const Work *work, Spot spot, int width, Totals totals[WIDE]) {
    Pack x = work->backward ? normal_by_statistics(work, spot, width)
                            : load_pack(work->job.input, spot.at, TYPE_F32, width);
    Pack terms = work->backward ? gradients_at(work, spot, width) : x;
    float weight = work->backward && work->job.weights_of_rows ? weights_at(work, spot, 1).values[0] : 1;
    EACH_VALUE (width)
        add_terms(&totals[value], terms.values[value] * weight, x.values[value]);
}

/* Leaves (matrices, parts, columns) partial Totals. A team has a pack of them. */
FORMULA void sum_down(const Work *work, int width) {
    uint32_t member = member_of(work->team), members = work->team.size;
    EACH_TEAM_INDEX (work->team, index, work->count) {
        uint32_t column = index % work->packs * width, slab = index / work->packs;
        uint32_t first_row = slab / work->parts * work->rows, rows = index < work->count ? work->rows : 0;
        Totals own[WIDE] = {{0, 0}};
        for (uint32_t row = slab % work->parts * members + member; row < rows; row += work->parts * members)
            add_down(work, spot_at(work, first_row + row, column), width, own);
        EACH_VALUE (width) {
            Totals totals = team_totals(work->team, own[value]);
            if (member == 0 && rows > 0)
                work->partials[(int64_t)index * width + value] = totals;
        }
    }
}

KERNEL(sum_columns, Work, work) {
    WITH_WIDTH(work, sum_down);
}

/* Leaves (matrices, rows) partial Totals, for the gradients of the rows' weights. */
FORMULA void sum_across(const Work *work, int width) {
    EACH_TEAM_INDEX (work->team, row, work->count) {
        Totals own = {0, 0};
        EACH_ITEM (work, row, pack, work->packs) {
            Spot spot = spot_at(work, row, pack * width);
            Pack x = normal_by_statistics(work, spot, width), gradients = gradients_at(work, spot, width);
            EACH_VALUE (width)
                add_terms(&own, gradients.values[value], x.values[value]);
        }
        Totals totals = team_totals(work->team, own);
        if (member_of(work->team) == 0 && row < work->count)
            work->partials[row] = totals;
    }
}

KERNEL(sum_rows, Work, work) {
    WITH_WIDTH(work, sum_across);
}

/* From (parts, weights) partial Totals. */
KERNEL(sum_weight_gradients, Work, work) {
    const Normalize *job = &work->job;
    EACH_TEAM_INDEX (work->team, weight, work->count) {
        Totals own = {0, 0};
        EACH_ITEM (work, weight, part, work->parts) {
            Totals partial = work->partials[part * work->count + weight];
            own.first += partial.first;
            own.second += partial.second;
        }
        Totals totals = team_totals(work->team, own);
        bool writes = member_of(work->team) == 0 && weight < work->count;
        if (writes && job->bias_gradient)
            job->bias_gradient[weight] =
                (float)totals.first + (job->accumulate ? job->bias_gradient[weight] : 0);
        if (writes && job->weight_gradient)
            job->weight_gradient[weight] =
                (float)totals.second + (job->accumulate ? job->weight_gradient[weight] : 0);
    }
}

/* ---- Sets of columns ---- */

/* From what sum_columns left. */
KERNEL(sum_column_sets, Work, work) {
    const Normalize *job = &work->job;
    EACH_TEAM_INDEX (work->team, set, work->count) {
        uint32_t matrix = set * work->group / work->columns, first_column = set * work->group % work->columns;
        Totals own = {0, 0};
        EACH_ITEM (work, set, item, work->parts * work->group) {
            uint32_t column = first_column + item % work->group;
            Totals partial =
                work->partials[(matrix * work->parts + item / work->group) * work->columns + column];
            float weight = !work->backward || job->weights_of_rows ? 1
                           : job->weight                           ? job->weight[column]
                                                                   : job->gain;
            own.first += partial.first * weight;
            own.second += partial.second * weight;
        }
        Totals totals = team_totals(work->team, own);
        Pair sums = {(float)totals.first, (float)totals.second};
        if (work->backward)
            store_in_lines(work, set, FIRST,
                           gradient_means_of(work, sums, statistic_of_set(work, INVERSE_DEVIATION, set)));
        else
            store_in_lines(work, set, MEAN, statistics_of(work, totals));
    }
}

FORMULA void write_packs(const Work *work, int width) {
    EACH_INDEX (index, work->all_rows * work->packs) {
        Spot spot = spot_at(work, index / work->packs, index % work->packs * width);
        Pack means = line_values(work, MEAN, spot, width),
             inverses = line_values(work, INVERSE_DEVIATION, spot, width);
        if (work->backward)
            write_gradient(work, spot, width, means, inverses, line_values(work, FIRST, spot, width),
                           line_values(work, SECOND, spot, width));
        else
            write_output(work, spot, width, normal_values(work, spot, width, means, inverses));
    }
}

KERNEL(write_column_sets, Work, work) {
    WITH_WIDTH(work, write_packs);
}

/* ---- Planning ---- */

static int64_t lines_of(const Normalize *job) {
    return job->matrices * (job->sets_of_columns ? job->columns : job->rows);
}

static size_t line_array_bytes(const Normalize *job) {
    return sizeof(float) * (size_t)round_up(lines_of(job), WIDE);
}

static Work sizes_of(const Normalize *job, bool wide) {
    Work work = {*job, false, wide, (uint32_t)job->rows, (uint32_t)job->columns, (uint32_t)job->group};
    work.all_rows = (uint32_t)(job->matrices * job->rows);
    work.packs = work.columns / (wide ? WIDE : 1);
    work.set_share = 1 / (double)((job->sets_of_columns ? job->rows : job->columns) * job->group);
    return work;
}

static bool is_wide(const Normalize *job) {
    const void *tensors[] = {job->weight,     job->bias,      job->input,           job->output,
                             job->statistics, job->workspace, job->output_gradient, job->input_gradient};
    bool wide = job->columns % WIDE == 0;
    for (int index = 0; index < COUNT_OF(tensors); index++)
        wide &= (uintptr_t)tensors[index] % sizeof(Quad) == 0;
    return wide;
}

/* The workspace holds the line arrays, and then the partial sums. */
static Work work_of(const Normalize *job, bool backward) {
    Work work = sizes_of(job, is_wide(job));
    work.backward = backward;
    for (int which = 0; which < LINE_ARRAYS; which++) {
        void *home = which < FIRST && job->statistics ? job->statistics : job->workspace;
        work.of_line[which] = (float *)((char *)home + which * line_array_bytes(job));
    }
    work.partials = (Totals *)((char *)job->workspace + LINE_ARRAYS * line_array_bytes(job));
    return work;
}

/* A team for each of `count` runs of neighbouring items. */
static void plan_runs(Device *device, Work *work, int64_t count, int64_t length) {
    work->team = adjacent_team(length, items_for_each(device, count * length));
    work->count = (uint32_t)count;
}

static void plan_row_sets(Device *device, Work *work) {
    plan_runs(device, work, work->all_rows / work->group, (int64_t)work->group * work->packs);
    work->parts = 0;
}

static bool sums_weights_on_the_way(const Work *work) {
    return !work->job.sets_of_columns && !work->job.weights_of_rows && work->group == 1 &&
           work->packs <= BLOCK_THREADS;
}

static void plan_summing_row_sets(Device *device, Work *work) {
    work->team.size = threads_for(work->packs);
    work->team.spacing = 1;
    work->count = work->all_rows;
    work->parts = (uint32_t)MIN(blocks_for_teams(device, work->team, work->count), resident_blocks(device));
}

static void plan_column_sums(Device *device, Work *work) {
    int64_t columns = work->job.matrices * work->packs;
    work->team = interleaved_team(work->rows, items_for_each(device, columns * work->rows), work->packs);
    work->parts = (uint32_t)shares_for(device, work->team, columns, work->rows);
    work->count = (uint32_t)(columns * work->parts);
}

static int64_t partials_needed(Device *device, Work work) {
    const Normalize *job = &work.job;
    int64_t of_rows = job->weights_of_rows ? work.all_rows : 0;
    if (job->weights_of_rows && !job->sets_of_columns)
        return of_rows;
    if (sums_weights_on_the_way(&work)) {
        plan_summing_row_sets(device, &work);
        return work.parts * job->columns;
    }
    plan_column_sums(device, &work);
    return MAX(of_rows, job->matrices * work.parts * job->columns);
}

NormalizeBytes cuda_normalize_bytes(Device *device, const Normalize *job) {
    int64_t narrow = partials_needed(device, sizes_of(job, false));
    int64_t wide = partials_needed(device, sizes_of(job, job->columns % WIDE == 0));
    NormalizeBytes bytes = {FIRST * line_array_bytes(job),
                            LINE_ARRAYS * line_array_bytes(job) + sizeof(Totals) * (size_t)MAX(narrow, wide)};
    return bytes;
}

/* ---- Launchers ---- */

#define LAUNCH_TEAMS(device, kernel, work) \
    LAUNCH(device, kernel, blocks_for_teams(device, (work)->team, (work)->count), work)

static void run_column_sets(Device *device, Work *work) {
    plan_column_sums(device, work);
    LAUNCH_TEAMS(device, sum_columns, work);
    if (work->backward && !work->job.input_gradient)
        return;
    plan_runs(device, work, lines_of(&work->job) / work->group, (int64_t)work->parts * work->group);
    LAUNCH_TEAMS(device, sum_column_sets, work);
    LAUNCH(device, write_column_sets, blocks_for(device, (int64_t)work->all_rows * work->packs), work);
}

void cuda_normalize(Device *device, const Normalize *job) {
    Work work = work_of(job, false);
    if (job->sets_of_columns) {
        run_column_sets(device, &work);
        return;
    }
    plan_row_sets(device, &work);
    LAUNCH_TEAMS(device, normalize_rows, &work);
}

static void run_input_gradient(Device *device, Work *work) {
    if (work->job.sets_of_columns) {
        run_column_sets(device, work);
    } else if (work->job.input_gradient) {
        plan_row_sets(device, work);
        LAUNCH_TEAMS(device, normalize_rows_backward, work);
    }
}

/* Gives how many partial sums each weight has then. Sets of columns have left those of columns already. */
static int64_t run_weight_sums(Device *device, Work *work) {
    if (work->job.weights_of_rows) {
        plan_runs(device, work, work->all_rows, work->packs);
        LAUNCH_TEAMS(device, sum_rows, work);
        return work->job.matrices;
    }
    if (!work->job.sets_of_columns) {
        plan_column_sums(device, work);
        LAUNCH_TEAMS(device, sum_columns, work);
    }
    return work->job.matrices * work->parts;
}

static void run_weight_gradients(Device *device, Work *work, int64_t parts) {
    work->parts = (uint32_t)parts;
    work->count = work->job.weights_of_rows ? work->rows : work->columns;
    work->team = interleaved_team(parts, items_for_each(device, parts * work->count), MIN(work->count, 4));
    LAUNCH_TEAMS(device, sum_weight_gradients, work);
}

void cuda_normalize_backward(Device *device, const Normalize *job) {
    Work work = work_of(job, true);
    bool learns = job->weight_gradient || job->bias_gradient;
    if (learns && sums_weights_on_the_way(&work)) {
        plan_summing_row_sets(device, &work);
        LAUNCH(device, normalize_rows_backward, (int)work.parts, &work);
        run_weight_gradients(device, &work, work.parts);
        return;
    }
    run_input_gradient(device, &work);
    if (learns)
        run_weight_gradients(device, &work, run_weight_sums(device, &work));
}
