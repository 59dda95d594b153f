#include "data/source.h"

#include "data/array.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

void source_destroy(SampleSource *source) {
    if (!source)
        return;
    names_free(&source->files);
    npy_close(&source->array);
    free(source);
}

bool sample_read_picture(const Sample *sample, Size enough, Image *picture, Error *error) {
    const SampleSource *source = sample->source;
    return source->array.items ? array_read_picture(&source->array, sample->index, picture, error)
                               : image_load(picture, source->files.items[sample->index], enough, error);
}

void sample_read_ahead(const Sample *sample) {
    const SampleSource *source = sample->source;
    if (source->array.items) {
        npy_read_ahead(&source->array, sample->index);
        return;
    }
    int file = open(source->files.items[sample->index], O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return;
    posix_fadvise(file, 0, 0, POSIX_FADV_WILLNEED);
    close(file);
}
