// A context's allocations. The worker supplies large segments, and the client divides them without asking.
#ifndef TW_CLIENT_LIBCUDA_MEMORY_H
#define TW_CLIENT_LIBCUDA_MEMORY_H

#include "client_libcuda/driver.h"
#include "client_libcuda/heap.h"

typedef enum tw_place {
    TW_ON_DEVICE,
    TW_PINNED,
    TW_VARIABLES, // of a module
    TW_PAGEABLE,  // outside all contexts' windows
    TW_NOWHERE,   // inside a window, but not allocated
} tw_place;

typedef struct tw_supply {
    tw_heap heap;
    uint64_t reserved; // in segments
    uint64_t idle;     // in segments that hold nothing
    uint64_t used;
} tw_supply;

typedef struct tw_memory {
    pthread_mutex_t lock;
    tw_supply supplies[TW_PAGEABLE];
} tw_memory;

// The allocation around a pointer.
typedef struct tw_range {
    tw_place place;
    CUcontext context;
    uint64_t start, size;
    uint64_t serial;
    unsigned flags;
} tw_range;

TW_EXPORT CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t size);
TW_EXPORT CUresult cuMemFree_v2(CUdeviceptr pointer);

// Knows all contexts.
tw_range tw_locate(uint64_t pointer);

// Makes addresses inaccessible and keeps them from other use. `at` may be 0. Gives 0 on failure.
uint64_t tw_reserve(uint64_t at, uint64_t size);

bool tw_variables_add(CUcontext context, uint64_t pointer, uint64_t size);
void tw_variables_remove(CUcontext context, uint64_t pointer);
// Forgets everything, once the worker is gone.
void tw_memory_drop(tw_memory *memory);

#endif
