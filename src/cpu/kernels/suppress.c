/* Non-maximum suppression. Each row, best first, is compared with a vector of the kept ones at a time. */
#include "cpu/kernels/primitive.h"

#include "compute/box_formulas.h"

enum { BATCH = 8 * LANES }; /* comparisons between two looks at the result */

typedef struct {
    const Suppression *job;
    int tasks;
} Work;

typedef struct {
    float *left, *top, *right, *bottom;
    int count;
} Kept;

static uint64_t sort_key(float score, int row) {
    uint32_t bits;
    memcpy(&bits, &score, sizeof bits);
    return ranking_key(bits, (uint32_t)row);
}

static void merge(const uint64_t *from, int64_t middle, int64_t end, uint64_t *to) {
    int64_t one = 0, other = middle;
    while (one < middle && other < end) {
        bool first = from[one] < from[other];
        *to++ = MIN(from[one], from[other]);
        one += first;
        other += !first;
    }
    while (one < middle)
        *to++ = from[one++];
    while (other < end)
        *to++ = from[other++];
}

/* The C library's sort may allocate. The result is in either array. */
static const uint64_t *sorted(uint64_t *keys, uint64_t *spare, int64_t count) {
    for (int64_t run = 1; run < count; run *= 2) {
        for (int64_t at = 0; at < count; at += 2 * run)
            merge(keys + at, MIN(run, count - at), MIN(2 * run, count - at), spare + at);
        uint64_t *merged = spare;
        spare = keys;
        keys = merged;
    }
    return keys;
}

/* The candidate, which is stored after the kept boxes, against up to a vector of them. */
ALWAYS_INLINE int_lane overlaps(const Kept *kept, int at, int width, float threshold) {
    int own = kept->count;
    Corners candidate = {lane_of(kept->left[own]), lane_of(kept->top[own]), lane_of(kept->right[own]),
                         lane_of(kept->bottom[own])};
    Corners others = {lane_load_first(kept->left + at, width), lane_load_first(kept->top + at, width),
                      lane_load_first(kept->right + at, width), lane_load_first(kept->bottom + at, width)};
    return (intersection_over_union(candidate, others) >= threshold) & (lane_indices() < width);
}

static bool is_suppressed(const Kept *kept, float threshold) {
    int found = 0;
    for (int first = 0; first < kept->count && !found; first += MIN(BATCH, kept->count - first)) {
        int_lane hits = {};
        int at = first, end = first + MIN(BATCH, kept->count - first);
        for (; at + LANES <= end; at += LANES)
            hits |= overlaps(kept, at, LANES, threshold);
        if (at < end)
            hits |= overlaps(kept, at, end - at, threshold);
        for (int index = 0; index < LANES; index++)
            found |= hits[index];
    }
    return found;
}

static void write_row(const Suppression *job, int64_t list, int place, int source) {
    int64_t at = list * job->rows + place;
    job->sources[at] = (float)source;
    if (!job->to)
        return;
    float *to = job->to + at * job->fields;
    for (int field = 0; field < job->fields; field += LANES) {
        lane values = {field == 0 ? job->absent_score : 0};
        if (source >= 0)
            values = lane_load_first(job->from + (list * job->rows + source) * job->fields + field,
                                     job->fields - field);
        lane_store_first(to + field, values, job->fields - field);
    }
}

static void suppress_list(const Suppression *job, int64_t list) {
    int64_t count = job->rows;
    const float *rows = job->from + list * count * job->fields;
    uint64_t *keys = (uint64_t *)((char *)job->workspace + list * count * SUPPRESSION_ROW_BYTES);
    float *corners = (float *)(keys + 2 * count);
    Kept kept = {corners, corners + count, corners + 2 * count, corners + 3 * count};
    for (int row = 0; row < count; row++)
        keys[row] = sort_key(rows[(int64_t)row * job->fields], row);
    const uint64_t *order = sorted(keys, keys + count, count);
    for (int rank = 0; rank < count; rank++) {
        int row = (int)(order[rank] & UINT32_MAX);
        const float *box = rows + (int64_t)row * job->fields + 1;
        kept.left[kept.count] = box[BOX_LEFT];
        kept.top[kept.count] = box[BOX_TOP];
        kept.right[kept.count] = box[BOX_LEFT] + box[BOX_WIDTH];
        kept.bottom[kept.count] = box[BOX_TOP] + box[BOX_HEIGHT];
        if (!is_suppressed(&kept, job->threshold))
            write_row(job, list, kept.count++, row);
    }
    for (int place = kept.count; place < count; place++)
        write_row(job, list, place, -1);
}

static void suppress_task(void *context, int task, [[maybe_unused]] int thread) {
    const Work *work = context;
    Range lists = range_part(work->job->lists, 1, work->tasks, task);
    for (int64_t list = lists.first; list < range_end(lists); list++)
        suppress_list(work->job, list);
}

void PRIMITIVE(suppress)(Device *device, const Suppression *job) {
    Work work = {job, task_count(device, (int64_t)job->lists * job->rows * job->rows, job->lists)};
    pool_run(device->pool, work.tasks, suppress_task, &work);
}
