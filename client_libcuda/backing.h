// The pages behind host-visible memory. A kernel reaches only its own context's window, so for another
// context to use such memory, the same pages get a second address there: a visit.
#ifndef TW_CLIENT_LIBCUDA_BACKING_H
#define TW_CLIENT_LIBCUDA_BACKING_H

#include "client_libcuda/memory.h"

typedef struct tw_visits {
    pthread_mutex_t lock; // comes before the memory's
    LIST_HEAD(, tw_visit) all;
} tw_visits;

// Notes that a memfd is mapped at `start`. It costs one of the program's descriptors, so past a limit only
// what `is_vital` is noted.
void tw_backing_add(uint64_t start, uint64_t size, int pages, bool is_vital);
void tw_backing_remove(uint64_t start);
bool tw_backing_exists(uint64_t pointer);
bool tw_backing_was_visited(uint64_t pointer);

// Makes managed memory outlive its context, at the same address.
void tw_backing_keep(uint64_t start);
// For a pointer outside all windows: TW_MANAGED without a context, or TW_PAGEABLE.
tw_range tw_locate_kept(uint64_t pointer);
// Where such memory has what a block has in `notes`, or NULL.
void **tw_kept_notes(uint64_t pointer);
bool tw_any_kept(void);

// Replaces a pointer to pinned, managed or registered memory by one in the entered context's window.
CUresult tw_reach(CUcontext context, uint64_t *pointer);
// Once the worker is gone: forgets the context's visits, and unmaps its window but for what was kept.
void tw_window_drop(CUcontext context);

#endif
