// Questions about pointers, which the client answers by itself.
#include <string.h>

#include "client_libcuda/context.h"

enum {
    NO_DEVICE_ORDINAL = -2
};

static bool is_allocated(const tw_range *range)
{
    return range->place < TW_PAGEABLE;
}

static bool kernels_reach(const tw_range *range)
{
    return is_allocated(range) &&
           (range->place != TW_PINNED || tw_driver.devices[range->context->device]->maps_host_memory);
}

// The size of the attribute's value, or 0 when there is no such attribute.
static size_t attribute_of(const tw_range *range, uint64_t pointer, CUpointer_attribute attribute,
                           uint64_t *value)
{
    bool known = is_allocated(range), pinned = range->place == TW_PINNED;
    const struct {
        size_t size;
        uint64_t value;
    } rows[] = {
        [CU_POINTER_ATTRIBUTE_CONTEXT] = {8, known ? (uint64_t)range->context : 0},
        [CU_POINTER_ATTRIBUTE_MEMORY_TYPE] = {4, pinned  ? CU_MEMORYTYPE_HOST
                                                 : known ? CU_MEMORYTYPE_DEVICE
                                                         : 0},
        [CU_POINTER_ATTRIBUTE_DEVICE_POINTER] = {8, kernels_reach(range) ? pointer : 0},
        [CU_POINTER_ATTRIBUTE_HOST_POINTER] = {8, pinned || !known ? pointer : 0},
        [CU_POINTER_ATTRIBUTE_SYNC_MEMOPS] = {4, 0},
        [CU_POINTER_ATTRIBUTE_BUFFER_ID] = {8, range->serial},
        [CU_POINTER_ATTRIBUTE_IS_MANAGED] = {4, 0},
        [CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL] = {4, (uint64_t)(known ? range->context->device
                                                                     : NO_DEVICE_ORDINAL)},
        [CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE] = {4, 0},
        [CU_POINTER_ATTRIBUTE_RANGE_START_ADDR] = {8, range->start},
        [CU_POINTER_ATTRIBUTE_RANGE_SIZE] = {8, range->size},
        [CU_POINTER_ATTRIBUTE_MAPPED] = {4, known},
        [CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES] = {8, 0},
        [CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE] = {4, 0},
        [CU_POINTER_ATTRIBUTE_ACCESS_FLAGS] = {4, kernels_reach(range)
                                                      ? CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE
                                                      : 0},
        [CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE] = {8, 0},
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
    TW_REQUIRE(attribute != CU_POINTER_ATTRIBUTE_HOST_POINTER || range.place == TW_PINNED);
    TW_REQUIRE(attribute != CU_POINTER_ATTRIBUTE_DEVICE_POINTER || kernels_reach(&range));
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
    TW_REQUIRE(pointer && !flags && range.place == TW_PINNED);
    if (range.context != context || !kernels_reach(&range))
        return tw_unsupported("mapping this pinned memory into this context");
    *pointer = (CUdeviceptr)host;
    return CUDA_SUCCESS;
}

TW_CALL(cuMemHostGetFlags, unsigned *flags, void *host)
{
    TW_ENTER(context, NULL);
    tw_range range = tw_locate((uint64_t)host);
    TW_REQUIRE(flags && range.place == TW_PINNED);
    *flags = range.flags | (kernels_reach(&range) ? CU_MEMHOSTALLOC_DEVICEMAP : 0);
    return CUDA_SUCCESS;
}
