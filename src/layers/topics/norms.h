#pragma once

#define NORMS_LAYERS(X)
