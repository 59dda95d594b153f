#include "data/cache.h"

#include "base/cores.h"
#include "base/memory.h"
#include "base/numbers.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct Cache {
    _Atomic(const Image *) *pictures;
    Pages pages; /* each picture followed by its pixels; only what is used takes memory */
    size_t budget;
    atomic_size_t used;
};

size_t cache_budget(int mebibytes) {
    if (mebibytes >= 0)
        return (size_t)mebibytes << 20;
    size_t quarter = (size_t)(usable_memory() / 4);
    return MIN(quarter, (size_t)4096 << 20);
}

Cache *cache_create(int samples, size_t budget) {
    Cache *cache = allocate(1, sizeof *cache);
    Error ignored; /* without the memory, the pictures stream */
    if (budget > 0 && pages_reserve(&cache->pages, budget, "decoded pictures", &ignored)) {
        cache->budget = budget;
        cache->pictures = allocate((size_t)samples, sizeof *cache->pictures);
    }
    return cache;
}

void cache_destroy(Cache *cache) {
    pages_release(&cache->pages);
    free(cache->pictures);
    free(cache);
}

const Image *cache_find(Cache *cache, int sample) {
    return cache->pictures ? atomic_load(&cache->pictures[sample]) : nullptr;
}

void cache_offer(Cache *cache, int sample, const Image *picture) {
    size_t bytes = (size_t)round_up((int64_t)(sizeof *picture + image_bytes(picture)), alignof(Image));
    size_t start = atomic_fetch_add(&cache->used, bytes);
    if (start + bytes > cache->budget)
        return;
    Image *copy = (Image *)((char *)cache->pages.data + start);
    *copy = *picture;
    copy->pixels = memcpy(copy + 1, picture->pixels, image_bytes(picture));
    /* Two threads may offer the same sample at once. Their copies are alike, so either will do. */
    atomic_store(&cache->pictures[sample], copy);
}
