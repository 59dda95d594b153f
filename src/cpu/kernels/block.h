/* One block of a correlation: its operands are loaded, and multiplied. correlate.c decides who does which. */
#pragma once

#include "cpu/kernels/correlation.h"

/* Packed weights or gradients, in the order of use: panel by panel, and in each plane by plane. */
typedef struct {
    float *data;
    Range depth, columns;
    int per_word; /* values: 1, or 2 in bf16 */
} Packed;

/* A block's inputs. The two products pair bf16 values along different axes; in f32 both are the same planes.
 */
typedef struct {
    Planes for_outputs, for_gradients;
} Inputs;

/* What one thread works with. */
typedef struct {
    const Correlation *correlation;
    const Blocking *blocking;
    Packed weights; /* all of them; without data, each panel is packed into `panel` when it is needed */
    float *panel;
    Planes outputs; /* also holds the partners */
    float *wide;    /* in bf16, f32 values on their way to being rounded */
    Lookahead ahead;
} Desk;

static inline ptrdiff_t packed_plane(const Packed *packed, ptrdiff_t width) {
    return padded_step(divide_up(packed->depth.count, packed->per_word) * width);
}

static inline int64_t packed_floats(const Blocking *blocking, const Packed *packed) {
    return divide_up(packed->columns.count, blocking->panel) * blocking->method->planes *
           packed_plane(packed, blocking->panel);
}

static inline Panel panel_of(const Blocking *blocking, const Packed *packed, Range depth, int64_t column) {
    Range columns = range_block(column, blocking->panel, blocking->columns);
    ptrdiff_t width = round_up(columns.count, LANES);
    int64_t before = (column - packed->columns.first) / blocking->panel * blocking->method->planes;
    float *data = packed->data + before * packed_plane(packed, blocking->panel) +
                  (depth.first - packed->depth.first) / packed->per_word * width;
    return (Panel){depth, columns, {data, width, packed_plane(packed, width)}};
}

enum { PIECE_DEPTH = 64 }; /* weights are packed and unpacked in pieces of one panel by at most this */

static inline int64_t piece_count(const Blocking *blocking, const Packed *packed) {
    return divide_up(packed->columns.count, blocking->panel) * divide_up(packed->depth.count, PIECE_DEPTH);
}

static inline Panel piece_of(const Blocking *blocking, const Packed *packed, int64_t piece) {
    int64_t panels = divide_up(packed->columns.count, blocking->panel);
    Range depth = range_block(packed->depth.first + piece / panels * PIECE_DEPTH, PIECE_DEPTH,
                              range_end(packed->depth));
    return panel_of(blocking, packed, depth, packed->columns.first + piece % panels * blocking->panel);
}

/* The size of Desk.wide. */
int64_t wide_floats(const Blocking *blocking) PER_ISA(wide_floats);

/* Whether a tensor is used as it lies, with no copy. */
bool inputs_are_in_place(const Correlation *correlation, const Blocking *blocking)
    PER_ISA(inputs_are_in_place);
bool outputs_go_in_place(const Correlation *correlation, const Blocking *blocking)
    PER_ISA(outputs_go_in_place);

/* The inputs from this cell on, given those from `first` on. In bf16, gradients need an even distance. */
Inputs inputs_from(const Desk *desk, Inputs inputs, int64_t first, int64_t cell) PER_ISA(inputs_from);
void load_inputs(const Desk *desk, Range cells, Inputs to) PER_ISA(load_inputs);
void load_weights(const Desk *desk, Panel piece) PER_ISA(load_weights);
void load_partners(const Desk *desk, Range cells, Range columns) PER_ISA(load_partners);

/* Multiplies, and writes to the Sink. */
void compute_outputs(Desk *desk, Range cells, Inputs inputs, Range columns, int slot)
    PER_ISA(compute_outputs);
/* `first_column` is that of the partners that were loaded. */
void compute_gradients(Desk *desk, int64_t cells, Inputs inputs, int64_t first_column, const Panel *to,
                       bool add) PER_ISA(compute_gradients);
