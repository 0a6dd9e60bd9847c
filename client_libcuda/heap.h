// Divides ranges of addresses into blocks. It never touches the memory, and leaves locking to its caller.
#ifndef TW_CLIENT_LIBCUDA_HEAP_H
#define TW_CLIENT_LIBCUDA_HEAP_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

typedef struct tw_block {
    uint64_t start, size;
    void *segment;                   // as given to tw_heap_add
    struct tw_block *before, *after; // neighbours in the same range
    bool taken;
    LIST_ENTRY(tw_block) bin;

    // For the caller.
    uint64_t requested, serial;
    unsigned flags;
    struct tw_loan *loan;
    void *notes; // from malloc; freed when the block is given back
} tw_block;

enum {
    TW_HEAP_BINS = 256
};

// All zeros is empty.
typedef struct tw_heap {
    void *taken;                              // a search tree
    LIST_HEAD(, tw_block) bins[TW_HEAP_BINS]; // the free blocks, by size
} tw_heap;

// Adds a range as one free block. This and tw_heap_take give NULL when malloc fails.
tw_block *tw_heap_add(tw_heap *heap, uint64_t start, uint64_t size, void *segment);
// A free block with room for `size`, or NULL.
tw_block *tw_heap_fit(const tw_heap *heap, uint64_t size);
// Takes the first `size` bytes of a free block, which is the result.
tw_block *tw_heap_take(tw_heap *heap, tw_block *block, uint64_t size);
// The taken block that holds the address, or NULL.
tw_block *tw_heap_find(const tw_heap *heap, uint64_t address);
// Gives the free block that this one has become a part of.
tw_block *tw_heap_give(tw_heap *heap, tw_block *block);

static inline bool tw_block_is_idle_range(const tw_block *block)
{
    return !block->taken && !block->before && !block->after;
}

// The largest range with nothing taken, roughly, or NULL.
tw_block *tw_heap_idle_range(const tw_heap *heap);
// Removes such a range.
void tw_heap_remove(tw_block *range);
void tw_heap_clear(tw_heap *heap);

#endif
