// Allocations, pools and events that other processes use. An allocation is shared with its whole segment.
#ifndef TW_CLIENT_LIBCUDA_IPC_H
#define TW_CLIENT_LIBCUDA_IPC_H

#include "client_libcuda/memory.h"

typedef struct tw_imports {
    pthread_mutex_t lock;
    LIST_HEAD(, tw_import) all;
} tw_imports;

// Another process's allocation around a pointer in the context's window, as TW_MAPPED, or TW_NOWHERE.
tw_range tw_locate_imported(CUcontext context, uint64_t pointer);
// Undoes one opening. The context was entered, and its work is done.
CUresult tw_import_close(CUcontext context, uint64_t pointer);
// Forgets them all, once the worker is gone.
void tw_imports_drop(tw_imports *imports);

#endif
