// The objects behind CUDA's handles. Their memory is never freed, and is reused only for the same kind and
// after thousands of others, so a stale handle gives an error, not a crash.
#ifndef TW_CLIENT_LIBCUDA_HANDLE_H
#define TW_CLIENT_LIBCUDA_HANDLE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/queue.h>

#include "client_libcuda/cuda_abi.h"

typedef enum tw_kind {
    TW_STREAM,
    TW_EVENT,
    TW_SEGMENT,
    TW_LIBRARY,
    TW_MODULE,
    TW_KERNEL,
    TW_FUNCTION,
    TW_ARRAY,
    TW_MIPMAP,
    TW_TEXTURE_OBJECT,
    TW_TEXTURE_REFERENCE,
    TW_LINKER,
    TW_POOL,
    TW_GRAPH,
    TW_NODE,
    TW_EXECUTABLE,
    TW_RECORDING,
    TW_USER_OBJECT,
    TW_PAGES,
    TW_KIND_COUNT
} tw_kind;

// The first member of each object.
typedef struct tw_handle {
    _Atomic uint32_t tag; // tells the kind, or 0 when the object is free
    uint32_t id;          // small, unique within the kind, and what the worker calls the object
    CUcontext context;    // NULL for what outlives contexts
    TAILQ_ENTRY(tw_handle) link;
} tw_handle;

typedef TAILQ_HEAD(tw_handle_list, tw_handle) tw_handle_list;

// Zeroed. All objects of one kind have one size. NULL when memory or ids have run out.
void *tw_handle_new(tw_kind kind, size_t size, CUcontext context);
void tw_handle_free(void *object);
// Makes the handle invalid, but keeps its id from reuse until it is freed.
void tw_handle_hide(void *object);
bool tw_handle_is(const void *object, tw_kind kind);
// The same as a call's result, which also needs cuInit.
CUresult tw_handle_check(const void *object, tw_kind kind);
// Frees whatever the context still has.
void tw_handles_drop(CUcontext context);

// Never the same twice, and never 0.
uint64_t tw_unique_number(void);

#endif
