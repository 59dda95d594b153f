#include "data_files.h"

#include "base/memory.h"

#include <stdlib.h>

Image noise_image(int width, int height, int channels, uint64_t seed) {
    Image image;
    Error error;
    assert_succeeds(image_create(&image, width, height, channels, &error), error);
    Random random = {seed};
    for (size_t i = 0; i < image_bytes(&image); i++)
        image.pixels[i] = (uint8_t)random_below(&random, 256);
    return image;
}

static const char *write_parts(const char *name, char *header, size_t header_bytes, const void *body,
                               size_t bytes) {
    char *file = allocate(header_bytes + bytes, 1);
    memcpy(mempcpy(file, header, header_bytes), body, bytes);
    const char *path = scratch_bytes(name, file, header_bytes + bytes);
    free(file);
    free(header);
    return path;
}

const char *write_pnm(const char *name, const Image *image) {
    char *header =
        format_text("P%d\n%d %d\n255\n", image->channels == 1 ? 5 : 6, image->width, image->height);
    return write_parts(name, header, strlen(header), image->pixels, image_bytes(image));
}

const char *write_flat(const char *name, int value) {
    uint8_t pixels[4];
    memset(pixels, value, sizeof pixels);
    return write_pnm(name, &(Image){.pixels = pixels, .width = 2, .height = 2, .channels = 1});
}

const char *write_array(const char *name, const char *type, const char *shape, const void *items,
                        size_t bytes) {
    char *dictionary = format_text("{'descr': '%s', 'fortran_order': False, 'shape': %s, }", type, shape);
    char *header = format_text("\x93NUMPY\x01%c%c%c%-117s\n", 0, 118, 0, dictionary);
    free(dictionary);
    return write_parts(name, header, 128, items, bytes);
}

const Section *net_keys(const char *keys) {
    static Config *config;
    char *text = format_text("[net]\n%s\n[softmax]\n", keys);
    for (char *space = strchr(text, ' '); space; space = strchr(space, ' '))
        *space = '\n';
    Error error;
    if (config)
        config_destroy(config);
    config = config_parse(text, "test.cfg", &error);
    free(text);
    assert_succeeds(config, error);
    return config->sections;
}

Preprocessing preprocessing_of(const char *keys, Shape input) {
    Preprocessing preprocessing;
    Error error;
    assert_succeeds(preprocessing_read(&preprocessing, net_keys(keys), input, &error), error);
    return preprocessing;
}

Dataset *open_scratch_dataset(const char *name) {
    Error error;
    Dataset *dataset = dataset_open(scratch_path("%s", name), &error);
    assert_succeeds(dataset, error);
    return dataset;
}

void assert_dataset_refused(const char *name, const char *reason) {
    Error error;
    assert_null(dataset_open(scratch_path("%s", name), &error));
    assert_contains(error.message, reason);
}
