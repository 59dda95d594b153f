#pragma once

#define SHAPES_LAYERS(X)
