/* Notices about a new run that will work, but may not be what was meant. */
#pragma once

#include "train/run.h"

void advise_on(const Run *run);
