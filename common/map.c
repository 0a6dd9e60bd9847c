#include "common/map.h"

#include <string.h>

struct tw_map_entry {
    const char *key;
    void *value;
    uint32_t length;
    uint32_t hash;
};

static uint32_t hash_bytes(const unsigned char *bytes, size_t length)
{
    const uint64_t multiplier = 0x9e3779b97f4a7c15;
    uint64_t hash = length;
    uint64_t word;
    for (; length >= sizeof word; bytes += sizeof word, length -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = (hash ^ word) * multiplier;
        hash ^= hash >> 32;
    }
    for (word = 0; length; length--)
        word = word << 8 | *bytes++;
    hash = (hash ^ word) * multiplier;
    return (uint32_t)(((hash ^ hash >> 32) * multiplier) >> 32);
}

// The entry that holds the key, or the empty one where it belongs.
static struct tw_map_entry *find(const tw_map *map, const void *key, size_t length, uint32_t hash)
{
    for (uint32_t i = hash;; i++) {
        struct tw_map_entry *entry = &map->entries[i & (map->room - 1)];
        if (!entry->key ||
            (entry->hash == hash && entry->length == length && !memcmp(entry->key, key, length)))
            return entry;
    }
}

static void grow(tw_map *map, tw_arena *arena)
{
    tw_map old = *map;
    map->room = old.room ? old.room * 2 : 16;
    map->entries = tw_new(arena, struct tw_map_entry, map->room);
    for (uint32_t i = 0; i < old.room; i++) {
        const struct tw_map_entry *entry = &old.entries[i];
        if (entry->key)
            *find(map, entry->key, entry->length, entry->hash) = *entry;
    }
}

void *tw_map_get(const tw_map *map, const void *key, size_t length)
{
    return map->count ? find(map, key, length, hash_bytes(key, length))->value : NULL;
}

void **tw_map_slot(tw_map *map, tw_arena *arena, const void *key, size_t length)
{
    if (map->count >= map->room / 2)
        grow(map, arena);
    uint32_t hash = hash_bytes(key, length);
    struct tw_map_entry *entry = find(map, key, length, hash);
    if (!entry->key) {
        *entry = (struct tw_map_entry){tw_arena_string(arena, key, length), NULL, (uint32_t)length, hash};
        map->count++;
    }
    return &entry->value;
}
