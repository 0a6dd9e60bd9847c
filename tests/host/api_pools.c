#include "tests/host/api.h"

static cuuint64_t figure(CUmemoryPool pool, CUmemPool_attribute which)
{
    cuuint64_t value = 0;
    OK(cuMemPoolGetAttribute(pool, which, &value));
    return value;
}

static CUmemoryPool new_pool(size_t limit)
{
    CUmemoryPool pool = NULL;
    OK(cuMemPoolCreate(&pool, &(CUmemPoolProps){.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                                .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0},
                                                .maxSize = limit}));
    return pool;
}

static void freed_memory_is_reused_only_in_order(void **state)
{
    (void)state;
    CUstream held = new_stream(CU_STREAM_NON_BLOCKING), other = new_stream(CU_STREAM_NON_BLOCKING);
    CUdeviceptr result = new_words(1, 0), first, second, third;
    sem_t gate;
    OK(cuMemAllocAsync(&first, 4096, held));
    OK(cuMemsetD32Async(first, 1, 1, held));
    hold(held, &gate);
    OK(cuMemcpyDtoDAsync(result, first, 4, held));
    OK(cuMemFreeAsync(first, held));
    OK(cuMemAllocAsync(&second, 4096, other));
    OK(cuMemsetD32Async(second, 2, 1, other));
    OK(cuMemAllocAsync(&third, 4096, held));
    OK(cuMemsetD32Async(third, 3, 1, held));
    EQUAL(second != first, true);
    if (on_telewarp())
        EQUAL(third, first);
    sem_post(&gate);
    OK(cuCtxSynchronize());
    EQUAL(read_word(result), 1);
    EQUAL(read_word(third), 3);
    OK(cuMemFree(second));
    OK(cuMemFreeAsync(third, NULL));
    OK(cuMemFreeAsync(result, NULL));
    OK(cuMemAllocAsync(&first, 0, NULL));
    OK(cuMemFreeAsync(0, NULL));
    EQUAL(first, 0);
}

static void a_pool_counts_its_memory(void **state)
{
    (void)state;
    CUmemoryPool pool = new_pool(0), usual, found;
    CUdeviceptr pointer;
    OK(cuDeviceGetDefaultMemPool(&usual, 0));
    OK(cuDeviceSetMemPool(0, pool));
    OK(cuMemAllocAsync(&pointer, 1 << 20, NULL));
    OK(cuPointerGetAttribute(&found, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, pointer));
    EQUAL(found, pool);
    EQUAL(figure(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT), 1 << 20);
    EQUAL(figure(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT) >= 1 << 20, true);
    OK(cuMemFreeAsync(pointer, NULL));
    OK(cuCtxSynchronize());
    OK(cuMemPoolTrimTo(pool, 0));
    EQUAL(figure(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT), 0);
    EQUAL(figure(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT), 0);
    EQUAL(figure(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH), 1 << 20);
    FAILS(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH, &(cuuint64_t){1}), INVALID_VALUE);
    OK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH, &(cuuint64_t){0}));
    OK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &(cuuint64_t){77}));
    EQUAL(figure(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH), 0);
    EQUAL(figure(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD), 77);

    OK(cuMemAllocAsync(&pointer, 4, NULL));
    OK(cuMemPoolDestroy(pool));
    OK(cuDeviceGetMemPool(&found, 0));
    EQUAL(found, usual);
    OK(cuMemsetD32Async(pointer, 6, 1, NULL));
    EQUAL(read_word(pointer), 6);
    OK(cuMemFreeAsync(pointer, NULL));
    FAILS(cuMemPoolDestroy(usual), INVALID_VALUE);
}

static void a_pool_keeps_to_its_limit(void **state)
{
    (void)state;
    CUmemoryPool pool = new_pool(64 << 20);
    CUdeviceptr pointer;
    FAILS(cuMemAllocFromPoolAsync(&pointer, 256 << 20, pool, NULL), OUT_OF_MEMORY);
    for (size_t megabytes = 1; megabytes <= 48; megabytes += 7) {
        OK(cuMemAllocFromPoolAsync(&pointer, megabytes << 20, pool, NULL));
        OK(cuMemsetD8Async(pointer, 0, 4096, NULL));
        OK(cuMemFreeAsync(pointer, NULL));
    }
    OK(cuCtxSynchronize());
    OK(cuMemPoolDestroy(pool));
}

static void use_on_host(CUmemoryPool pool, bool kernels_reach)
{
    CUstream stream = new_stream(0);
    CUdeviceptr pointer = 0;
    assert_int_equal(cuMemAllocFromPoolAsync(&pointer, 4096, pool, stream), CUDA_SUCCESS);
    OK(cuMemcpyAsync(pointer, new_words(1, 2), 4, stream));
    if (kernels_reach)
        OK(launch_step(step, stream, pointer, 1));
    OK(cuStreamSynchronize(stream));
    EQUAL(*(unsigned *)pointer, kernels_reach ? 7 : 2);
    EQUAL(figure(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT), 4096);
    OK(cuMemFreeAsync(pointer, stream));
    OK(cuStreamSynchronize(stream));
    EQUAL(figure(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT), 0);
}

static void a_pool_can_hold_pinned_memory(void **state)
{
    (void)state;
    bool kernels_reach = attribute(CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY);
    CUmemAccessDesc device = {{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemPoolProps wishes = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                             .location.type = CU_MEM_LOCATION_TYPE_HOST};
    CUmemoryPool pool;
    EQUAL(attribute(CU_DEVICE_ATTRIBUTE_HOST_MEMORY_POOLS_SUPPORTED), 1);
    for (; wishes.location.type <= CU_MEM_LOCATION_TYPE_HOST_NUMA; wishes.location.type++) {
        CUmemAccess_flags flags;
        assert_int_equal(cuMemPoolCreate(&pool, &wishes), CUDA_SUCCESS);
        OK(cuMemPoolGetAccess(&flags, pool, &device.location));
        EQUAL(flags, CU_MEM_ACCESS_FLAGS_PROT_NONE);
        EQUAL(cuMemPoolSetAccess(pool, &device, 1), kernels_reach ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED);
        OK(cuMemPoolGetAccess(&flags, pool, &device.location));
        EQUAL(flags, kernels_reach ? device.flags : CU_MEM_ACCESS_FLAGS_PROT_NONE);
        use_on_host(pool, kernels_reach);
        FAILS(cuDeviceSetMemPool(0, pool), INVALID_VALUE);
        OK(cuMemPoolDestroy(pool));
    }
    FAILS(cuMemPoolCreate(&pool, &wishes), INVALID_VALUE);
}

static void a_pool_can_hold_managed_memory(void **state)
{
    (void)state;
    CUmemoryPool pool;
    CUmemLocation anywhere = {CU_MEM_LOCATION_TYPE_NONE, 0};
    assert_int_equal(cuMemGetDefaultMemPool(&pool, &anywhere, CU_MEM_ALLOCATION_TYPE_MANAGED), CUDA_SUCCESS);
    use_on_host(pool, true);
    FAILS(cuMemGetDefaultMemPool(&pool, &anywhere, CU_MEM_ALLOCATION_TYPE_PINNED), INVALID_VALUE);
}

int test_pools(void)
{
    const struct CMUnitTest pools[] = {
        API_TEST(freed_memory_is_reused_only_in_order),
        API_TEST(a_pool_counts_its_memory),
        API_TEST(a_pool_can_hold_pinned_memory),
        API_TEST(a_pool_can_hold_managed_memory),
        API_TEST(a_pool_keeps_to_its_limit),
    };
    return cmocka_run_group_tests(pools, NULL, NULL);
}
