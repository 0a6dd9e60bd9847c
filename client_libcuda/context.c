#include "client_libcuda/context.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "client_libcuda/module.h"
#include "client_libcuda/registration.h"
#include "client_libcuda/virtual.h"
#include "common/clock.h"
#include "common/log.h"
#include "proto/window.h"

enum {
    // The first ones are the devices' primary contexts. An address space has room for about 120 windows.
    MAX_CONTEXTS = TW_MAX_VISIBLE_DEVICES + 128,
    MAX_STACK_DEPTH = 256,
    API_VERSION = 3020,
};

// A runtime releases its context at exit, when the last kernel's output is wanted but an endless one must
// not keep the program alive.
#define RELEASE_PATIENCE TW_SECOND

static struct CUctx_st contexts[MAX_CONTEXTS];
static _Atomic int context_count, active_count;
// For opening and closing.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static _Thread_local struct {
    CUcontext at[MAX_STACK_DEPTH];
    unsigned depth;
} stack;

static CUcontext current(void)
{
    return stack.depth ? stack.at[stack.depth - 1] : NULL;
}

static CUcontext add_context(CUdevice device)
{
    CUcontext context = &contexts[context_count];
    context->device = device;
    pthread_mutex_init(&context->memory.lock, NULL);
    pthread_mutex_init(&context->visits.lock, NULL);
    pthread_mutex_init(&context->shadows.lock, NULL);
    pthread_mutex_init(&context->imports.lock, NULL);
    TAILQ_INIT(&context->handles);
    tw_loans_init(&context->loans);
    tw_backlog_init(&context->backlog);
    context_count++;
    return context;
}

void tw_contexts_prepare(void)
{
    for (CUdevice device = 0; device < tw_driver.device_count; device++)
        add_context(device);
}

void tw_contexts_abandon(void)
{
    for (int i = 0; i < context_count; i++) {
        if (atomic_exchange(&contexts[i].active, false))
            tw_link_abandon(&contexts[i].link);
    }
    tw_registrations_abandon();
}

CUcontext tw_primary_context(CUdevice device)
{
    return &contexts[device];
}

static bool is_primary(CUcontext context)
{
    return context == tw_primary_context(context->device);
}

CUcontext tw_context_around(uint64_t address)
{
    for (int i = 0; i < context_count; i++) {
        uint64_t window = contexts[i].window;
        if (window && address - window < TW_WINDOW_BYTES)
            return &contexts[i];
    }
    return NULL;
}

CUresult tw_context_resolve(CUcontext *context)
{
    TW_TRY(tw_ready());
    if (!*context)
        *context = current();
    uintptr_t offset = (uintptr_t)*context - (uintptr_t)contexts;
    return offset < (size_t)context_count * sizeof *contexts && offset % sizeof *contexts == 0
               ? CUDA_SUCCESS
               : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult tw_enter(CUcontext wanted, CUcontext *entered)
{
    // A host function's stream waits for it, so it must not wait for any work.
    if (tw_in_callback())
        return CUDA_ERROR_NOT_PERMITTED;
    TW_TRY(tw_context_resolve(&wanted));
    // Closing clears `active` and then reads `users`, so one of the two sides always sees the other.
    wanted->users++;
    *entered = wanted;
    return wanted->active ? wanted->link.fault : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

void tw_leave(CUcontext *entered)
{
    if (*entered)
        (*entered)->users--;
}

static uint64_t reserve_window(void)
{
    uint64_t start = tw_reserve(0, TW_WINDOW_BYTES + TW_WINDOW_ALIGNMENT);
    if (!start)
        return 0;
    uint64_t window = tw_align_up(start + 1, TW_WINDOW_ALIGNMENT), before = window - start;
    munmap((void *)start, before);
    if (before < TW_WINDOW_ALIGNMENT)
        munmap((void *)(window + TW_WINDOW_BYTES), TW_WINDOW_ALIGNMENT - before);
    return window;
}

static CUresult activate(CUcontext context)
{
    if (context->active)
        return CUDA_SUCCESS;
    uint64_t window = reserve_window();
    if (!window) {
        tw_log("cannot reserve 1 TiB of addresses for a context (lift any ulimit -v, and under "
               "ThreadSanitizer use setarch -R): %s",
               strerror(errno));
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    tw_error error;
    if (!tw_link_open(&context->link, tw_driver.devices[context->device], window, &context->flags, &error)) {
        munmap((void *)window, TW_WINDOW_BYTES);
        return tw_report(&error);
    }
    context->serial = tw_unique_number();
    tw_streams_init(context);
    context->cache_config = CU_FUNC_CACHE_PREFER_NONE;
    for (size_t i = 0; i < TW_LIMIT_COUNT; i++)
        context->limits[i] = 0;
    context->has_heap = false;
    context->attached = 0;
    tw_staging_init(&context->staging);
    context->window = window;
    context->active = true;
    active_count++;
    return CUDA_SUCCESS;
}

static void deactivate(CUcontext context)
{
    if (!atomic_exchange(&context->active, false))
        return;
    tw_link_break(&context->link);
    tw_backlog_clear(&context->backlog);
    while (context->users)
        nanosleep(&(struct timespec){.tv_nsec = 100 * TW_MICROSECOND}, NULL);
    tw_captures_drop(context);
    tw_modules_drop(context);
    tw_textures_drop(&context->textures);
    tw_registrations_drop(context);
    tw_imports_drop(&context->imports);
    tw_loans_drop(context);
    tw_memory_drop(&context->memory);
    tw_shadows_drop(&context->shadows);
    tw_handles_drop(context);
    tw_link_close(&context->link);
    tw_window_drop(context);
    tw_reservations_drop(context);
    active_count--;
}

static CUresult finish_work(CUcontext wanted, uint64_t deadline)
{
    TW_ENTER(context, wanted);
    return tw_context_finish(context, deadline);
}

void tw_contexts_finish(void)
{
    for (int i = 0; i < context_count; i++)
        (void)finish_work(&contexts[i], UINT64_MAX);
}

bool tw_contexts_are_several(void)
{
    return active_count > 1;
}

// What comes before closing. It runs the program's code, which may call us, so it holds no lock.
static CUresult wind_down(CUcontext context, uint64_t deadline)
{
    if (tw_in_callback())
        return CUDA_ERROR_NOT_PERMITTED;
    (void)finish_work(context, deadline);
    for (tw_stored *entry = context->storage; entry; entry = entry->next) {
        void *key = entry->key;
        if (key && entry->destroy)
            entry->destroy(context, key, entry->value);
        entry->key = NULL;
    }
    return CUDA_SUCCESS;
}

static CUresult destroy(CUcontext context)
{
    TW_TRY(wind_down(context, UINT64_MAX));
    pthread_mutex_lock(&lock);
    deactivate(context);
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

CUresult tw_context_on(CUdevice device, CUcontext *context)
{
    TW_TRY(tw_device_ready(device));
    *context = current();
    if (*context && (*context)->active && (*context)->device == device)
        return CUDA_SUCCESS;
    *context = tw_primary_context(device);
    pthread_mutex_lock(&lock);
    CUresult result = activate(*context);
    pthread_mutex_unlock(&lock);
    return result;
}

TW_CALL(cuDevicePrimaryCtxRetain, CUcontext *result, CUdevice device)
{
    TW_TRY(tw_device_ready(device));
    TW_REQUIRE(result);
    CUcontext context = tw_primary_context(device);
    pthread_mutex_lock(&lock);
    CUresult status = activate(context);
    context->retained += !status;
    pthread_mutex_unlock(&lock);
    if (!status)
        *result = context;
    return status;
}

TW_CALL(cuDevicePrimaryCtxRelease_v2, CUdevice device)
{
    TW_TRY(tw_device_ready(device));
    CUcontext context = tw_primary_context(device);
    pthread_mutex_lock(&lock);
    unsigned retained = context->retained;
    context->retained -= retained > 0;
    pthread_mutex_unlock(&lock);
    if (retained != 1)
        return retained ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
    TW_TRY(wind_down(context, tw_now() + RELEASE_PATIENCE));
    pthread_mutex_lock(&lock);
    if (!context->retained)
        deactivate(context);
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}
TW_ALIAS(cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2);

TW_CALL(cuDevicePrimaryCtxReset_v2, CUdevice device)
{
    TW_TRY(tw_device_ready(device));
    TW_TRY(destroy(tw_primary_context(device)));
    tw_primary_context(device)->flags = 0;
    return CUDA_SUCCESS;
}
TW_ALIAS(cuDevicePrimaryCtxReset, cuDevicePrimaryCtxReset_v2);

TW_CALL(cuCtxPushCurrent_v2, CUcontext context)
{
    TW_TRY(tw_ready());
    TW_REQUIRE(context);
    TW_TRY(tw_context_resolve(&context));
    if (stack.depth == MAX_STACK_DEPTH)
        return CUDA_ERROR_OUT_OF_MEMORY;
    stack.at[stack.depth++] = context;
    return CUDA_SUCCESS;
}
TW_ALIAS(cuCtxPushCurrent, cuCtxPushCurrent_v2);

TW_CALL(cuCtxPopCurrent_v2, CUcontext *popped)
{
    CUcontext context = NULL;
    TW_TRY(tw_context_resolve(&context));
    stack.depth--;
    if (popped)
        *popped = context;
    return CUDA_SUCCESS;
}
TW_ALIAS(cuCtxPopCurrent, cuCtxPopCurrent_v2);

TW_CALL(cuCtxSetCurrent, CUcontext context)
{
    TW_TRY(context ? tw_context_resolve(&context) : tw_ready());
    stack.depth -= stack.depth > 0;
    return context ? cuCtxPushCurrent_v2(context) : CUDA_SUCCESS;
}

TW_CALL(cuCtxGetCurrent, CUcontext *context)
{
    TW_TRY(tw_ready());
    TW_REQUIRE(context);
    *context = current();
    return CUDA_SUCCESS;
}

static CUcontext unused_context(CUdevice device)
{
    for (int i = tw_driver.device_count; i < context_count; i++) {
        if (!contexts[i].active)
            return &contexts[i];
    }
    return context_count < MAX_CONTEXTS ? add_context(device) : NULL;
}

TW_CALL(cuCtxCreate_v2, CUcontext *result, unsigned flags, CUdevice device)
{
    TW_TRY(tw_device_ready(device));
    TW_REQUIRE(result && flags <= CU_CTX_FLAGS_MASK);
    pthread_mutex_lock(&lock);
    CUcontext context = stack.depth < MAX_STACK_DEPTH ? unused_context(device) : NULL;
    if (context) {
        context->device = device;
        context->flags = flags;
    }
    CUresult status = context ? activate(context) : CUDA_ERROR_OUT_OF_MEMORY;
    pthread_mutex_unlock(&lock);
    TW_TRY(status);
    *result = context;
    return cuCtxPushCurrent_v2(context);
}
TW_ALIAS(cuCtxCreate, cuCtxCreate_v2);

TW_CALL(cuCtxCreate_v3, CUcontext *result, CUexecAffinityParam *affinities, int count, unsigned flags,
        CUdevice device)
{
    return affinities && count ? CUDA_ERROR_UNSUPPORTED_EXEC_AFFINITY : cuCtxCreate_v2(result, flags, device);
}

TW_CALL(cuCtxCreate_v4, CUcontext *result, CUctxCreateParams *wishes, unsigned flags, CUdevice device)
{
    if (!wishes)
        return cuCtxCreate_v2(result, flags, device);
    if (wishes->cigParams)
        return tw_unsupported("a context inside a graphics context");
    return cuCtxCreate_v3(result, wishes->execAffinityParams, wishes->numExecAffinityParams, flags, device);
}

TW_CALL(cuCtxDestroy_v2, CUcontext context)
{
    TW_REQUIRE(context);
    TW_TRY(tw_context_resolve(&context));
    if (is_primary(context) || !context->active)
        return CUDA_ERROR_INVALID_CONTEXT;
    TW_TRY(destroy(context));
    stack.depth -= current() == context;
    return CUDA_SUCCESS;
}
TW_ALIAS(cuCtxDestroy, cuCtxDestroy_v2);

TW_CALL(cuCtxAttach, CUcontext *result, unsigned flags)
{
    TW_ENTER(context, NULL);
    TW_REQUIRE(result && !flags);
    context->attached++;
    *result = context;
    return CUDA_SUCCESS;
}

// PyCUDA ends its contexts with this.
TW_CALL(cuCtxDetach, CUcontext context)
{
    TW_TRY(tw_ready());
    if (!context || context != current())
        return CUDA_ERROR_INVALID_CONTEXT;
    if (!context->attached)
        return cuCtxDestroy_v2(context);
    context->attached--;
    return CUDA_SUCCESS;
}

TW_CALL(cuCtxSynchronize_v2, CUcontext context)
{
    TW_TRY(tw_context_resolve(&context));
    TW_TRY(tw_capture_refuse_context(context));
    return finish_work(context, UINT64_MAX);
}

TW_CALL(cuCtxSynchronize, void)
{
    return cuCtxSynchronize_v2(NULL);
}

TW_CALL(cuCtxGetApiVersion, CUcontext context, unsigned *version)
{
    TW_TRY(tw_context_resolve(&context));
    TW_REQUIRE(version);
    if (!context->active)
        return CUDA_ERROR_INVALID_CONTEXT;
    *version = API_VERSION;
    return CUDA_SUCCESS;
}
