// A context's flags, limits and preferences.
#include "client_libcuda/context.h"
#include "common/cuda_limits.h"

TW_CALL(cuCtxGetDevice_v2, CUdevice *device, CUcontext context)
{
    TW_TRY(tw_context_resolve(&context));
    TW_REQUIRE(device);
    *device = context->device;
    return CUDA_SUCCESS;
}

TW_CALL(cuCtxGetDevice, CUdevice *device)
{
    return cuCtxGetDevice_v2(device, NULL);
}

TW_CALL(cuCtxGetId, CUcontext wanted, unsigned long long *id)
{
    TW_ENTER(context, wanted);
    TW_REQUIRE(id);
    *id = context->serial;
    return CUDA_SUCCESS;
}

TW_CALL(cuDevicePrimaryCtxGetState, CUdevice device, unsigned *flags, int *active)
{
    TW_TRY(tw_device_ready(device));
    TW_REQUIRE(flags && active);
    *flags = tw_primary_context(device)->flags;
    *active = tw_primary_context(device)->active;
    return CUDA_SUCCESS;
}

static CUresult set_flags(CUcontext context, unsigned flags)
{
    TW_REQUIRE(flags <= CU_CTX_FLAGS_MASK);
    context->flags = flags;
    return CUDA_SUCCESS;
}

TW_CALL(cuDevicePrimaryCtxSetFlags_v2, CUdevice device, unsigned flags)
{
    TW_TRY(tw_device_ready(device));
    return set_flags(tw_primary_context(device), flags);
}
TW_ALIAS(cuDevicePrimaryCtxSetFlags, cuDevicePrimaryCtxSetFlags_v2);

TW_CALL(cuCtxSetFlags, unsigned flags)
{
    TW_ENTER(context, NULL);
    return set_flags(context, flags);
}

TW_CALL(cuCtxGetFlags, unsigned *flags)
{
    CUcontext context = NULL;
    TW_TRY(tw_context_resolve(&context));
    TW_REQUIRE(flags);
    *flags = context->flags;
    return CUDA_SUCCESS;
}

// As CUDA allows, a request is rounded to what the implementation has.
static const struct {
    size_t usual, largest;
    bool fixed;
    size_t smallest, step;
} limits[TW_LIMIT_COUNT] = {
    [CU_LIMIT_STACK_SIZE] = {1024, TW_MAX_LOCAL_BYTES, .step = 16},
    [CU_LIMIT_PRINTF_FIFO_SIZE] = {TW_PRINTF_BYTES, SIZE_MAX, .fixed = true},
    [CU_LIMIT_MALLOC_HEAP_SIZE] = {TW_DEFAULT_HEAP_BYTES, TW_MAX_HEAP_BYTES, .smallest = 4 << 20,
                                   .step = 64 << 10},
    [CU_LIMIT_MAX_L2_FETCH_GRANULARITY] = {64, 128, .step = 1},
    [CU_LIMIT_PERSISTING_L2_CACHE_SIZE] = {0, SIZE_MAX, .fixed = true},
};

static CUresult check_limit(CUlimit limit)
{
    if ((unsigned)limit < TW_LIMIT_COUNT && limits[limit].largest)
        return CUDA_SUCCESS;
    return (unsigned)limit < CU_LIMIT_MAX ? CUDA_ERROR_UNSUPPORTED_LIMIT : CUDA_ERROR_INVALID_VALUE;
}

TW_CALL(cuCtxGetLimit, size_t *value, CUlimit limit)
{
    TW_ENTER(context, NULL);
    TW_TRY(check_limit(limit));
    TW_REQUIRE(value);
    size_t chosen = context->limits[limit];
    *value = chosen ? chosen : limits[limit].usual;
    return CUDA_SUCCESS;
}

TW_CALL(cuCtxSetLimit, CUlimit limit, size_t value)
{
    TW_ENTER(context, NULL);
    TW_TRY(check_limit(limit));
    TW_REQUIRE(value <= limits[limit].largest && !(limit == CU_LIMIT_MALLOC_HEAP_SIZE && context->has_heap));
    if (!limits[limit].fixed)
        context->limits[limit] = tw_align_up(TW_MAX(value, limits[limit].smallest), limits[limit].step);
    return CUDA_SUCCESS;
}

TW_CALL(cuCtxGetCacheConfig, CUfunc_cache *config)
{
    TW_ENTER(context, NULL);
    TW_REQUIRE(config);
    *config = context->cache_config;
    return CUDA_SUCCESS;
}

// Only a preference, in CUDA too.
TW_CALL(cuCtxSetCacheConfig, CUfunc_cache config)
{
    TW_ENTER(context, NULL);
    TW_REQUIRE(config <= CU_FUNC_CACHE_PREFER_EQUAL);
    context->cache_config = config;
    return CUDA_SUCCESS;
}

TW_CALL(cuCtxGetSharedMemConfig, CUsharedconfig *config)
{
    TW_ENTER(context, NULL);
    TW_REQUIRE(config);
    *config = CU_SHARED_MEM_CONFIG_FOUR_BYTE_BANK_SIZE;
    return CUDA_SUCCESS;
}

// CUDA defines this to do nothing on a device whose banks have a fixed size.
TW_CALL(cuCtxSetSharedMemConfig, CUsharedconfig config)
{
    TW_ENTER(context, NULL);
    TW_REQUIRE(config <= CU_SHARED_MEM_CONFIG_EIGHT_BYTE_BANK_SIZE);
    return CUDA_SUCCESS;
}

TW_CALL(cuCtxGetStreamPriorityRange, int *least, int *greatest)
{
    TW_ENTER(context, NULL);
    if (least)
        *least = 0;
    if (greatest)
        *greatest = TW_GREATEST_PRIORITY;
    return CUDA_SUCCESS;
}

// No lines of the cache are ever set aside, so none needs to be freed.
TW_CALL(cuCtxResetPersistingL2Cache, void)
{
    TW_ENTER(context, NULL);
    return CUDA_SUCCESS;
}

TW_CALL(cuCtxEnablePeerAccess, CUcontext peer, unsigned flags)
{
    TW_TRY(tw_context_resolve(&peer));
    TW_REQUIRE(!flags);
    return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
}

TW_CALL(cuCtxDisablePeerAccess, CUcontext peer)
{
    TW_TRY(tw_context_resolve(&peer));
    return CUDA_ERROR_PEER_ACCESS_NOT_ENABLED;
}

// With no profiler attached, CUDA's do nothing either.
TW_CALL(cuProfilerStart, void)
{
    TW_ENTER(context, NULL);
    return CUDA_SUCCESS;
}
TW_ALIAS(cuProfilerStop, cuProfilerStart);
