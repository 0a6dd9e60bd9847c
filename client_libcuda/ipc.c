#include "client_libcuda/ipc.h"

#include <stdlib.h>
#include <string.h>

#include "client_libcuda/context.h"
#include "client_libcuda/parcel.h"

// One opened allocation. Those of one offer share a segment.
typedef struct tw_import {
    tw_parcel parcel;
    tw_handle *segment;
    uint64_t segment_start, segment_size;
    uint64_t serial, openings;
    LIST_ENTRY(tw_import) link;
} import;

static uint64_t start_of(const import *opened)
{
    return opened->segment_start + opened->parcel.offset;
}

static import *around(const tw_imports *imports, uint64_t pointer)
{
    import *each = LIST_FIRST(&imports->all);
    while (each && pointer - start_of(each) >= each->parcel.size)
        each = LIST_NEXT(each, link);
    return each;
}

// An allocation of the same offer, and if possible the very one.
static import *relative_of(const tw_imports *imports, const tw_parcel *parcel)
{
    import *found = NULL;
    for (import *each = LIST_FIRST(&imports->all); each; each = LIST_NEXT(each, link)) {
        if (!memcmp(&each->parcel, parcel, sizeof *parcel))
            return each;
        found = memcmp(each->parcel.offer, parcel->offer, sizeof parcel->offer) ? found : each;
    }
    return found;
}

tw_range tw_locate_imported(CUcontext context, uint64_t pointer)
{
    TW_LOCK(&context->imports.lock);
    const import *found = around(&context->imports, pointer);
    if (!found)
        return (tw_range){.place = TW_NOWHERE, .context = context};
    return (tw_range){.place = TW_MAPPED,
                      .context = context,
                      .start = start_of(found),
                      .size = found->parcel.size,
                      .serial = found->serial,
                      .flags = found->parcel.kind == TW_PARCEL_LOAN ? TW_FOREIGN_LOAN : TW_FOREIGN};
}

static void forget(CUcontext context, import *gone)
{
    LIST_REMOVE(gone, link);
    if (!relative_of(&context->imports, &gone->parcel))
        tw_release_segment(context, gone->segment);
    free(gone);
}

CUresult tw_import_close(CUcontext context, uint64_t pointer)
{
    TW_LOCK(&context->imports.lock);
    import *found = around(&context->imports, pointer);
    TW_REQUIRE(found && start_of(found) == pointer);
    if (!--found->openings)
        forget(context, found);
    return CUDA_SUCCESS;
}

void tw_imports_drop(tw_imports *imports)
{
    TW_LOCK(&imports->lock);
    for (import *each; (each = LIST_FIRST(&imports->all)); free(each))
        LIST_REMOVE(each, link);
}

static CUresult accept_segment(CUcontext context, const tw_parcel *parcel, import *made)
{
    if (!(made->segment = tw_handle_new(TW_SEGMENT, sizeof *made->segment, context)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result =
        tw_parcel_accept(parcel, context, made->segment->id, &made->segment_start, &made->segment_size);
    if (result)
        tw_handle_free(made->segment);
    return result;
}

static CUresult add_import(CUcontext context, const tw_parcel *parcel, import **found)
{
    import *added = calloc(1, sizeof *added);
    CUresult result = !added   ? CUDA_ERROR_OUT_OF_MEMORY
                      : *found ? CUDA_SUCCESS
                               : accept_segment(context, parcel, added);
    if (result) {
        free(added);
        return result;
    }
    if (*found)
        *added = **found;
    added->parcel = *parcel;
    added->serial = tw_unique_number();
    added->openings = 0;
    LIST_INSERT_HEAD(&context->imports.all, added, link);
    if (!parcel->size || parcel->size > added->segment_size ||
        parcel->offset > added->segment_size - parcel->size) {
        forget(context, added);
        return CUDA_ERROR_INVALID_VALUE;
    }
    *found = added;
    return CUDA_SUCCESS;
}

static CUresult open_allocation(CUcontext context, const tw_parcel *parcel, CUdeviceptr *pointer)
{
    TW_LOCK(&context->imports.lock);
    import *found = relative_of(&context->imports, parcel);
    if (!found || memcmp(&found->parcel, parcel, sizeof *parcel) != 0)
        TW_TRY(add_import(context, parcel, &found));
    found->openings++;
    *pointer = start_of(found);
    return CUDA_SUCCESS;
}

static CUresult offer_allocation(const tw_range *range, tw_parcel_kind kind, void *handle)
{
    TW_ENTER(context, range->context);
    tw_parcel parcel = tw_parcel_new(kind, context->device);
    uint32_t segment;
    TW_REQUIRE(handle && tw_segment_of(context, range->start, &segment, &parcel.offset));
    parcel.size = range->size;
    TW_TRY(tw_parcel_offer(&parcel, context, segment));
    memcpy(handle, &parcel, sizeof parcel);
    return CUDA_SUCCESS;
}

TW_CALL(cuIpcGetMemHandle, CUipcMemHandle *handle, CUdeviceptr pointer)
{
    TW_TRY(tw_ready());
    tw_range range = tw_locate(pointer);
    TW_REQUIRE(range.place == TW_ON_DEVICE && !range.loan);
    return offer_allocation(&range, TW_PARCEL_MEMORY, handle);
}

static CUresult read_handle(const void *handle, tw_parcel_kind kind, tw_parcel *parcel, CUdevice *device)
{
    TW_REQUIRE(handle);
    memcpy(parcel, handle, sizeof *parcel);
    return tw_parcel_check(parcel, kind, device);
}

TW_CALL(cuIpcOpenMemHandle_v2, CUdeviceptr *pointer, CUipcMemHandle handle, unsigned flags)
{
    TW_ENTER(context, NULL);
    tw_parcel parcel;
    CUdevice device;
    TW_REQUIRE(pointer && flags <= CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    TW_TRY(read_handle(&handle, TW_PARCEL_MEMORY, &parcel, &device));
    if (tw_parcel_is_own(&parcel))
        return CUDA_ERROR_INVALID_CONTEXT;
    return device == context->device ? open_allocation(context, &parcel, pointer)
                                     : CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
}
TW_ALIAS(cuIpcOpenMemHandle, cuIpcOpenMemHandle_v2);

TW_CALL(cuIpcCloseMemHandle, CUdeviceptr pointer)
{
    TW_ENTER(context, tw_context_around(pointer));
    TW_REQUIRE(tw_locate(pointer).flags & TW_FOREIGN);
    TW_TRY(tw_context_finish(context, UINT64_MAX));
    return tw_import_close(context, pointer);
}

// Recording such an event waits for its stream, so to other processes it is always complete.
TW_CALL(cuIpcGetEventHandle, CUipcEventHandle *handle, CUevent event)
{
    TW_TRY(tw_handle_check(event, TW_EVENT));
    TW_REQUIRE(handle);
    if (!(event->flags & CU_EVENT_INTERPROCESS))
        return CUDA_ERROR_INVALID_HANDLE;
    tw_parcel parcel = tw_parcel_new(TW_PARCEL_EVENT, event->handle.context->device);
    memcpy(handle, &parcel, sizeof parcel);
    return CUDA_SUCCESS;
}

TW_CALL(cuIpcOpenEventHandle, CUevent *event, CUipcEventHandle handle)
{
    tw_parcel parcel;
    memcpy(&parcel, &handle, sizeof parcel);
    TW_REQUIRE(parcel.kind == TW_PARCEL_EVENT);
    return tw_parcel_is_own(&parcel) ? CUDA_ERROR_INVALID_CONTEXT
                                     : cuEventCreate(event, CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING);
}

TW_CALL(cuMemPoolExportToShareableHandle, void *handle, CUmemoryPool pool, CUmemAllocationHandleType type,
        unsigned long long flags)
{
    TW_TRY(tw_pool_check(pool));
    TW_REQUIRE(handle && pool->sharing == TW_EXPORTABLE && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR &&
               !flags);
    tw_parcel parcel = tw_parcel_new(TW_PARCEL_POOL, pool->kind);
    return tw_parcel_wrap(&parcel, handle, NULL);
}

TW_CALL(cuMemPoolImportFromShareableHandle, CUmemoryPool *pool, void *handle, CUmemAllocationHandleType type,
        unsigned long long flags)
{
    tw_parcel parcel;
    CUmemPoolProps wishes = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                             .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    TW_REQUIRE(!flags);
    TW_TRY(tw_parcel_unwrap(handle, type, &parcel));
    TW_TRY(tw_parcel_check(&parcel, TW_PARCEL_POOL, &wishes.location.id));
    TW_TRY(cuMemPoolCreate(pool, &wishes));
    (*pool)->sharing = TW_IMPORTED;
    return CUDA_SUCCESS;
}

TW_CALL(cuMemPoolExportPointer, CUmemPoolPtrExportData *data, CUdeviceptr pointer)
{
    TW_TRY(tw_ready());
    tw_range range = tw_locate(pointer);
    TW_REQUIRE(range.loan && range.loan->pool && range.loan->pool->sharing == TW_EXPORTABLE);
    return offer_allocation(&range, TW_PARCEL_LOAN, data);
}

TW_CALL(cuMemPoolImportPointer, CUdeviceptr *pointer, CUmemoryPool pool, CUmemPoolPtrExportData *data)
{
    tw_parcel parcel;
    CUdevice device;
    CUcontext wanted;
    TW_TRY(tw_pool_check(pool));
    TW_TRY(read_handle(data, TW_PARCEL_LOAN, &parcel, &device));
    TW_REQUIRE(pointer && pool->sharing == TW_IMPORTED && pool->kind == device);
    TW_TRY(tw_context_on(device, &wanted));
    TW_ENTER(context, wanted);
    return open_allocation(context, &parcel, pointer);
}
