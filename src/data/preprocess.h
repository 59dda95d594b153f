/* From a picture or an array to the net's input. Training, evaluation and prediction all come this way. */
#pragma once

#include "compute/tensor.h"
#include "config/options.h"
#include "data/transform.h"
#include "formats/npy.h"

typedef enum { RESIZE_CROP, RESIZE_STRETCH, RESIZE_LETTERBOX } ResizeRule;

extern const char *const resize_rules[]; /* their names, then null */

typedef struct {
    Shape input; /* of one sample: the net's width, height and channels */
    ResizeRule resize;
    bool letter_box;
    Numbers mean, std; /* none, one, or one for each channel */
    bool pictures;     /* whether the rest says how the net's training samples were made from pictures */
} Preprocessing;

/* The [net] keys resize, letter_box, mean, std and pictures. */
extern const Option preprocessing_options[];

/* `input` is net_input_shape(), for any batch. */
bool preprocessing_read(Preprocessing *preprocessing, const Section *net, Shape input, Error *error);

/* These two fill one sample of net_input(), and may be called from several threads at once. */
bool preprocess_file(const Preprocessing *preprocessing, const char *path, float *input, Error *error);
/* A uint8 array of pictures is treated like image files. Any other goes in as it is, if its shape fits. */
bool preprocess_array(const Preprocessing *preprocessing, const Npy *array, int sample, float *input,
                      Error *error);

/* The steps of those two, for the loader, which caches and augments in between. */

static inline Size preprocessing_size(const Preprocessing *preprocessing) {
    return (Size){shape_width(preprocessing->input), shape_height(preprocessing->input)};
}

/* Bytes with the axes of pictures are just values to a net whose `shape` has as many axes, such as a
 * sequence's. */
bool preprocess_sees_pictures(const Preprocessing *preprocessing, const Npy *array);

/* Gives a notice if an array that goes in as it is plainly holds pixels that lack the model's scaling. */
void preprocess_report_unscaled(const Preprocessing *preprocessing, const Npy *array);

/* Whether pictures with that many channels can become the net's input. `path` is for the message. */
bool preprocess_check_pictures(const Preprocessing *preprocessing, int channels, const char *path,
                               Error *error);
bool preprocess_check_array(const Preprocessing *preprocessing, const Npy *array, Error *error);

/* Where the resize rule puts a picture of that size, and what it shows around it. */
Placement preprocess_placement(const Preprocessing *preprocessing, Size picture);
enum { LETTERBOX_GREY = 128 };

/* Replaces the picture by a canvas with the net's channels, on which it is placed. A failure frees it. */
bool preprocess_place(const Preprocessing *preprocessing, Image *picture, Placement placement, Size canvas,
                      Error *error);
/* The same, at the net's size and by the resize rule. */
bool preprocess_fit(const Preprocessing *preprocessing, Image *picture, Error *error);

/* (byte / 255 - mean) / std, of a picture that fits. */
void preprocess_normalize(const Preprocessing *preprocessing, const Image *picture, float *input);
Scaling preprocess_scaling(const Preprocessing *preprocessing, int channel);
/* Whether preprocess_normalize gives these very values for some picture. */
bool preprocess_could_give(const Preprocessing *preprocessing, const float *input);
