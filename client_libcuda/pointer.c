// Questions about pointers, which the client answers by itself.
#include <string.h>

#include "client_libcuda/context.h"
#include "client_libcuda/registration.h"
#include "common/log.h"

static bool is_allocated(const tw_range *range)
{
    return range->place < TW_PAGEABLE;
}

static bool is_pinned(const tw_range *range)
{
    return is_allocated(range) && tw_is_on_host(range) && range->place != TW_MANAGED;
}

static CUdevice device_of(const tw_range *range)
{
    return range->context ? range->context->device : 0;
}

static bool may_be_reached(const tw_range *range)
{
    return is_allocated(range) && (!is_pinned(range) || tw_maps_host(range->context));
}

// What kernels must use for the pointer, or 0 when they cannot reach it.
static uint64_t device_pointer(const tw_range *range, uint64_t pointer)
{
    return may_be_reached(range) && (range->place != TW_REGISTERED || !tw_registered_alias(&pointer))
               ? pointer
               : 0;
}

// The size of the attribute's value, or 0 when there is no such attribute.
static size_t attribute_of(const tw_range *range, uint64_t pointer, CUpointer_attribute attribute,
                           uint64_t *value)
{
    bool known = is_allocated(range), pinned = is_pinned(range);
    // Asking has a cost for registered memory.
    uint64_t reached =
        attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER || attribute == CU_POINTER_ATTRIBUTE_ACCESS_FLAGS
            ? device_pointer(range, pointer)
            : 0;
    const struct {
        size_t size;
        uint64_t value;
    } rows[] = {
        [CU_POINTER_ATTRIBUTE_CONTEXT] = {8, known ? (uint64_t)range->context : 0},
        [CU_POINTER_ATTRIBUTE_MEMORY_TYPE] = {4, pinned  ? CU_MEMORYTYPE_HOST
                                                 : known ? CU_MEMORYTYPE_DEVICE
                                                         : 0},
        [CU_POINTER_ATTRIBUTE_DEVICE_POINTER] = {8, reached},
        [CU_POINTER_ATTRIBUTE_HOST_POINTER] = {8, tw_is_on_host(range) || !known ? pointer : 0},
        [CU_POINTER_ATTRIBUTE_SYNC_MEMOPS] = {4, (range->flags & TW_SYNC_MEMOPS) != 0},
        [CU_POINTER_ATTRIBUTE_BUFFER_ID] = {8, range->serial},
        [CU_POINTER_ATTRIBUTE_IS_MANAGED] = {4, range->place == TW_MANAGED},
        [CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL] = {4, (uint64_t)(known ? device_of(range) : CU_DEVICE_INVALID)},
        [CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE] =
            {4, range->place == TW_ON_DEVICE && !range->loan &&
                    tw_driver.devices[device_of(range)]->shares_memory},
        [CU_POINTER_ATTRIBUTE_RANGE_START_ADDR] = {8, range->start},
        [CU_POINTER_ATTRIBUTE_RANGE_SIZE] = {8, range->size},
        [CU_POINTER_ATTRIBUTE_MAPPED] = {4, known},
        [CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES] = {8,
                                                       range->flags & TW_SHAREABLE ||
                                                               (range->loan && range->loan->pool &&
                                                                range->loan->pool->sharing == TW_EXPORTABLE)
                                                           ? CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
                                                           : 0},
        [CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE] = {4, 0},
        [CU_POINTER_ATTRIBUTE_ACCESS_FLAGS] = {4, reached ? CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE : 0},
        [CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE] = {8, range->loan && tw_handle_is(range->loan->pool, TW_POOL)
                                                        ? (uint64_t)range->loan->pool
                                                        : 0},
    };
    if ((unsigned)attribute >= TW_COUNT(rows))
        return 0;
    *value = rows[attribute].value;
    return rows[attribute].size;
}

// Unlike the call for one attribute, this one accepts any pointer.
TW_CALL(cuPointerGetAttributes, unsigned count, CUpointer_attribute *attributes, void **data,
        CUdeviceptr pointer)
{
    TW_TRY(tw_ready());
    TW_REQUIRE(count && attributes && data);
    tw_range range = tw_locate(pointer);
    for (unsigned i = 0; i < count; i++) {
        uint64_t value;
        size_t size = attribute_of(&range, pointer, attributes[i], &value);
        TW_REQUIRE(size && data[i]);
        memcpy(data[i], &value, size);
    }
    return CUDA_SUCCESS;
}

TW_CALL(cuPointerGetAttribute, void *data, CUpointer_attribute attribute, CUdeviceptr pointer)
{
    TW_TRY(tw_ready());
    tw_range range = tw_locate(pointer);
    TW_REQUIRE(is_allocated(&range));
    TW_REQUIRE(attribute != CU_POINTER_ATTRIBUTE_HOST_POINTER || tw_is_on_host(&range));
    TW_REQUIRE(attribute != CU_POINTER_ATTRIBUTE_DEVICE_POINTER || device_pointer(&range, pointer));
    return cuPointerGetAttributes(1, &attribute, &data, pointer);
}

TW_CALL(cuMemGetAddressRange_v2, CUdeviceptr *start, size_t *size, CUdeviceptr pointer)
{
    TW_ENTER(context, NULL);
    tw_range range = tw_locate(pointer);
    if (!is_allocated(&range))
        return CUDA_ERROR_NOT_FOUND;
    if (start)
        *start = range.start;
    if (size)
        *size = range.size;
    return CUDA_SUCCESS;
}

TW_CALL(cuMemHostGetDevicePointer_v2, CUdeviceptr *pointer, void *host, unsigned flags)
{
    TW_ENTER(context, NULL);
    tw_range range = tw_locate((uint64_t)host);
    TW_REQUIRE(pointer && !flags && is_allocated(&range) && tw_is_on_host(&range));
    if (range.place != TW_MANAGED && !tw_maps_host(context))
        return tw_unsupported("mapping host memory into this device");
    uint64_t reached = (uint64_t)host;
    CUresult result = tw_reach(context, &reached);
    if (result == CUDA_ERROR_NOT_SUPPORTED && range.place == TW_REGISTERED && !range.alias)
        tw_log("kernels cannot reach registered memory that is a shared mapping");
    *pointer = result ? 0 : reached;
    return result;
}

TW_CALL(cuMemHostGetFlags, unsigned *flags, void *host)
{
    TW_ENTER(context, NULL);
    tw_range range = tw_locate((uint64_t)host);
    TW_REQUIRE(flags && is_pinned(&range));
    *flags = (range.flags & TW_PROGRAMS_FLAGS) | (may_be_reached(&range) ? CU_MEMHOSTALLOC_DEVICEMAP : 0);
    return CUDA_SUCCESS;
}
