// Memory that is freed all at once, and growable arrays that live in it.
//
// An arena aborts when the system has no memory left. It is for the worker and the command line, whose
// inputs are capped, and never for libcuda.so.1, which lives in someone else's process.
#ifndef TW_COMMON_ARENA_H
#define TW_COMMON_ARENA_H

#include <stddef.h>
#include <stdint.h>

// All zeros is an empty arena.
typedef struct tw_arena {
    struct tw_chunk *chunks;
    char *next;
    size_t left;
    size_t total;
} tw_arena;

// Zeroed and aligned for any scalar.
void *tw_arena_alloc(tw_arena *arena, size_t size) __attribute__((returns_nonnull));
// A copy of `length` bytes with a NUL after them.
char *tw_arena_string(tw_arena *arena, const char *text, size_t length);
void tw_arena_free(tw_arena *arena);

#define tw_new(arena, type, count) ((type *)tw_arena_alloc(arena, sizeof(type) * (size_t)(count)))

// All zeros is an empty list. Growing it moves the items.
#define tw_list(type)   \
    struct {            \
        type *at;       \
        uint32_t count; \
        uint32_t room;  \
    }

void *tw_list_grow(tw_arena *arena, void *items, uint32_t *room, size_t item_size)
    __attribute__((returns_nonnull));

// The item must not itself add to the list.
#define tw_push(arena, list, ...)                                                        \
    ((list).at = (list).count < (list).room                                              \
                     ? (list).at                                                         \
                     : tw_list_grow(arena, (list).at, &(list).room, sizeof(*(list).at)), \
     (list).at[(list).count] = (__VA_ARGS__), (void)(list).count++)

// Counts `index` over the list, items added on the way included.
#define tw_each(index, list) for (uint32_t index = 0; (index) < (list).count; (index)++)

#endif
