#pragma once

#define NORMS_PRIMITIVES(X)
