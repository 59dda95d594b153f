/* The primitives that layers are made of. Each takes one job, and every pointer in a job is the device's. */
#pragma once

#include "compute/device.h"
#include "compute/jobs/attention.h"
#include "compute/jobs/boxes.h"
#include "compute/jobs/convolution.h"
#include "compute/jobs/copy.h"
#include "compute/jobs/draw.h"
#include "compute/jobs/drop.h"
#include "compute/jobs/frame_pooling.h"
#include "compute/jobs/gather.h"
#include "compute/jobs/histogram.h"
#include "compute/jobs/lssc.h"
#include "compute/jobs/map.h"
#include "compute/jobs/matmul.h"
#include "compute/jobs/norm.h"
#include "compute/jobs/normalize.h"
#include "compute/jobs/pooling.h"
#include "compute/jobs/recurrence.h"
#include "compute/jobs/resize.h"
#include "compute/jobs/response.h"
#include "compute/jobs/runs.h"
#include "compute/jobs/scan.h"
#include "compute/jobs/softmax.h"
#include "compute/jobs/transfer.h"
#include "compute/jobs/update.h"

#define PRIMITIVES(X)                                        \
    X(void, clear, Clear)                                    \
    X(void, transfer, Transfer)                              \
    X(ConvolutionBytes, convolution_bytes, ConvolutionShape) \
    X(void, convolution_prepare, Convolution)                \
    X(void, convolve, Convolution)                           \
    X(void, convolve_backward, Convolution)                  \
    X(void, pool, Pooling)                                   \
    X(void, unpool, Pooling)                                 \
    X(SumsLayout, sums_layout, SumsShape)                    \
    X(void, norm, Norm)                                      \
    X(void, norm_backward, Norm)                             \
    X(void, drop, Drop)                                      \
    X(void, softmax, Softmax)                                \
    X(void, softmax_backward, Softmax)                       \
    X(void, matmul, Matmul)                                  \
    X(void, update, UpdateJob)                               \
    X(void, gauge, Gauge)                                    \
    X(void, copy, Copy)                                      \
    X(void, gather, Gather)                                  \
    X(size_t, scatter_bytes, Gather)                         \
    X(void, scatter, Gather)                                 \
    X(size_t, resize_bytes, Resize)                          \
    X(void, resize, Resize)                                  \
    X(void, roi_align, RoiAlign)                             \
    X(void, roi_align_backward, RoiAlign)                    \
    X(void, suppress, Suppression)                           \
    X(void, map, Map)                                        \
    X(void, map_backward, Map)                               \
    X(void, scan, Scan)                                      \
    X(void, sum_runs, RunSums)                               \
    X(void, spread_runs, RunSums)                            \
    X(size_t, histogram_bytes, Histogram)                    \
    X(void, histogram, Histogram)                            \
    X(void, draw, Draw)                                      \
    X(NormalizeBytes, normalize_bytes, Normalize)            \
    X(void, normalize, Normalize)                            \
    X(void, normalize_backward, Normalize)                   \
    X(size_t, response_bytes, Response)                      \
    X(void, response, Response)                              \
    X(void, pool_frames, FramePooling)                       \
    X(AttentionBytes, attention_bytes, AttentionShape)       \
    X(void, attend, Attention)                               \
    X(void, attend_backward, Attention)                      \
    X(size_t, cells_bytes, Cell)                             \
    X(void, step_cells, Cells)                               \
    X(void, step_cells_backward, Cells)                      \
    X(RecurrenceBytes, recurrence_bytes, RecurrenceShape)    \
    X(void, recurrence_prepare, Recurrence)                  \
    X(void, recur, Recurrence)                               \
    X(void, recur_backward, Recurrence)                      \
    X(void, compress, Lssc)                                  \
    X(void, decompress, Lssc)

#define BACKEND_FIELD(Result, name, Job) Result (*(name))(Device *, const Job *);

struct Backend {
    PRIMITIVES(BACKEND_FIELD)
};
