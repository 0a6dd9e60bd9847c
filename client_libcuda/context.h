// A context is a window of addresses and a worker. Its structure is never freed, so a thread may keep a
// destroyed one current and get an error.
#ifndef TW_CLIENT_LIBCUDA_CONTEXT_H
#define TW_CLIENT_LIBCUDA_CONTEXT_H

#include "client_libcuda/backing.h"
#include "client_libcuda/callback.h"
#include "client_libcuda/ipc.h"
#include "client_libcuda/link.h"
#include "client_libcuda/loan.h"
#include "client_libcuda/memory.h"
#include "client_libcuda/shadow.h"
#include "client_libcuda/staging.h"
#include "client_libcuda/stream.h"
#include "client_libcuda/texture.h"

typedef void tw_destructor(CUcontext context, void *key, void *value);

// What a CUDA runtime keeps in a context. Entries are reused but never removed, so reading needs no lock.
typedef struct tw_stored {
    struct tw_stored *next;
    void *_Atomic key; // NULL in an unused entry
    void *_Atomic value;
    tw_destructor *destroy;
} tw_stored;

enum {
    TW_LIMIT_COUNT = CU_LIMIT_PERSISTING_L2_CACHE_SIZE + 1
};

struct CUctx_st {
    CUdevice device;
    _Atomic bool active;       // it has a worker
    _Atomic unsigned users;    // calls in progress
    _Atomic uint64_t window;   // 0 without a worker
    uint64_t serial;           // new with each worker
    unsigned retained;         // of a primary context
    _Atomic unsigned attached; // by cuCtxAttach
    tw_stored *_Atomic storage;

    _Atomic unsigned flags;
    _Atomic CUfunc_cache cache_config;
    _Atomic size_t limits[TW_LIMIT_COUNT]; // 0 for the default
    _Atomic bool has_heap;                 // for device malloc, so its size is settled

    tw_link link;
    tw_memory memory;
    tw_visits visits;
    tw_shadows shadows;
    tw_imports imports;
    tw_staging staging;
    tw_loans loans;
    tw_backlog backlog;
    uint64_t callback_turn; // when that of the running host function ends
    tw_textures textures;
    tw_handle_list handles;
    LIST_HEAD(, CUmod_st) modules;
    _Atomic uint64_t unloads; // how many modules have gone

    struct CUstream_st legacy_stream;
    struct CUstream_st side_stream; // for our own copies: the worker orders it, the backlog never holds it
    // Command numbers.
    _Atomic uint64_t last_work;
    _Atomic uint64_t last_blocking_work; // in a stream that the legacy stream waits for
};

// Whether its kernels can reach host memory.
static inline bool tw_maps_host(CUcontext context)
{
    return tw_driver.devices[context->device]->maps_host_memory;
}

void tw_contexts_prepare(void);
void tw_contexts_abandon(void);
// Waits for the work of all contexts.
void tw_contexts_finish(void);
bool tw_contexts_are_several(void);

// Checks a handle. NULL stands for the calling thread's current context.
CUresult tw_context_resolve(CUcontext *context);
// A device's primary context, active or not.
CUcontext tw_primary_context(CUdevice device);
// The current context if it is on this device, or else the primary one, which this activates.
CUresult tw_context_on(CUdevice device, CUcontext *context);
// The context whose window holds the address, or NULL.
CUcontext tw_context_around(uint64_t address);

// Keeps a context's worker from being closed. Fails when it has none, or has a fault.
CUresult tw_enter(CUcontext wanted, CUcontext *entered);
void tw_leave(CUcontext *entered);

// Declares `context` and enters it until the end of the block, or returns the error.
#define TW_ENTERED __attribute__((cleanup(tw_leave)))
#define TW_ENTER(context, wanted)        \
    CUcontext context TW_ENTERED = NULL; \
    TW_TRY(tw_enter(wanted, &context))

// The same for a stream's context. A default stream's handle is replaced by the real stream.
#define TW_ENTER_STREAM(context, stream) \
    CUcontext context TW_ENTERED = NULL; \
    TW_TRY(tw_enter_stream(&(stream), &context))

#endif
