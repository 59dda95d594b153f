/*
 * Element-wise formulas and reductions. A unit is a position on the axes that are kept, and a step is one on
 * those that fold. Without a fold a thread takes a unit; with one, a team shares out the unit's steps.
 */
#include "cuda/kernels/pack.h"
#include "cuda/kernels/team.h"

typedef struct {
    alignas(16) float values[MAP_RUN];
} Run;

FORMULA Run run_of(float each) {
    Run run = {{each, each, each, each}};
    return run;
}

/* ---- The formula tables, with a loop for each entry ---- */

typedef struct {
    Run of[MAP_VIEWS];
} Operands;

#define LOOP(expression)                                                                \
    EACH_VALUE (MAP_RUN) {                                                              \
        [[maybe_unused]] lane a = first.values[value], x = a, b = second.values[value], \
                              c = third.values[value];                                  \
        result.values[value] = (expression);                                            \
    }                                                                                   \
    break;

/* clang-format off */
#define FIRST(first, ...) first
#define VALUE_LOOP(id, inputs, ...)                    case MAP_##id: LOOP(FIRST(__VA_ARGS__, ))
#define A_LOOP(id, inputs, formula, ...)               case MAP_##id: LOOP(FIRST(__VA_ARGS__, ))
#define B_LOOP(id, inputs, formula, in_a, ...)         case MAP_##id: LOOP(FIRST(__VA_ARGS__, ))
#define C_LOOP(id, inputs, formula, in_a, in_b, in_c)  case MAP_##id: LOOP(in_c)
#define ACTIVATED_LOOP(id, name, shape, formula, ...)  case ACTIVATION_##id: LOOP(formula)
#define GATED_LOOP(id, name, shape, formula, slope)    case ACTIVATION_##id: LOOP(slope)

/*
 * The formula's value for AT_OUTPUT, and otherwise its slope in that input. If it were inlined, the compiler would
 * work out parts of every formula before the loop over the results.
 */
OUT_OF_LINE Run evaluate(Formula formula, Activation activation, int wanted, Run first, Run second, Run third,
                         lane p, lane q) {
    Run result = run_of(0);
    if (formula == MAP_ACTIVATION && wanted == AT_OUTPUT)
        switch (activation) { ACTIVATIONS(ACTIVATED_LOOP) }
    else if (formula == MAP_ACTIVATION)
        switch (activation) { ACTIVATIONS(GATED_LOOP) }
    else if (wanted == AT_OUTPUT)
        switch (formula) { SLOPED_FORMULAS(VALUE_LOOP) NO_SLOPE_FORMULAS(VALUE_LOOP) default: break; }
    else if (wanted == 0)
        switch (formula) { SLOPED_FORMULAS(A_LOOP) default: break; }
    else if (wanted == 1)
        switch (formula) { TWO_SLOPE_FORMULAS(B_LOOP) THREE_SLOPE_FORMULAS(B_LOOP) default: break; }
    else
        switch (formula) { THREE_SLOPE_FORMULAS(C_LOOP) default: break; }
    return result;
}
/* clang-format on */

FORMULA Run result_of(const MapPass *pass, Operands operands, const MapResult *result) {
    Run run = evaluate(pass->formula, pass->activation, result->view, operands.of[0], operands.of[1],
                       operands.of[2], pass->p, pass->q);
    if (result->view != AT_OUTPUT)
        EACH_VALUE (MAP_RUN)
            run.values[value] *= operands.of[AT_OUTPUT].values[value] * pass->gradient_scale;
    return run;
}

/* ---- Memory ---- */

typedef struct {
    uint32_t at[MAP_COORDINATES];
} Coordinates;

FORMULA Coordinates moved_to(Coordinates place, const MapAxes *axes, uint32_t index) {
    for (int axis = 0; axis < axes->rank; axis++) {
        uint32_t outer = axis + 1 < axes->rank ? index / axes->sizes[axis] : 0;
        UNROLL
        for (int which = 0; which < MAP_COORDINATES; which++)
            place.at[which] += (index - outer * axes->sizes[axis]) * axes->strides[axis][which];
        index = outer;
    }
    return place;
}

FORMULA Coordinates place_of_unit(const MapPass *pass, uint32_t unit) {
    Coordinates origin = {{}};
    return moved_to(origin, &pass->kept, unit);
}

/* The last run of the innermost axis may be short. */
FORMULA int run_length(const MapPass *pass, Coordinates place) {
    return (int)MIN(pass->innermost_size - place.at[AT_INNERMOST], (uint32_t)MAP_RUN);
}

FORMULA bool moves_at_once(const float *first, int32_t stride, int length) {
    return stride == 1 && length == MAP_RUN && (uintptr_t)first % sizeof(Run) == 0;
}

FORMULA Run load_run(const float *first, int32_t stride, int length, float beyond) {
    if (moves_at_once(first, stride, length))
        return *(const Run *)first;
    Run run = run_of(beyond);
    EACH_VALUE (MAP_RUN)
        if (value < length)
            run.values[value] = first[value * stride];
    return run;
}

FORMULA Operands load_operands(const MapPass *pass, Coordinates place) {
    Operands operands;
    UNROLL
    for (int view = 0; view < MAP_VIEWS; view++)
        operands.of[view] = pass->data[view]
                                ? load_run(pass->data[view] + (int32_t)place.at[view],
                                           pass->innermost_strides[view], run_length(pass, place), 0)
                                : run_of(pass->constants[view]);
    return operands;
}

/* Indexing by a variable would move the place out of the registers. */
FORMULA int32_t offset_in(Coordinates place, int view) {
    return (int32_t)(view == 0   ? place.at[0]
                     : view == 1 ? place.at[1]
                     : view == 2 ? place.at[2]
                                 : place.at[AT_OUTPUT]);
}

FORMULA void store_run(const MapPass *pass, const MapResult *result, Coordinates place, int length, Run run) {
    float *first = result->data + offset_in(place, result->view);
    int32_t stride = pass->innermost_strides[result->view];
    if (result->accumulate) {
        Run before = load_run(first, stride, length, 0);
        EACH_VALUE (MAP_RUN)
            run.values[value] += before.values[value];
    }
    if (moves_at_once(first, stride, length))
        *(Run *)first = run;
    else
        EACH_VALUE (MAP_RUN)
            if (value < length)
                first[value * stride] = run.values[value];
}

/* Writes the results at a place, except that it gives the first if that folds. */
FORMULA Run work_at(const MapPass *pass, Coordinates place, bool folds) {
    Operands operands = load_operands(pass, place);
    Run run = run_of(0);
    for (int index = pass->result_count - 1; index >= 0; index--) {
        run = result_of(pass, operands, &pass->results[index]);
        if (index > 0 || !folds)
            store_run(pass, &pass->results[index], place, run_length(pass, place), run);
    }
    return run;
}

KERNEL(map_units, MapPass, pass) {
    EACH_INDEX (unit, pass->kept.count)
        work_at(pass, place_of_unit(pass, unit), false);
}

/* ---- Folding ---- */

typedef struct {
    MapPass pass;
    Team team;
    uint32_t shares; /* of each unit's steps; if there are several, each leaves a partial result */
} Folding;

enum { LOADS_AT_ONCE = 4, PARTIAL_RUNS = 1 << 15 };

/* Only the main stream runs maps, so one array serves them all. */
static __device__ Run partial_results[PARTIAL_RUNS];

FORMULA Run fold_runs(Fold fold, Run folded, Run run, int length) {
    EACH_VALUE (MAP_RUN)
        if (value < length)
            folded.values[value] = fold_two(fold, folded.values[value], run.values[value]);
    return folded;
}

FORMULA Run fold_in_team(const Folding *folding, Run run) {
    EACH_VALUE (MAP_RUN)
        if (value == 0 || !folding->pass.innermost_folds)
            run.values[value] = team_fold(folding->team, folding->pass.fold, run.values[value]);
    return run;
}

FORMULA void store_folded(const MapPass *pass, Coordinates place, Run run) {
    EACH_VALUE (MAP_RUN)
        run.values[value] *= pass->result_scale;
    store_run(pass, pass->results, place, pass->innermost_folds ? 1 : run_length(pass, place), run);
}

typedef struct {
    uint32_t first, end, stride;
} Steps;

FORMULA Run fold_results(const MapPass *pass, Coordinates unit, Steps steps) {
    Run folded = run_of(fold_start(pass->fold));
    for (uint32_t step = steps.first; step < steps.end; step += steps.stride) {
        Coordinates place = moved_to(unit, &pass->folded, step);
        folded = fold_runs(pass->fold, folded, work_at(pass, place, true), run_length(pass, place));
    }
    return folded;
}

/* With no formula in the way, there are registers enough to wait for several loads at once. */
FORMULA Run fold_inputs(const MapPass *pass, Coordinates unit, Steps steps) {
    float start = fold_start(pass->fold);
    Run folded = run_of(start);
    for (uint32_t first = steps.first; first < steps.end; first += LOADS_AT_ONCE * steps.stride) {
        Run runs[LOADS_AT_ONCE];
        EACH_VALUE (LOADS_AT_ONCE) {
            uint32_t step = first + value * steps.stride;
            Coordinates place = moved_to(unit, &pass->folded, MIN(step, steps.end - 1));
            runs[value] = load_run(pass->data[0] + (int32_t)place.at[0], pass->innermost_strides[0],
                                   step < steps.end ? run_length(pass, place) : 0, start);
        }
        EACH_VALUE (LOADS_AT_ONCE)
            folded = fold_runs(pass->fold, folded, runs[value], MAP_RUN);
    }
    return folded;
}

FORMULA void fold_units(const Folding *folding, bool has_formula) {
    const MapPass *pass = &folding->pass;
    uint32_t units = pass->kept.count, member = member_of(folding->team), members = folding->team.size;
    EACH_TEAM_INDEX (folding->team, index, units * folding->shares) {
        uint32_t share = index / units;
        Steps steps = {share * members + member, share < folding->shares ? pass->folded.count : 0,
                       folding->shares * members};
        Coordinates unit = place_of_unit(pass, index % units);
        Run own = has_formula ? fold_results(pass, unit, steps) : fold_inputs(pass, unit, steps);
        EACH_VALUE (MAP_RUN)
            if (value > 0 && pass->innermost_folds)
                own.values[0] = fold_two(pass->fold, own.values[0], own.values[value]);
        Run folded = fold_in_team(folding, own);
        if (member == 0 && steps.end > 0 && folding->shares > 1)
            partial_results[index] = folded;
        else if (member == 0 && steps.end > 0)
            store_folded(pass, unit, folded);
    }
}

KERNEL(fold_formula, Folding, folding) {
    fold_units(folding, true);
}

KERNEL(fold_plainly, Folding, folding) {
    fold_units(folding, false);
}

KERNEL(fold_shares, Folding, folding) {
    const MapPass *pass = &folding->pass;
    uint32_t units = pass->kept.count, member = member_of(folding->team);
    EACH_TEAM_INDEX (folding->team, unit, units) {
        Run own = run_of(fold_start(pass->fold));
        for (uint32_t share = member; unit < units && share < folding->shares; share += folding->team.size)
            own = fold_runs(pass->fold, own, partial_results[share * units + unit], MAP_RUN);
        Run folded = fold_in_team(folding, own);
        if (member == 0 && unit < units)
            store_folded(pass, place_of_unit(pass, unit), folded);
    }
}

static void run_folding(Device *device, const MapPass *pass) {
    int64_t units = pass->kept.count, steps = pass->folded.count;
    int each = items_for_each(device, units * steps);
    Team team = pass->innermost_folds ? adjacent_team(steps, each)
                                      : interleaved_team(steps, each, pass->kept.sizes[0]);
    int64_t shares = MIN(shares_for(device, team, units, steps), MAX(PARTIAL_RUNS / units, 1));
    Folding folding = {*pass, team, (uint32_t)shares};
    int blocks = blocks_for_teams(device, team, units * shares);
    if (pass->formula == MAP_COPY && pass->results->view == AT_OUTPUT && pass->data[0])
        LAUNCH(device, fold_plainly, blocks, &folding);
    else
        LAUNCH(device, fold_formula, blocks, &folding);
    if (shares == 1)
        return;
    folding.team = interleaved_team(shares, 1, MIN(units, (int)SECTOR_FLOATS / MAP_RUN));
    LAUNCH(device, fold_shares, blocks_for_teams(device, folding.team, units), &folding);
}

void run_map_pass(Device *device, const MapPass *pass) {
    if (pass->folded.rank > 0)
        run_folding(device, pass);
    else
        LAUNCH(device, map_units, blocks_for(device, pass->kept.count), pass);
}
