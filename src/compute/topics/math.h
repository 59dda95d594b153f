#pragma once

#define MATH_PRIMITIVES(X)
