#include "client_libcuda/handle.h"

#include <stdlib.h>
#include <string.h>

#include "client_libcuda/context.h"

enum {
    FIRST_TAG = 0x74770001,
    HIDDEN = 0x8000, // added to a tag
    // Catches NULL, and small numbers such as those of the default streams.
    LOWEST_ADDRESS = 4096,
    // A stale handle must not soon be another object's: a launch would read that kernel's number of
    // parameters.
    QUARANTINE = 16384,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
// Each kind's freed objects. Their ids are reused at once, so that the worker's tables stay small.
static struct {
    tw_handle_list list; // oldest first
    size_t count;
    tw_handle *donor; // from this one on, their ids are free
    uint32_t made;    // ids
} unused[TW_KIND_COUNT];

static tw_handle *reuse_or_make(tw_kind kind, size_t size)
{
    tw_handle *donor = unused[kind].donor;
    if (!unused[kind].made)
        TAILQ_INIT(&unused[kind].list);
    if (!donor && unused[kind].made == TW_MAX_ID)
        return NULL;
    bool reuses = unused[kind].count > QUARANTINE;
    tw_handle *handle = reuses ? TAILQ_FIRST(&unused[kind].list) : calloc(1, size);
    if (!handle)
        return NULL;
    handle->id = donor ? donor->id : unused[kind].made++;
    unused[kind].donor = donor ? TAILQ_NEXT(donor, link) : NULL;
    if (reuses) {
        TAILQ_REMOVE(&unused[kind].list, handle, link);
        unused[kind].count--;
        memset(handle + 1, 0, size - sizeof *handle);
    }
    return handle;
}

void *tw_handle_new(tw_kind kind, size_t size, CUcontext context)
{
    pthread_mutex_lock(&lock);
    tw_handle *handle = reuse_or_make(kind, size);
    if (handle) {
        handle->context = context;
        handle->tag = FIRST_TAG + kind;
        if (context)
            TAILQ_INSERT_TAIL(&context->handles, handle, link);
    }
    pthread_mutex_unlock(&lock);
    return handle;
}

static void retire(tw_handle *handle)
{
    uint32_t tag = atomic_exchange(&handle->tag, 0);
    if (!tag)
        return;
    if (handle->context)
        TAILQ_REMOVE(&handle->context->handles, handle, link);
    tw_kind kind = (tag - FIRST_TAG) % HIDDEN;
    TAILQ_INSERT_TAIL(&unused[kind].list, handle, link);
    unused[kind].count++;
    if (!unused[kind].donor)
        unused[kind].donor = handle;
}

void tw_handle_free(void *object)
{
    pthread_mutex_lock(&lock);
    retire(object);
    pthread_mutex_unlock(&lock);
}

void tw_handle_hide(void *object)
{
    ((tw_handle *)object)->tag |= HIDDEN;
}

bool tw_handle_is(const void *object, tw_kind kind)
{
    const tw_handle *handle = object;
    return (uintptr_t)handle >= LOWEST_ADDRESS && handle->tag == FIRST_TAG + kind;
}

CUresult tw_handle_check(const void *object, tw_kind kind)
{
    TW_TRY(tw_ready());
    return tw_handle_is(object, kind) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

void tw_handles_drop(CUcontext context)
{
    pthread_mutex_lock(&lock);
    while (!TAILQ_EMPTY(&context->handles))
        retire(TAILQ_FIRST(&context->handles));
    pthread_mutex_unlock(&lock);
}

uint64_t tw_unique_number(void)
{
    static _Atomic uint64_t last;
    return ++last;
}
