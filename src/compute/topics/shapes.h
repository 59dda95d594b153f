#pragma once

#define SHAPES_PRIMITIVES(X)
