// The ends of registered memory that share a page with other data. The worker has a copy of each, and the
// bytes that either side has changed are carried over whenever work is sent or waited for.
#ifndef TW_CLIENT_LIBCUDA_EDGE_H
#define TW_CLIENT_LIBCUDA_EDGE_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

typedef struct tw_edge tw_edge;

// For bytes within one page. Fills the copy. NULL when memory has run out.
tw_edge *tw_edge_new(uint64_t host, uint64_t copy, uint64_t size);
// Takes NULL too.
void tw_edge_free(tw_edge *edge);

// Copies the bytes that differ from `agreed`, and no others: the other side may be writing its own meanwhile.
void tw_carry_changes(volatile uint8_t *to, const volatile uint8_t *from, uint8_t *agreed, size_t size);

extern _Atomic unsigned tw_edge_count;
void tw_edges_merge_all(void);

static inline void tw_edges_merge(void)
{
    if (tw_edge_count)
        tw_edges_merge_all();
}

#endif
