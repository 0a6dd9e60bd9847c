#include "common/arena.h"

#include <stdlib.h>
#include <string.h>

#include "common/log.h"
#include "common/util.h"

enum {
    ALIGNMENT = 8,
    SMALLEST_CHUNK = 16 << 10,
    LARGEST_CHUNK = 4 << 20
};

struct tw_chunk {
    struct tw_chunk *next;
    char bytes[];
};

static char *add_chunk(tw_arena *arena, size_t size)
{
    struct tw_chunk *chunk = calloc(1, sizeof *chunk + size);
    if (!chunk) {
        tw_log("out of memory (%zu bytes wanted)", size);
        abort();
    }
    chunk->next = arena->chunks;
    arena->chunks = chunk;
    arena->total += size;
    return chunk->bytes;
}

void *tw_arena_alloc(tw_arena *arena, size_t size)
{
    size = tw_align_up(size ? size : 1, ALIGNMENT);
    if (size > arena->left) {
        size_t chunk = TW_MIN(TW_MAX(arena->total / 2, SMALLEST_CHUNK), LARGEST_CHUNK);
        if (size > chunk / 4)
            return add_chunk(arena, size);
        arena->next = add_chunk(arena, chunk);
        arena->left = chunk;
    }
    char *result = arena->next;
    arena->next += size;
    arena->left -= size;
    return result;
}

char *tw_arena_string(tw_arena *arena, const char *text, size_t length)
{
    return memcpy(tw_arena_alloc(arena, length + 1), text, length);
}

void tw_arena_free(tw_arena *arena)
{
    for (struct tw_chunk *chunk = arena->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    *arena = (tw_arena){0};
}

void *tw_list_grow(tw_arena *arena, void *items, uint32_t *room, size_t item_size)
{
    uint32_t old = *room;
    *room = old ? old * 2 : 2;
    void *grown = tw_arena_alloc(arena, *room * item_size);
    return old ? memcpy(grown, items, old * item_size) : grown;
}
