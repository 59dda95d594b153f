/* From a picture or an array to the net's input. Training, evaluation and prediction all come this way. */
#pragma once

#include "compute/tensor.h"
#include "config/options.h"
#include "data/image.h"
#include "formats/npy.h"

typedef enum { RESIZE_CROP, RESIZE_STRETCH, RESIZE_LETTERBOX } ResizeRule;

typedef struct {
    Shape input; /* of one sample: the net's width, height and channels */
    ResizeRule resize;
    Numbers mean, std; /* none, one, or one for each channel */
} Preprocessing;

/* The [net] keys resize, mean and std. */
extern const Option preprocessing_options[];

/* `input` is net_input_shape(), for any batch. */
bool preprocessing_read(Preprocessing *preprocessing, const Section *net, Shape input, Error *error);

/* These two fill one sample of net_input(), and may be called from several threads at once. */
bool preprocess_file(const Preprocessing *preprocessing, const char *path, float *input, Error *error);
/* A uint8 array of pictures is treated like image files. Any other goes in as it is, if its shape fits. */
bool preprocess_array(const Preprocessing *preprocessing, const Npy *array, int sample, float *input,
                      Error *error);
