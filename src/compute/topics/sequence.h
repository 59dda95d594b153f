#pragma once

#define SEQUENCE_PRIMITIVES(X)
