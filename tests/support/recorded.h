/* Cases whose results PyTorch has recorded. A fixture's metadata maps each case's name to its cfg. */
#pragma once

#include "testing.h"
#include "trial.h"

#include "formats/safetensors.h"

typedef struct {
    const Safetensors *file;
    const char *name, *cfg;
    double tolerance; /* of a tensor's largest value */
    Trial trial;
} Case;

/* For a tensor that the case lacks, the first gives null and the second fails. */
const NamedTensor *find_recorded(const Case *test, const char *what);
const NamedTensor *recorded(const Case *test, const char *what);

/* Compares with a digest (see make.py), and frees the values. */
void expect(const Case *test, const char *what, Values values);
/* The parameters' gradients must be this multiple of the recorded ones. */
void expect_gradients(const Case *test, float multiple);
void expect_parameters(const Case *test, bool only_statistics);

/* Runs the function on each Case whose name contains `only`, and returns the number of failures. */
int run_cases(const Safetensors *file, CMUnitTestFunction function, const char *only);
