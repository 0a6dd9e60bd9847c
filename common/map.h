// A hash table from byte strings to pointers, in an arena.
#ifndef TW_COMMON_MAP_H
#define TW_COMMON_MAP_H

#include "common/arena.h"

// All zeros is an empty map.
typedef struct tw_map {
    struct tw_map_entry *entries;
    uint32_t count;
    uint32_t room;
} tw_map;

// NULL when the key is absent.
void *tw_map_get(const tw_map *map, const void *key, size_t length);
// The key's value, added as NULL when absent. The pointer is good until the next addition. Keys are copied.
void **tw_map_slot(tw_map *map, tw_arena *arena, const void *key, size_t length);

#endif
