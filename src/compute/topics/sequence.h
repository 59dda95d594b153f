#pragma once

#include "compute/jobs/attention.h"
#include "compute/jobs/recurrence.h"

#define SEQUENCE_PRIMITIVES(X)                                                                    \
    X(size_t, attention_bytes, AttentionShape)                                                    \
    X(void, attend, Attention)                                                                    \
    X(void, attend_backward, Attention) X(size_t, cells_bytes, Cell) X(void, step_cells, Cells)   \
        X(void, step_cells_backward, Cells) X(RecurrenceBytes, recurrence_bytes, RecurrenceShape) \
            X(void, recurrence_prepare, Recurrence) X(void, recur, Recurrence)                    \
                X(void, recur_backward, Recurrence)
