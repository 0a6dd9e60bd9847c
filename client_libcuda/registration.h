// Registered host memory. A worker can reach only shared pages, so whole pages of the program's private
// memory are replaced, where they lie, by shared ones with the same contents. That cannot be done safely to a
// page that also holds other data: such memory stays as it is, and threads of ours copy it in stream order.
#ifndef TW_CLIENT_LIBCUDA_REGISTRATION_H
#define TW_CLIENT_LIBCUDA_REGISTRATION_H

#include "client_libcuda/memory.h"

// For a pointer outside all windows: TW_REGISTERED or TW_PAGEABLE.
tw_range tw_locate_registered(uint64_t pointer);
// Gives the program its private pages back.
void tw_registrations_drop(CUcontext context);
// Keeps a forked child from writing to its parent's pages.
void tw_registrations_abandon(void);

#endif
