/*
 * The adjoint of gathering. Atomic sums would depend on timing, so the picks are sorted by row, and a thread
 * adds up those of one pack of the table.
 *
 * Row r has two groups of picks: group 2r is of those that take it alone, and group 2r + 1 of those that mix
 * it with the next. A pick's key is its group and then its place in the list.
 */
#include "cuda/kernels/divisor.h"
#include "cuda/kernels/pack.h"
#include "cuda/kernels/sort.h"

/* So that a popular row does not hold up the rest, each bundle of sorted picks in one group is summed
 * beforehand. */
enum { BUNDLE = 32, DEPTH = 4 };

typedef struct {
    Gather job;
    Sorting sorting;
    const uint64_t *sorted;
    uint32_t *starts; /* of each list's groups */
    float *bundle_sums;
    Divisor packs, rows, bundles, blocks_per_list;
} Scattering;

FORMULA uint32_t group_of(uint64_t key) {
    return (uint32_t)(key >> 32);
}

KERNEL(list_picks, Scattering, scattering) {
    const Sorting *sorting = &scattering->sorting;
    EACH_INDEX (index, sorting->lists * sorting->length) {
        Pick pick = pick_of(&scattering->job, scattering->job.indices[index]);
        uint32_t group = pick.row < 0 ? UINT32_MAX : 2 * (uint32_t)pick.row + (pick.share != 0);
        sorting->keys[index] = (uint64_t)group << 32 | index % sorting->length;
    }
}

KERNEL(find_groups, Scattering, scattering) {
    uint32_t rows = scattering->rows.value, picks = scattering->sorting.length;
    EACH_INDEX (index, scattering->sorting.lists * rows) {
        uint32_t list = index, row = split_off(&list, scattering->rows);
        const uint64_t *keys = scattering->sorted + list * picks;
        for (uint32_t side = 0; side < 2; side++)
            scattering->starts[2 * index + side] = keys_below(keys, picks, (uint64_t)(2 * row + side) << 32);
    }
}

/* One pack's column in one block. */
typedef struct {
    const uint64_t *keys;
    const float *indices, *from, *bundle_sums;
    uint32_t step;
} Column;

FORMULA Column column_at(const Scattering *scattering, uint32_t block, uint32_t first) {
    const Gather *job = &scattering->job;
    int64_t list = quotient(block, scattering->blocks_per_list) * job->picks;
    Column column = {scattering->sorted + list, job->indices + list,
                     job->from + block * job->picks * job->width + first,
                     scattering->bundle_sums + block * scattering->bundles.value * job->width + first,
                     (uint32_t)job->width};
    return column;
}

FORMULA void add_pack(Pack *sum, Pack term, float weight, int width) {
    EACH_VALUE (width)
        sum->values[value] += weight * term.values[value];
}

/* Adds rows `first` to `end` of a matrix, or those that these keys name. Several loads are under way at once.
 */
FORMULA void add_rows(Pack *sum, const float *rows, uint32_t step, const uint64_t *keys, uint32_t first,
                      uint32_t end, int width) {
    for (; first < end; first += DEPTH) {
        Pack terms[DEPTH];
        UNROLL
        for (uint32_t turn = 0; turn < DEPTH; turn++) {
            uint32_t at = MIN(first + turn, end - 1);
            terms[turn] = load_pack(rows, (keys ? (uint32_t)keys[at] : at) * step, TYPE_F32, width);
        }
        UNROLL
        for (uint32_t turn = 0; turn < DEPTH; turn++)
            if (first + turn < end)
                add_pack(sum, terms[turn], 1, width);
    }
}

FORMULA void add_whole_picks(Pack *sum, Column column, uint32_t first, uint32_t end, int width) {
    uint32_t first_bundle = (first + BUNDLE - 1) / BUNDLE, end_bundle = end / BUNDLE;
    if (first_bundle < end_bundle) {
        add_rows(sum, column.from, column.step, column.keys, first, first_bundle * BUNDLE, width);
        add_rows(sum, column.bundle_sums, column.step, nullptr, first_bundle, end_bundle, width);
        first = end_bundle * BUNDLE;
    }
    add_rows(sum, column.from, column.step, column.keys, first, end, width);
}

FORMULA void add_mixed_picks(Pack *sum, const Gather *job, Column column, uint32_t row, uint32_t first,
                             uint32_t end, int width) {
    for (uint32_t at = first; at < end; at++) {
        uint32_t place = (uint32_t)column.keys[at];
        Pick pick = pick_of(job, column.indices[place]);
        add_pack(sum, load_pack(column.from, place * column.step, TYPE_F32, width),
                 (uint32_t)pick.row == row ? 1 - pick.share : pick.share, width);
    }
}

FORMULA void sum_bundles(const Scattering *scattering, int width) {
    EACH_INDEX (index, scattering->job.blocks * scattering->bundles.value * scattering->packs.value) {
        uint32_t block = index, pack = split_off(&block, scattering->packs);
        uint32_t first = split_off(&block, scattering->bundles) * BUNDLE;
        Column column = column_at(scattering, block, pack * width);
        uint32_t group = group_of(column.keys[first]);
        if (group % 2 || group != group_of(column.keys[first + BUNDLE - 1]))
            continue;
        Pack sum = pack_of(0);
        add_rows(&sum, column.from, column.step, column.keys, first, first + BUNDLE, width);
        store_pack(scattering->bundle_sums, (int64_t)index * width, TYPE_F32, width, sum);
    }
}

FORMULA void sum_groups(const Scattering *scattering, int width) {
    const Gather *job = &scattering->job;
    EACH_INDEX (index, job->blocks * job->rows * scattering->packs.value) {
        uint32_t block = index, pack = split_off(&block, scattering->packs);
        uint32_t row = split_off(&block, scattering->rows),
                 list = quotient(block, scattering->blocks_per_list);
        const uint32_t *starts = scattering->starts + 2 * (list * job->rows + row);
        uint32_t first = row > 0 ? starts[-1] : 0, whole = starts[0], mixed = starts[1];
        uint32_t end = row + 1 < job->rows ? starts[2] : mixed; /* nothing mixes the last row with a next */
        if (job->accumulate && first == end)
            continue;
        Column column = column_at(scattering, block, pack * width);
        Pack sum = job->accumulate ? load_pack(job->to, (int64_t)index * width, TYPE_F32, width) : pack_of(0);
        add_mixed_picks(&sum, job, column, row, first, whole, width);
        add_whole_picks(&sum, column, whole, mixed, width);
        add_mixed_picks(&sum, job, column, row, mixed, end, width);
        store_pack(job->to, (int64_t)index * width, TYPE_F32, width, sum);
    }
}

KERNEL(sum_bundles_wide, Scattering, scattering) {
    sum_bundles(scattering, WIDE);
}

KERNEL(sum_bundles_singly, Scattering, scattering) {
    sum_bundles(scattering, 1);
}

KERNEL(sum_groups_wide, Scattering, scattering) {
    sum_groups(scattering, WIDE);
}

KERNEL(sum_groups_singly, Scattering, scattering) {
    sum_groups(scattering, 1);
}

static int64_t list_count(const Gather *job) {
    return divide_up(job->blocks, job->blocks_per_list);
}

static int64_t bundle_floats(const Gather *job) {
    return job->blocks * (job->picks / BUNDLE) * job->width;
}

/* Two arrays of keys, the bundles' sums, and the groups' starts. */
size_t cuda_scatter_bytes(Device *, const Gather *job) {
    return (size_t)(2 * list_count(job) * job->picks) * sizeof(uint64_t) +
           (size_t)bundle_floats(job) * sizeof(float) +
           (size_t)(2 * list_count(job) * job->rows) * sizeof(uint32_t);
}

static Scattering sort_picks(Device *device, const Gather *job, int64_t packs) {
    int64_t lists = list_count(job), picks = lists * job->picks;
    uint64_t *keys = (uint64_t *)job->workspace;
    float *bundle_sums = (float *)(keys + 2 * picks);
    Scattering scattering = {*job,
                             {keys, keys + picks, (uint32_t)lists, (uint32_t)job->picks},
                             nullptr,
                             (uint32_t *)(bundle_sums + bundle_floats(job)),
                             bundle_sums,
                             divisor_of(packs),
                             divisor_of(job->rows),
                             divisor_of(job->picks / BUNDLE),
                             divisor_of(job->blocks_per_list)};
    LAUNCH(device, list_picks, blocks_for(device, picks), &scattering);
    scattering.sorted = sort_lists(device, scattering.sorting);
    LAUNCH(device, find_groups, blocks_for(device, lists * job->rows), &scattering);
    return scattering;
}

void cuda_scatter(Device *device, const Gather *job) {
    bool is_wide = holds_packs(job->from, job->width) && holds_packs(job->to, job->width);
    int width = is_wide ? WIDE : 1;
    Scattering scattering = sort_picks(device, job, job->width / width);
    int bundle_blocks = blocks_for(device, bundle_floats(job) / width);
    int table_blocks = blocks_for(device, job->blocks * job->rows * job->width / width);
    if (is_wide) {
        LAUNCH(device, sum_bundles_wide, bundle_blocks, &scattering);
        LAUNCH(device, sum_groups_wide, table_blocks, &scattering);
    } else {
        LAUNCH(device, sum_bundles_singly, bundle_blocks, &scattering);
        LAUNCH(device, sum_groups_singly, table_blocks, &scattering);
    }
}
