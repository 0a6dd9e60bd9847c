// Virtual memory management.
#include "tests/host/api.h"

static const CUmemAllocationProp on_device = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                              .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
static const CUmemAccessDesc writable = {{CU_MEM_LOCATION_TYPE_DEVICE, 0},
                                         CU_MEM_ACCESS_FLAGS_PROT_READWRITE};

// Gives the granularity.
static size_t reserve(CUdeviceptr *pointer, size_t size, size_t alignment)
{
    size_t granule = 0;
    if (!attribute(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)) {
        FAILS(cuMemAddressReserve(pointer, size, alignment, 0, 0), NOT_SUPPORTED);
        skip();
    }
    OK(cuMemGetAllocationGranularity(&granule, &on_device, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    assert_int_equal(cuMemAddressReserve(pointer, size, alignment, 0, 0), CUDA_SUCCESS);
    return granule;
}

static CUmemGenericAllocationHandle create(size_t size)
{
    CUmemGenericAllocationHandle handle = 0;
    assert_int_equal(cuMemCreate(&handle, size, &on_device, 0), CUDA_SUCCESS);
    return handle;
}

static void map(CUdeviceptr pointer, size_t size, CUmemGenericAllocationHandle handle)
{
    assert_int_equal(cuMemMap(pointer, size, 0, handle, 0), CUDA_SUCCESS);
    assert_int_equal(cuMemSetAccess(pointer, size, &writable, 1), CUDA_SUCCESS);
}

static void a_range_grows_in_place(void **state)
{
    (void)state;
    const size_t size = (size_t)32 << 30;
    CUdeviceptr base;
    size_t granule = reserve(&base, size, 1 << 30);
    EQUAL(base % (1 << 30), 0);
    for (size_t i = 0; i < 3; i++) {
        CUmemGenericAllocationHandle handle = create(granule);
        map(base + i * granule, granule, handle);
        OK(cuMemRelease(handle));
        OK(cuMemsetD32(base + i * granule, (unsigned)i + 1, granule / 4));
    }
    CUdeviceptr seam = base + granule - 4;
    unsigned words[2], addend = 1;
    OK(cuLaunchKernel(step, 1, 1, 1, 2, 1, 1, 0, NULL, (void *[]){&addend, &seam}, NULL));
    OK(cuMemcpyDtoD(seam + granule, seam, 8));
    OK(cuMemcpyDtoH(words, seam + granule, 8));
    EQUAL(words[0], 4);
    EQUAL(words[1], 7);
    FAILS(cuMemcpyDtoH(words, base + 3 * granule - 4, 8), INVALID_VALUE);
    FAILS(cuMemAddressFree(base, size), INVALID_VALUE);
    OK(cuMemUnmap(base + granule, granule));
    EQUAL(read_word(seam), 4);
    EQUAL(read_word(seam + granule + 4), 7);
    OK(cuMemUnmap(base, granule));
    OK(cuMemUnmap(base + 2 * granule, granule));
    OK(cuMemAddressFree(base, size));
}

static void memory_keeps_its_contents_at_any_address(void **state)
{
    (void)state;
    const size_t size = 64 << 20;
    CUdeviceptr base;
    size_t granule = reserve(&base, size, 0);
    CUmemGenericAllocationHandle handle = create(2 * granule), found = 0;
    unsigned long long access = 0;
    FAILS(cuMemCreate(&found, granule + 4096, &on_device, 0), INVALID_VALUE);
    map(base, 2 * granule, handle);
    FAILS(cuMemMap(base + granule, 2 * granule, 0, handle, 0), INVALID_VALUE);
    map(base + 4 * granule, 2 * granule, handle);
    OK(cuMemsetD32(base + granule, 5, 1));
    OK(cuCtxSynchronize());
    OK(launch_step(step, NULL, base + 5 * granule, 1));
    OK(cuCtxSynchronize());
    OK(cuMemUnmap(base + 4 * granule, 2 * granule));
    EQUAL(read_word(base + granule), 16);
    OK(cuMemGetAccess(&access, &writable.location, base));
    EQUAL(access, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    OK(cuMemRetainAllocationHandle(&found, (void *)(base + 100)));
    EQUAL(found, handle);
    OK(cuMemRelease(found));
    OK(cuMemUnmap(base, 2 * granule));
    map(base + 8 * granule, 2 * granule, handle);
    EQUAL(read_word(base + 9 * granule), 16);
    OK(cuMemRelease(handle));
    OK(cuMemUnmap(base + 8 * granule, 2 * granule));
    OK(cuMemAddressFree(base, size));
}

int test_virtual_memory(void)
{
    const struct CMUnitTest virtual_memory[] = {API_TEST(a_range_grows_in_place),
                                                API_TEST(memory_keeps_its_contents_at_any_address)};
    return cmocka_run_group_tests(virtual_memory, NULL, NULL);
}
