/* Primitives for boxes, which are four floats: left, top, width and height. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { BOX_LEFT, BOX_TOP, BOX_WIDTH, BOX_HEIGHT, BOX_FIELDS };

/*
 * Averages a map over a grid of bins in a box, which is given in fractions of the map. Output n is for box n
 * % box_count and map n / group % maps. Both are channels-last. Backward goes `from` the outputs' gradient
 * `to` the maps'.
 */
typedef struct {
    int maps, height, width, channels;
    int outputs, bin_rows, bin_columns;
    int box_count, group;
    const float *boxes, *from;
    float *to;
} RoiAlign;

/* Greedy suppression in each of some lists of rows. A row is a score, a box, and any further fields. */
typedef struct {
    int lists, rows, fields;
    float threshold;    /* an overlap (IoU) of this much with a kept row removes a row */
    float absent_score; /* for the rows after the kept ones, whose other fields are 0 */
    const float *from;
    float *sources; /* the kept rows' indices, best first, and then -1 */
    float *to;      /* those rows, unless null */
    void *workspace;
} Suppression;

/* Two keys to sort with, and the kept boxes' corners. */
enum { SUPPRESSION_ROW_BYTES = 2 * sizeof(uint64_t) + BOX_FIELDS * sizeof(float) };
