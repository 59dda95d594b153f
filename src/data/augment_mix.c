/* The augmentations that make one sample out of several. */
#include "data/augment.h"

#include <string.h>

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

float augment_mix(const Augmentation *augmentation, Random *random, Shape shape, const float *other,
                  float *values) {
    float share = random_beta(random, augmentation->mixup);
    share = MIN(share, 1 - share); /* so that an epoch still shows every sample */
    int64_t count = shape_count(shape);
    for (int64_t i = 0; i < count; i++)
        values[i] += share * (other[i] - values[i]);
    return share;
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

float augment_paste(Patch patch, Shape shape, const float *other, float *values) {
    int width = shape_width(shape), channels = shape_channels(shape);
    for (int64_t y = patch.rows.first; y < range_end(patch.rows); y++) {
        int64_t start = (y * width + patch.columns.first) * channels;
        memcpy(values + start, other + start, (size_t)(patch.columns.count * channels) * sizeof *values);
    }
    return (float)(patch.columns.count * patch.rows.count) / ((float)width * (float)shape_height(shape));
}
