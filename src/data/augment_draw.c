/* The augmentation's random choices. */
#include "data/augment.h"

/* Darknet's draw: between 1 and the limit, or the reciprocal of that. */
static float random_factor(Random *random, float limit) {
    float factor = random_uniform(random, 1, limit);
    return random_below(random, 2) ? factor : 1 / factor;
}

/* Both ends are included, in either order. */
static int64_t random_between(Random *random, int64_t one, int64_t other) {
    return MIN(one, other) + random_below(random, MAX(one, other) - MIN(one, other) + 1);
}

static int64_t whole_pixels(double length) {
    return MAX(llround(length), 1);
}

/* A picture that is to be narrower grows taller instead, so that it covers all that it covered before. */
static Placement distort(Placement placement, double aspect, Size net) {
    int64_t width = whole_pixels((double)placement.width / MIN(aspect, 1));
    int64_t height = whole_pixels((double)placement.height * MAX(aspect, 1));
    return (Placement){(net.width - width) / 2, (net.height - height) / 2, width, height};
}

static Placement draw_placement(const Augmentation *augmentation, const Preprocessing *preprocessing,
                                Size picture, Random *random) {
    Size net = preprocessing_size(preprocessing);
    double aspect = random_factor(random, augmentation->aspect);
    if (augmentation->max_crop == 0)
        return distort(preprocess_placement(preprocessing, picture), aspect, net);
    double width = picture.width / aspect;
    double zoom = (double)random_between(random, augmentation->min_crop, augmentation->max_crop) /
                  MIN(picture.height, width);
    Placement placement = {0, 0, whole_pixels(width * zoom), whole_pixels(picture.height * zoom)};
    placement.left = random_between(random, 0, net.width - placement.width);
    placement.top = random_between(random, 0, net.height - placement.height);
    return placement;
}

/* The square's centre is anywhere in the picture, so it may hang over an edge. */
static Range draw_span(Random *random, int side, int size) {
    int64_t first = random_below(random, size) - side / 2;
    return (Range){MAX(first, 0), MIN(first + side, size) - MAX(first, 0)};
}

Look augment_draw_look(const Augmentation *augmentation, const Preprocessing *preprocessing, Size original,
                       bool mirrored, Random *random) {
    Look look = {.colour = {0, 1, 1},
                 .move = {.flip = augmentation->flip && mirrored, .reflect = augmentation->reflect}};
    if (augmentation_reframes(augmentation))
        look.placement = draw_placement(augmentation, preprocessing, original, random);
    if (augmentation->angle > 0)
        look.degrees = random_uniform(random, -augmentation->angle, augmentation->angle);
    if (augmentation_recolours(augmentation)) {
        look.colour.hue = random_uniform(random, -augmentation->hue, augmentation->hue);
        look.colour.saturation = random_factor(random, augmentation->saturation);
        look.colour.exposure = random_factor(random, augmentation->exposure);
    }
    if (augmentation_moves(augmentation)) {
        look.move.across = (int)random_between(random, -augmentation->shift, augmentation->shift);
        look.move.down = (int)random_between(random, -augmentation->shift, augmentation->shift);
    }
    if (augmentation->cutout > 0) {
        look.cutout.columns = draw_span(random, augmentation->cutout, shape_width(preprocessing->input));
        look.cutout.rows = draw_span(random, augmentation->cutout, shape_height(preprocessing->input));
    }
    return look;
}

/* ---- One sample out of several ---- */

int augmentation_ingredients(const Augmentation *augmentation) {
    return 1 + (augmentation->mixup > 0) + (augmentation->mosaic ? MAX_PATCHES : augmentation->cutmix);
}

/* Beta(alpha, alpha), by Johnk's method. */
static float random_beta(Random *random, double alpha) {
    for (;;) {
        double one = pow(random_uniform(random, 0, 1), 1 / alpha);
        double other = pow(random_uniform(random, 0, 1), 1 / alpha);
        if (one + other == 0) /* so small an alpha leaves nothing between the ends */
            return 0;
        if (one + other <= 1)
            return (float)(one / (one + other));
    }
}

float augment_draw_blend(const Augmentation *augmentation, Random *random) {
    float share = random_beta(random, augmentation->mixup);
    return MIN(share, 1 - share); /* so that an epoch still shows every sample */
}

static int64_t draw_length(Random *random, int size, float least_share, float most_share) {
    return (int64_t)(random_uniform(random, least_share, most_share) * (float)size);
}

static Range draw_cut(Random *random, int size) {
    int64_t length = draw_length(random, size, 0.3F, 0.8F);
    return (Range){random_below(random, size - length + 1), length};
}

/* The shares are darknet's. A mosaic's own sample keeps the top left. */
int augment_draw_patches(const Augmentation *augmentation, Random *random, Shape shape,
                         Patch patches[MAX_PATCHES]) {
    if (!(augmentation->cutmix || augmentation->mosaic) || random_below(random, 2))
        return 0;
    int width = shape_width(shape), height = shape_height(shape);
    if (!augmentation->mosaic || (augmentation->cutmix && random_below(random, 2))) {
        patches[0].columns = draw_cut(random, width);
        patches[0].rows = draw_cut(random, height);
        return 1;
    }
    int64_t x = draw_length(random, width, 0.2F, 0.8F), y = draw_length(random, height, 0.2F, 0.8F);
    Range left = {0, x}, right = {x, width - x}, top = {0, y}, bottom = {y, height - y};
    patches[0] = (Patch){right, top};
    patches[1] = (Patch){left, bottom};
    patches[2] = (Patch){right, bottom};
    return 3;
}

float augment_patch_share(Patch patch, Shape shape) {
    return (float)(patch.columns.count * patch.rows.count) /
           ((float)shape_width(shape) * (float)shape_height(shape));
}
