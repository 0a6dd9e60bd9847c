// Virtual memory management. Reservations and memory belong to a context here, since pointers do.
#ifndef TW_CLIENT_LIBCUDA_VIRTUAL_H
#define TW_CLIENT_LIBCUDA_VIRTUAL_H

#include "client_libcuda/memory.h"

// The run of accessible mappings around a pointer in the context's window, or TW_NOWHERE.
tw_range tw_locate_mapped(CUcontext context, uint64_t pointer);
// Comes after the window was unmapped. In CUDA, reservations, mappings and memory outlive contexts, so they
// stay for the program to undo, though the contents are lost.
void tw_reservations_drop(CUcontext context);

#endif
