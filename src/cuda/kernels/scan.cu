/* Running sums. A team of threads has a line, and in each round each of them a stretch of it. */
#include "cuda/kernels/kernel.h"

enum { STRETCH = 8 };

typedef struct {
    Scan job;
    uint32_t team; /* a power of two */
} Scanning;

/* Neighbouring threads are in one team where a line's values are neighbours, and otherwise in neighbouring
 * teams. */
typedef struct {
    uint32_t team, rank;
    uint32_t step; /* from a thread to the next in its team */
} Seat;

FORMULA Seat own_seat(const Scanning *scanning) {
    uint32_t size = scanning->team, teams = BLOCK_THREADS / size;
    Seat along = {threadIdx.x / size, threadIdx.x % size, 1},
         across = {threadIdx.x % teams, threadIdx.x / teams, teams};
    return scanning->job.inner == 1 ? along : across;
}

/* Gives the sum of the earlier ranks' values, and the whole team's. */
FORMULA float sum_before(float value, Seat seat, uint32_t size, float *total) {
    __shared__ float sums[BLOCK_THREADS];
    *total = value;
    if (size == 1)
        return 0;
    for (uint32_t distance = 1;; distance *= 2) {
        __syncthreads(); /* the last sums have been read */
        sums[threadIdx.x] = value;
        __syncthreads();
        if (distance == size)
            break;
        if (seat.rank >= distance)
            value += sums[threadIdx.x - distance * seat.step];
    }
    *total = sums[threadIdx.x + (size - 1 - seat.rank) * seat.step];
    return seat.rank > 0 ? sums[threadIdx.x - seat.step] : 0;
}

FORMULA void scan_line(const Scanning *scanning, Seat seat, uint32_t line, bool exists) {
    const Scan *job = &scanning->job;
    uint32_t length = (uint32_t)job->length, inner = (uint32_t)job->inner, end = exists ? length : 0;
    int64_t start =
        ((int64_t)(line / inner) * length + (job->reverse ? length - 1 : 0)) * inner + line % inner;
    int64_t step = job->reverse ? -job->inner : job->inner;
    float carried = 0;
    for (uint32_t round = 0; round < length; round += scanning->team * STRETCH) {
        uint32_t first = round + seat.rank * STRETCH;
        float values[STRETCH], own = 0, total;
        UNROLL
        for (uint32_t at = 0; at < STRETCH; at++) {
            values[at] = first + at < end ? job->from[start + (first + at) * step] : 0;
            own += values[at];
        }
        float sum = carried + sum_before(own, seat, scanning->team, &total);
        carried += total;
        UNROLL
        for (uint32_t at = 0; at < STRETCH; at++) {
            if (first + at < end)
                job->to[start + (first + at) * step] = job->exclusive ? sum : sum + values[at];
            sum += values[at];
        }
    }
}

KERNEL(scan_lines, Scanning, scanning) {
    uint32_t lines = (uint32_t)(scanning->job.outer * scanning->job.inner),
             teams = BLOCK_THREADS / scanning->team;
    Seat seat = own_seat(scanning);
    EACH_BLOCK_INDEX (index, (lines + teams - 1) / teams)
        scan_line(scanning, seat, index * teams + seat.team, index * teams + seat.team < lines);
}

/* Lines that lie side by side need a team only to fill the GPU, and a block keeps enough of them to use whole
 * sectors. */
static uint32_t team_size(Device *device, const Scan *job) {
    enum { SECTOR_FLOATS = 8, BUSY_THREADS = 1024 };
    int64_t most = BLOCK_THREADS / MIN(job->inner, SECTOR_FLOATS);
    if (job->inner > 1)
        most = MIN(most, BUSY_THREADS * gpu_of(device)->facts->multiprocessors / (job->outer * job->inner));
    int64_t size = 1;
    while (2 * size <= most && size * STRETCH < job->length)
        size *= 2;
    return (uint32_t)size;
}

void cuda_scan(Device *device, const Scan *job) {
    Scanning scanning = {*job, team_size(device, job)};
    LAUNCH(device, scan_lines, blocks_for(device, job->outer * job->inner * scanning.team), &scanning);
}
