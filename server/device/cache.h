// A folder of checksummed entries that several processes may share. The least recently used go first.
//
// A cache is only ever an aid: whatever cannot be read is a miss, and whatever cannot be written is skipped.
#ifndef TW_SERVER_DEVICE_CACHE_H
#define TW_SERVER_DEVICE_CACHE_H

#include "server/device/context.h"

// Each entry is one file, directly in the folder, whose name ends in this.
#define TW_CACHE_SUFFIX ".twk"

// The hash is fast rather than strong: whoever could force a collision owns the folder anyway.
typedef struct tw_key {
    uint64_t low, high;
} tw_key;

void tw_key_add(tw_key *key, const void *bytes, size_t size);
// Covers this build of Telewarp, whether it validates, the device, its driver and its capabilities.
tw_key tw_device_key(const tw_device_info *device);

// All zeros is a cache that keeps nothing.
typedef struct tw_cache {
    int folder;
    uint64_t limit;
    uint64_t allowance; // bytes to write before the folder is measured again
} tw_cache;

enum {
    TW_CACHE_MAX_PARTS = 4
};

// Creates the folder if it is missing. With no path or a limit of 0 the cache keeps nothing.
void tw_cache_open(tw_cache *cache, const char *path, uint64_t limit);
void tw_cache_close(tw_cache *cache);
// The tenant's, once the context is bound.
tw_cache *tw_context_cache(tw_context *context);
// Adds the entry's parts to texts of the caller's.
bool tw_cache_get(const tw_cache *cache, tw_key key, tw_text *parts, size_t count);
void tw_cache_put(tw_cache *cache, tw_key key, const tw_text *parts, size_t count);

#endif
