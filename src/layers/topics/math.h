#pragma once

#define MATH_LAYERS(X)
