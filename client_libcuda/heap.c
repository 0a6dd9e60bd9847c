#include "client_libcuda/heap.h"

#include <search.h>
#include <stdlib.h>

enum {
    // In the size's own bin, only some blocks are large enough. Looking at all would not take constant time.
    TRIES_IN_OWN_BIN = 8
};

// Four bins for each power of two.
static unsigned bin_of(uint64_t size)
{
    unsigned power = 63 - (unsigned)__builtin_clzll(size | 4);
    return 4 * power + (unsigned)(size >> (power - 2) & 3);
}

// Blocks that overlap are equal, so a block of one byte finds the one around it.
static int compare(const void *left, const void *right)
{
    const tw_block *a = left, *b = right;
    return (a->start >= b->start + b->size) - (b->start >= a->start + a->size);
}

static void shelve(tw_heap *heap, tw_block *block)
{
    block->taken = false;
    LIST_INSERT_HEAD(&heap->bins[bin_of(block->size)], block, bin);
}

tw_block *tw_heap_add(tw_heap *heap, uint64_t start, uint64_t size, void *segment)
{
    tw_block *block = malloc(sizeof *block);
    if (block) {
        *block = (tw_block){.start = start, .size = size, .segment = segment};
        shelve(heap, block);
    }
    return block;
}

tw_block *tw_heap_fit(const tw_heap *heap, uint64_t size)
{
    for (unsigned bin = bin_of(size); bin < TW_HEAP_BINS; bin++) {
        tw_block *block = LIST_FIRST(&heap->bins[bin]);
        for (int tries = 0; block && tries < TRIES_IN_OWN_BIN; tries++, block = LIST_NEXT(block, bin)) {
            if (block->size >= size)
                return block;
        }
    }
    return NULL;
}

static void join(tw_block *before, tw_block *after)
{
    before->after = after;
    if (after)
        after->before = before;
}

tw_block *tw_heap_take(tw_heap *heap, tw_block *block, uint64_t size)
{
    if (size < block->size) {
        tw_block *rest = tw_heap_add(heap, block->start + size, block->size - size, block->segment);
        if (!rest)
            return NULL;
        join(rest, block->after);
        join(block, rest);
        block->size = size;
    }
    LIST_REMOVE(block, bin);
    block->taken = true;
    if (tsearch(block, &heap->taken, compare))
        return block;
    tw_heap_give(heap, block);
    return NULL;
}

tw_block *tw_heap_find(const tw_heap *heap, uint64_t address)
{
    tw_block **node = tfind(&(tw_block){.start = address, .size = 1}, &heap->taken, compare);
    return node ? *node : NULL;
}

static void swallow_next(tw_block *block)
{
    tw_block *next = block->after;
    block->size += next->size;
    join(block, next->after);
    free(next);
}

tw_block *tw_heap_give(tw_heap *heap, tw_block *block)
{
    tdelete(block, &heap->taken, compare);
    free(block->notes);
    block->notes = NULL;
    if (block->after && !block->after->taken) {
        LIST_REMOVE(block->after, bin);
        swallow_next(block);
    }
    if (block->before && !block->before->taken) {
        block = block->before;
        LIST_REMOVE(block, bin);
        swallow_next(block);
    }
    shelve(heap, block);
    return block;
}

tw_block *tw_heap_idle_range(const tw_heap *heap)
{
    for (unsigned bin = TW_HEAP_BINS; bin--;) {
        for (tw_block *block = LIST_FIRST(&heap->bins[bin]); block; block = LIST_NEXT(block, bin)) {
            if (tw_block_is_idle_range(block))
                return block;
        }
    }
    return NULL;
}

void tw_heap_remove(tw_block *range)
{
    LIST_REMOVE(range, bin);
    free(range);
}

static void free_taken(void *block)
{
    free(((tw_block *)block)->notes);
    free(block);
}

void tw_heap_clear(tw_heap *heap)
{
    tdestroy(heap->taken, free_taken);
    for (unsigned bin = 0; bin < TW_HEAP_BINS; bin++) {
        for (tw_block *block = LIST_FIRST(&heap->bins[bin]), *next; block; block = next) {
            next = LIST_NEXT(block, bin);
            free(block);
        }
    }
    *heap = (tw_heap){0};
}
