#include "data/preprocess.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "compute/pixel_formulas.h"
#include "data/array.h"

#include <stdlib.h>

const char *const resize_rules[] = {"crop", "stretch", "letterbox", nullptr};

const Option preprocessing_options[] = {
    CHOICE_OPTION(Preprocessing, resize, .choices = resize_rules,
                  .help = "fit a picture by cutting off its ends, distorting it, or adding grey bars"),
    FLAG_OPTION(Preprocessing, letter_box,
                .help = "darknet's way to write resize=letterbox; resize overrules it"),
    NUMBERS_OPTION(Preprocessing, mean, .min = -1000, .max = 1000, .fallback_help = "0",
                   .help = "subtracted from pixels that run from 0 to 1: one value, or one for each channel"),
    NUMBERS_OPTION(Preprocessing, std, .min = 1e-6, .fallback_help = "1",
                   .help = "then divides them: one value, or one for each channel"),
    FLAG_OPTION(Preprocessing, pictures, .fallback = 1,
                .fallback_help = "1, or 0 for arrays that are scaled otherwise",
                .help = "whether the model takes pictures, or only arrays that go in as they are"),
    END_OPTIONS,
};

static bool check_count(const Section *net, const char *key, int count, int channels, Error *error) {
    if (count <= 1 || count == channels)
        return true;
    return FAIL_AT(error, section_find(net, key)->place,
                   "%s has %d values, but the input has channels=%d; give one value, or one for each channel",
                   key, count, channels);
}

bool preprocessing_read(Preprocessing *preprocessing, const Section *net, Shape input, Error *error) {
    *preprocessing = (Preprocessing){.input = input};
    preprocessing->input.sizes[0] = 1;
    if (!options_read(net, preprocessing_options, preprocessing, error))
        return false;
    if (preprocessing->letter_box && !section_find(net, "resize"))
        preprocessing->resize = RESIZE_LETTERBOX;
    return check_count(net, "mean", preprocessing->mean.count, shape_channels(input), error) &&
           check_count(net, "std", preprocessing->std.count, shape_channels(input), error);
}

bool preprocess_check_pictures(const Preprocessing *preprocessing, int channels, const char *path,
                               Error *error) {
    Place place = {path, 0};
    int wanted = shape_channels(preprocessing->input);
    if (!preprocessing->input.channels_last)
        return FAIL_AT(
            error, place,
            "the net takes %s plain values, not pictures; those need width, height and channels in [net]",
            shape_text(preprocessing->input).text);
    if (!preprocessing->pictures)
        return FAIL_AT(error, place,
                       "the model takes no pictures (pictures=0): it learned from arrays whose scaling it "
                       "does not know; "
                       "give it a float .npy prepared like those, or train it on uint8 arrays");
    bool convertible = (channels == 1 || channels == 3) && (wanted == 1 || wanted == 3);
    if (channels != wanted && !convertible)
        return FAIL_AT(error, place, "a picture with %d channels cannot go into a net with channels=%d",
                       channels, wanted);
    return true;
}

bool preprocess_sees_pictures(const Preprocessing *preprocessing, const Npy *array) {
    return array_holds_pictures(array) &&
           (preprocessing->input.channels_last || preprocessing->input.rank != array->rank);
}

bool preprocess_check_array(const Preprocessing *preprocessing, const Npy *array, Error *error) {
    bool pictures = preprocess_sees_pictures(preprocessing, array);
    if (pictures && array->rank == 3 && array->sizes[2] == 3 && shape_width(preprocessing->input) != 3)
        return FAIL_AT(
            error, ((Place){array->path, 0}),
            "%s looks like one colour picture, but the first axis must count samples; save x[None]",
            npy_shape_text(array).text);
    if (pictures)
        return preprocess_check_pictures(preprocessing, shape_channels(array_natural_shape(array)),
                                         array->path, error);
    return array_fits(array, preprocessing->input) ||
           FAIL_AT(
               error, ((Place){array->path, 0}),
               "the array's shape is %s, but the net takes N samples of %s; only uint8 pictures are resized",
               npy_shape_text(array).text, shape_text(preprocessing->input).text);
}

/* Sizes and offsets are rounded down, as in darknet. */
Placement preprocess_placement(const Preprocessing *preprocessing, Size picture) {
    Size net = preprocessing_size(preprocessing);
    int64_t width = net.width, height = net.height;
    if (preprocessing->resize != RESIZE_STRETCH) {
        bool wider = picture.width * height > picture.height * width;
        if (wider == (preprocessing->resize == RESIZE_CROP))
            width = MAX(picture.width * height / picture.height, 1);
        else
            height = MAX(picture.height * width / picture.width, 1);
    }
    return (Placement){(net.width - width) / 2, (net.height - height) / 2, width, height};
}

static bool leaves_unchanged(const Image *picture, Placement placement, Size canvas) {
    return picture->width == canvas.width && picture->height == canvas.height &&
           placement.width == canvas.width && placement.height == canvas.height;
}

bool preprocess_place(const Preprocessing *preprocessing, Image *picture, Placement placement, Size canvas,
                      Error *error) {
    bool ok = true;
    if (!leaves_unchanged(picture, placement, canvas)) {
        Image placed;
        ok = image_create(&placed, canvas.width, canvas.height, picture->channels, error);
        if (ok) {
            image_place(picture, placement, LETTERBOX_GREY, &placed);
            image_replace(picture, &placed);
        }
    }
    ok = ok && image_convert_channels(picture, shape_channels(preprocessing->input), error);
    if (!ok)
        image_free(picture);
    return ok;
}

bool preprocess_fit(const Preprocessing *preprocessing, Image *picture, Error *error) {
    return preprocess_place(preprocessing, picture, preprocess_placement(preprocessing, picture->original),
                            preprocessing_size(preprocessing), error);
}

WIDE_VECTORS static void scale_bytes(const uint8_t *restrict bytes, size_t count, float *restrict values) {
    for (size_t i = 0; i < count; i++)
        values[i] = (float)bytes[i] / 255;
}

WIDE_VECTORS static void standardize(const uint8_t *restrict bytes, size_t count, const float *restrict means,
                                     const float *restrict factors, size_t period, float *restrict values) {
    for (size_t done = 0; done < count; done += period) {
        size_t length = MIN(period, count - done);
        for (size_t i = 0; i < length; i++)
            values[done + i] = normalized_byte(bytes[done + i], (Scaling){means[i], factors[i]});
    }
}

static double value_for_channel(const Numbers *numbers, int channel, double fallback) {
    return numbers->count == 0 ? fallback : numbers->items[numbers->count == 1 ? 0 : channel];
}

Scaling preprocess_scaling(const Preprocessing *preprocessing, int channel) {
    return (Scaling){(float)value_for_channel(&preprocessing->mean, channel, 0),
                     (float)(1 / value_for_channel(&preprocessing->std, channel, 1))};
}

void preprocess_normalize(const Preprocessing *preprocessing, const Image *picture, float *input) {
    int channels = MAX(preprocessing->mean.count, preprocessing->std.count);
    if (channels < 1) {
        scale_bytes(picture->pixels, image_bytes(picture), input);
        return;
    }
    /* The channels' values are repeated until they fill whole vectors. */
    enum { REPEATS = 32 };
    float means[REPEATS * MAX_NUMBERS], factors[REPEATS * MAX_NUMBERS];
    int period = REPEATS * channels;
    for (int i = 0; i < period; i++) {
        Scaling scaling = i < channels ? preprocess_scaling(preprocessing, i)
                                       : (Scaling){means[i - channels], factors[i - channels]};
        means[i] = scaling.mean;
        factors[i] = scaling.factor;
    }
    standardize(picture->pixels, image_bytes(picture), means, factors, (size_t)period, input);
}

bool preprocess_could_give(const Preprocessing *preprocessing, const float *input) {
    int channels = shape_channels(preprocessing->input);
    for (int64_t i = 0, count = shape_count(preprocessing->input); i < count; i++) {
        int channel = (int)(i % channels);
        double byte = 255 * (input[i] * value_for_channel(&preprocessing->std, channel, 1) +
                             value_for_channel(&preprocessing->mean, channel, 0));
        if (fabs(byte - fmin(fmax(round(byte), 0), 255)) > 0.01)
            return false;
    }
    return true;
}

void preprocess_report_unscaled(const Preprocessing *preprocessing, const Npy *array) {
    if (!array->items || !preprocessing->pictures || !preprocessing->input.channels_last ||
        array_holds_pictures(array) || !array_fits(array, preprocessing->input))
        return;
    const Preprocessing shares = {preprocessing->input},
                        bytes = {preprocessing->input, .std = {{1 / 255.0}, 1}};
    float *values = allocate((size_t)shape_count(preprocessing->input), sizeof *values);
    Error reported_later;
    if (array_read_values(array, 0, preprocessing->input, values, &reported_later) &&
        !preprocess_could_give(preprocessing, values) &&
        (preprocess_could_give(&shares, values) || preprocess_could_give(&bytes, values)))
        notice("%s: these look like plain pixels, but only uint8 arrays are scaled as the model's pictures "
               "were; "
               "save them as uint8, or apply (byte / 255 - mean) / std",
               array->path);
    free(values);
}

static bool preprocess_picture(const Preprocessing *preprocessing, Image *picture, float *input,
                               Error *error) {
    if (!preprocess_fit(preprocessing, picture, error))
        return false;
    preprocess_normalize(preprocessing, picture, input);
    image_free(picture);
    return true;
}

bool preprocess_file(const Preprocessing *preprocessing, const char *path, float *input, Error *error) {
    Image picture;
    return preprocess_check_pictures(preprocessing, 3, path, error) &&
           image_load(&picture, path, preprocessing_size(preprocessing), error) &&
           preprocess_picture(preprocessing, &picture, input, error);
}

bool preprocess_array(const Preprocessing *preprocessing, const Npy *array, int sample, float *input,
                      Error *error) {
    if (!preprocess_check_array(preprocessing, array, error))
        return false;
    if (!preprocess_sees_pictures(preprocessing, array))
        return array_read_values(array, sample, preprocessing->input, input, error);
    Image picture;
    return array_read_picture(array, sample, &picture, error) &&
           preprocess_picture(preprocessing, &picture, input, error);
}
