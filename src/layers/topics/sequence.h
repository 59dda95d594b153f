#pragma once

#define SEQUENCE_LAYERS(X)
