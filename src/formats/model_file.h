/* What makes a safetensors file one of nnc's: a format version and a checksum in its metadata. */
#pragma once

#include "formats/safetensors.h"

enum { MODEL_FORMAT_VERSION = 1 };

bool model_file_write(const char *path, TensorSet set, Error *error);

/* Refuses a file that is damaged, foreign or newer. Every tensor of one that opens has values. */
Safetensors *model_file_open(const char *path, Error *error);
