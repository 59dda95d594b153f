/* SSD's default boxes. They depend only on sizes, so they are worked out once, as a table. */
#include "layers/copying.h"

typedef struct {
    const char *from;
    Numbers min_size, max_size, aspect_ratio, variance;
    float step_w, step_h, offset;
    bool clip;
    Shape image;
} PriorBox;

static const Option options[] = {
    TEXT_OPTION(PriorBox, from, .fallback_help = "the net's input",
                .help = "the image that sizes are measured in"),
    NUMBERS_OPTION(PriorBox, min_size, .required = true,
                   .help = "the sides of the squares at each cell, in pixels"),
    NUMBERS_OPTION(PriorBox, max_size,
                   .help = "one for each min_size; adds a square whose side is their geometric mean"),
    NUMBERS_OPTION(PriorBox, aspect_ratio, .min = 1e-6,
                   .help = "each but 1 adds a box of the square's area, this much wider than high"),
    NUMBERS_OPTION(PriorBox, variance, .fallback_help = "0.1,0.1,0.2,0.2",
                   .help = "four numbers that the second row repeats"),
    FLOAT_OPTION(PriorBox, step_w, .fallback_help = "the image's width over the map's",
                 .help = "pixels from one cell to the next across"),
    FLOAT_OPTION(PriorBox, step_h, .fallback_help = "the same for the heights", .help = "and down"),
    FLOAT_OPTION(PriorBox, offset, .fallback = 0.5, .min = -FLT_MAX,
                 .help = "where in its cell a box is centred"),
    FLAG_OPTION(PriorBox, clip, .help = "keeps the corners within the image"),
    END_OPTIONS,
};

static int boxes_per_cell(const PriorBox *self) {
    int shapes = 1 + (self->max_size.count > 0);
    for (int item = 0; item < self->aspect_ratio.count; item++)
        shapes += self->aspect_ratio.items[item] != 1;
    return shapes * self->min_size.count;
}

static bool setup(Layer *layer, const Setup *setup) {
    PriorBox *self = layer->state;
    if (!layer_check_image(layer, setup, 0) || (self->from && !layer_add_constant_input(layer, setup)))
        return false;
    self->image = (self->from ? layer->inputs[1] : &setup->layers[-1])->shape;
    if (self->image.rank != 4)
        return FAIL_AT(
            setup->error, layer_place(layer, "from"),
            "[prior_box] measures in an image, not in %s; name one with from=", shape_text(self->image).text);
    if (self->max_size.count > 0 && self->max_size.count != self->min_size.count)
        return FAIL_AT(setup->error, layer_place(layer, "max_size"),
                       "max_size= needs as many numbers as min_size=, %d", self->min_size.count);
    if (self->variance.count == 0)
        self->variance = (Numbers){{0.1, 0.1, 0.2, 0.2}, BOX_FIELDS};
    if (self->variance.count != BOX_FIELDS)
        return FAIL_AT(setup->error, layer_place(layer, "variance"), "variance= needs four numbers");
    int64_t cells = (int64_t)layer->shape.sizes[2] * layer->shape.sizes[3];
    if (!layer_take_sizes(layer, setup, (View){3, {1, 2, cells * boxes_per_cell(self) * BOX_FIELDS}}))
        return false;
    layer->table_bytes = (size_t)shape_count(layer->shape) * sizeof(float);
    layer->streams = true;
    return true;
}

typedef struct {
    double x, y;
} Point;

static float *put_box(const PriorBox *self, float *to, Point centre, double side, double aspect) {
    double half_width = side * sqrt(aspect) / 2, half_height = side / sqrt(aspect) / 2;
    double corners[] = {centre.x - half_width, centre.y - half_height, centre.x + half_width,
                        centre.y + half_height};
    for (int field = 0; field < BOX_FIELDS; field++) {
        double fraction = corners[field] / self->image.sizes[field % 2 ? 2 : 3];
        to[field] = (float)(self->clip ? CLAMP(fraction, 0, 1) : fraction);
    }
    return to + BOX_FIELDS;
}

static float *put_cell(const PriorBox *self, float *to, Point centre) {
    for (int size = 0; size < self->min_size.count; size++) {
        double side = self->min_size.items[size];
        to = put_box(self, to, centre, side, 1);
        if (self->max_size.count > 0)
            to = put_box(self, to, centre, sqrt(side * self->max_size.items[size]), 1);
        for (int item = 0; item < self->aspect_ratio.count; item++)
            if (self->aspect_ratio.items[item] != 1)
                to = put_box(self, to, centre, side, self->aspect_ratio.items[item]);
    }
    return to;
}

static void fill_table(const Layer *layer, void *table) {
    const PriorBox *self = layer->state;
    int height = layer->inputs[0]->shape.sizes[2], width = layer->inputs[0]->shape.sizes[3];
    Point step = {self->step_w > 0 ? self->step_w : (double)self->image.sizes[3] / width,
                  self->step_h > 0 ? self->step_h : (double)self->image.sizes[2] / height};
    float *to = table;
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++)
            to = put_cell(self, to,
                          (Point){((double)x + self->offset) * step.x, ((double)y + self->offset) * step.y});
    for (int at = 0; at < shape_channels(layer->shape); at++)
        to[at] = (float)self->variance.items[at % BOX_FIELDS];
}

const LayerType prior_box_layer = {
    .name = "prior_box",
    .summary = "gives SSD's default boxes for each cell of a map, and their variances",
    .options = options,
    .state_size = sizeof(PriorBox),
    .no_gradient = true,
    .setup = setup,
    .fill_table = fill_table,
    .forward = copy_table,
};
