/* Decoded pictures by sample number, kept for as long as a memory budget lasts. Threads may share it. */
#pragma once

#include "data/image.h"

typedef struct Cache Cache;

/* The budget in bytes that a cache_mib setting stands for. */
size_t cache_budget(int mebibytes);

Cache *cache_create(int samples, size_t budget);
void cache_destroy(Cache *cache);

/* The picture stays until the cache is destroyed. Null if it is not there. */
const Image *cache_find(Cache *cache, int sample);

/* Keeps a copy, if there is room. */
void cache_offer(Cache *cache, int sample, const Image *picture);
