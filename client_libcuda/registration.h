// Registered host memory. A worker can reach only shared pages, so whole pages of the program's private
// memory are replaced, where they lie, by shared ones with the same contents. That cannot be done safely to a
// page that also holds other data: such a page stays as it is, threads of ours copy it in stream order, and
// kernels get a copy (edge.h).
#ifndef TW_CLIENT_LIBCUDA_REGISTRATION_H
#define TW_CLIENT_LIBCUDA_REGISTRATION_H

#include "client_libcuda/memory.h"

// The whole pages of a range. With none, it is empty and lies within the range.
typedef struct tw_interior {
    uint64_t start, end;
} tw_interior;

tw_interior tw_interior_of(const tw_range *range);
// Replaces a pointer to registered memory by the one that its context's kernels can use, edges included.
CUresult tw_registered_alias(uint64_t *pointer);
// For a pointer outside all windows: TW_REGISTERED or TW_PAGEABLE.
tw_range tw_locate_registered(uint64_t pointer);
// Gives the program its private pages back.
void tw_registrations_drop(CUcontext context);
// Keeps a forked child from writing to its parent's pages.
void tw_registrations_abandon(void);

#endif
