/* The augmentation's keys: reading them, and saying what they amount to. */
#include "data/augment.h"

#include "base/memory.h"
#include "base/numbers.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_PIXELS = 16384 };

const Option augmentation_options[] = {
    INT_OPTION(Augmentation, min_crop, .max = MAX_PIXELS, .fallback_help = "off, or the net's size",
               .help = "least size, in pixels, to which the short side is scaled before a random crop"),
    INT_OPTION(Augmentation, max_crop, .max = MAX_PIXELS, .fallback_help = "off, or the net's size",
               .help = "greatest such size"),
    FLOAT_OPTION(Augmentation, aspect, .fallback = 1, .min = 0.1, .max = 10,
                 .help = "stretch or squeeze the width by up to this factor"),
    FLOAT_OPTION(Augmentation, angle, .max = 360, .help = "turn by up to this many degrees, either way"),
    FLOAT_OPTION(Augmentation, hue, .max = 1,
                 .help = "move the hue by up to this share of the colour circle"),
    FLOAT_OPTION(Augmentation, saturation, .fallback = 1, .min = 0.01, .max = 100,
                 .help = "multiply or divide the saturation by up to this factor"),
    FLOAT_OPTION(Augmentation, exposure, .fallback = 1, .min = 0.01, .max = 100,
                 .help = "multiply or divide the brightness by up to this factor"),
    FLAG_OPTION(Augmentation, flip, .help = "mirror half of the samples left to right"),
    INT_OPTION(Augmentation, shift, .max = MAX_PIXELS,
               .help = "move by up to this many pixels along each axis"),
    FLAG_OPTION(Augmentation, reflect, .help = "fill what a shift uncovers with a reflection, not zeros"),
    INT_OPTION(Augmentation, cutout, .max = MAX_PIXELS,
               .help = "zero a random square with this side, in pixels"),
    FLOAT_OPTION(Augmentation, mixup, .max = 4,
                 .help = "blend each sample with another, by a share drawn from Beta(mixup, mixup)"),
    FLAG_OPTION(Augmentation, cutmix, .help = "paste a rectangle of another sample into half of the samples"),
    FLAG_OPTION(Augmentation, mosaic,
                .help = "join half of the samples with three others, a corner from each"),
    END_OPTIONS,
};

bool augmentation_reframes(const Augmentation *augmentation) {
    return augmentation->max_crop > 0 || augmentation->aspect != 1 || augmentation->angle > 0;
}

bool augmentation_recolours(const Augmentation *augmentation) {
    return augmentation->hue > 0 || augmentation->saturation != 1 || augmentation->exposure != 1;
}

bool augmentation_moves(const Augmentation *augmentation) {
    return augmentation->flip || augmentation->shift > 0;
}

static int long_side(const Preprocessing *preprocessing) {
    Size net = preprocessing_size(preprocessing);
    return MAX(net.width, net.height);
}

int augmentation_short_side(const Augmentation *augmentation, const Preprocessing *preprocessing) {
    return MAX(augmentation->max_crop, long_side(preprocessing));
}

static bool settle_crops(Augmentation *augmentation, const Section *net, int side, Error *error) {
    if (augmentation->min_crop > 0 && augmentation->max_crop == 0)
        augmentation->max_crop = MAX(augmentation->min_crop, side);
    if (augmentation->max_crop > 0 && augmentation->min_crop == 0)
        augmentation->min_crop = MIN(augmentation->max_crop, side);
    return augmentation->min_crop <= augmentation->max_crop ||
           FAIL_AT(error, section_find(net, "min_crop")->place, "min_crop=%d is more than max_crop=%d",
                   augmentation->min_crop, augmentation->max_crop);
}

static bool check_against_input(const Augmentation *augmentation, const Section *net, Shape input,
                                Error *error) {
    if (!input.channels_last) {
        bool needs_images = augmentation_reframes(augmentation) || augmentation_recolours(augmentation) ||
                            augmentation_moves(augmentation) || augmentation->cutout > 0 ||
                            augmentation->cutmix || augmentation->mosaic;
        return !needs_images ||
               FAIL_AT(
                   error, net->place,
                   "the input is not an image, so mixup is its only possible augmentation; if its %s values "
                   "are a picture, give width, height and channels",
                   shape_text(input).text);
    }
    int side = MIN(shape_width(input), shape_height(input));
    if (augmentation->shift >= side)
        return FAIL_AT(error, section_find(net, "shift")->place,
                       "shift=%d would move a picture of %d pixels out of sight", augmentation->shift, side);
    if (augmentation->cutout >= 2 * side)
        return FAIL_AT(error, section_find(net, "cutout")->place,
                       "cutout=%d would hide a picture of %d pixels", augmentation->cutout, side);
    return true;
}

bool augmentation_read(Augmentation *augmentation, const Section *net, const Preprocessing *preprocessing,
                       Error *error) {
    if (!options_read(net, augmentation_options, augmentation, error) ||
        !settle_crops(augmentation, net, long_side(preprocessing), error) ||
        !check_against_input(augmentation, net, preprocessing->input, error))
        return false;
    if (shape_channels(preprocessing->input) != 3) {
        augmentation->hue = 0;
        augmentation->saturation = 1;
    }
    return true;
}

void augmentation_drop_colour(Augmentation *augmentation) {
    if (augmentation_recolours(augmentation))
        notice("hue, saturation and exposure apply only to uint8 pictures, so they are off");
    augmentation->hue = 0;
    augmentation->saturation = augmentation->exposure = 1;
}

static void mention_factor(char **list, const char *name, float factor) {
    if (factor != 1)
        append_text(list, ", %s x%.2f to %.2f", name, MIN(factor, 1 / factor), MAX(factor, 1 / factor));
}

char *augmentation_text(const Augmentation *augmentation) {
    char *list = nullptr;
    if (augmentation->max_crop > 0)
        append_text(&list, ", crop from a short side of %d to %d px", augmentation->min_crop,
                    augmentation->max_crop);
    mention_factor(&list, "aspect", augmentation->aspect);
    if (augmentation->angle > 0)
        append_text(&list, ", angle up to %g degrees", augmentation->angle);
    if (augmentation->hue > 0)
        append_text(&list, ", hue up to %g", augmentation->hue);
    mention_factor(&list, "saturation", augmentation->saturation);
    mention_factor(&list, "exposure", augmentation->exposure);
    if (augmentation->flip)
        append_text(&list, ", flip");
    if (augmentation->shift > 0)
        append_text(&list, ", shift up to %d px%s", augmentation->shift,
                    augmentation->reflect ? " (reflected)" : "");
    if (augmentation->cutout > 0)
        append_text(&list, ", cutout %d px", augmentation->cutout);
    if (augmentation->mixup > 0)
        append_text(&list, ", mixup %g", augmentation->mixup);
    if (augmentation->cutmix)
        append_text(&list, ", cutmix");
    if (augmentation->mosaic)
        append_text(&list, ", mosaic");
    char *text = format_text("%s", list ? list + strlen(", ") : "none");
    free(list);
    return text;
}
