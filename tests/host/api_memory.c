#include <stdlib.h>
#include <string.h>

#include "tests/conformance/random.h"
#include "tests/host/api.h"

static uint8_t *new_noise(size_t size, uint64_t seed)
{
    uint64_t *words = malloc(size + 8);
    for (size_t i = 0; i <= size / 8; i++)
        words[i] = random_next(&seed);
    return (uint8_t *)words;
}

static void allocations_are_checked(void **state)
{
    (void)state;
    CUdeviceptr pointer, start;
    size_t size, after;
    FAILS(cuMemAlloc(&pointer, 0), INVALID_VALUE);
    FAILS(cuMemAlloc(&pointer, (size_t)1 << 50), OUT_OF_MEMORY);
    OK(cuMemFree(0));
    OK(cuMemAlloc(&pointer, 1000));
    EQUAL(pointer % 256, 0);
    OK(cuMemGetAddressRange(&start, &size, pointer + 999));
    EQUAL(start, pointer);
    EQUAL(size, 1000);
    FAILS(cuMemFree(pointer + 256), INVALID_VALUE);
    FAILS(cuMemFreeHost((void *)pointer), INVALID_VALUE);
    OK(cuMemFree(pointer));
    FAILS(cuMemFree(pointer), INVALID_VALUE);

    for (int i = 0; i < 2; i++) {
        OK(cuMemAlloc(&pointer, 300 << 20));
        OK(cuMemGetInfo(&after, &size));
        // The figure also moves with the device's other users.
        EQUAL(after > 0 && after <= size - (300 << 20), true);
        OK(cuMemsetD8(pointer + (300 << 20) - 4, 7, 4));
        EQUAL(read_word(pointer + (300 << 20) - 4), 0x07070707);
        OK(cuMemFree(pointer));
    }
}

static void copies_of_every_size_arrive(void **state)
{
    (void)state;
    static const size_t sizes[] = {1, 3, 16 << 10, (16 << 10) + 1, (256 << 10) + 5, 3 << 20, (37 << 20) + 11};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        size_t size = sizes[i];
        uint8_t *in = new_noise(size + 1, i), *out = calloc(size + 2, 1);
        void *pinned;
        CUdeviceptr first, second;
        OK(cuMemAlloc(&first, size + 1));
        OK(cuMemAlloc(&second, size));
        OK(cuMemAllocHost(&pinned, size));
        OK(cuMemcpyHtoD(first + 1, in + 1, size));
        OK(cuMemcpyDtoH(pinned, first + 1, size));
        EQUAL(memcmp(pinned, in + 1, size), 0);
        OK(cuMemcpyHtoDAsync(second, pinned, size, NULL));
        OK(cuMemcpyDtoD(first, second, size));
        OK(cuMemcpy((CUdeviceptr)(out + 1), first, size));
        EQUAL(memcmp(out + 1, in + 1, size), 0);
        EQUAL(out[0] | out[size + 1], 0);
        OK(cuMemFree(first) | cuMemFree(second) | cuMemFreeHost(pinned));
        free(in);
        free(out);
    }
}

static void bad_copies_fail_and_spoil_nothing(void **state)
{
    (void)state;
    static char host[8192];
    CUdeviceptr words = new_words(1024, 9);
    FAILS(cuMemcpyHtoD(words, host, 4097), INVALID_VALUE);
    FAILS(cuMemcpyDtoH(host, words + 4000, 100), INVALID_VALUE);
    FAILS(cuMemcpyDtoH(NULL, words, 4), INVALID_VALUE);
    FAILS(cuMemcpyHtoD(0, host, 4), INVALID_VALUE);
    FAILS(cuMemcpyHtoD((CUdeviceptr)host, host + 100, 4), INVALID_VALUE);
    FAILS(cuMemsetD32(words + 2, 0, 1), INVALID_VALUE);
    FAILS(cuMemsetD32(words, 0, 1025), INVALID_VALUE);
    FAILS(cuMemsetD8((CUdeviceptr)host, 0, 1), INVALID_VALUE);
    OK(cuMemcpyHtoD(words, host, 0));
    EQUAL(read_word(words), 9);
}

// A box of bytes goes to the middle of a pitched allocation and back to another place on the host.
static void check_box(size_t width, size_t height, size_t depth)
{
    size_t pitch, host_pitch = width + 7, rows = height + 2, size = host_pitch * rows * depth;
    uint8_t *in = new_noise(size, width), *out = calloc(size, 1), *expected = calloc(size, 1);
    CUdeviceptr device;
    OK(cuMemAllocPitch(&device, &pitch, width + 5, (height + 1) * (depth + 1), 4));
    CUDA_MEMCPY3D copy = {.srcMemoryType = CU_MEMORYTYPE_HOST,
                          .srcHost = in,
                          .srcPitch = host_pitch,
                          .srcHeight = rows,
                          .srcXInBytes = 3,
                          .srcY = 2,
                          .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                          .dstDevice = device,
                          .dstPitch = pitch,
                          .dstHeight = height + 1,
                          .dstXInBytes = 5,
                          .dstY = 1,
                          .dstZ = 1,
                          .WidthInBytes = width,
                          .Height = height,
                          .Depth = depth};
    OK(cuMemcpy3D(&copy));
    for (size_t z = 0; z < depth; z++) {
        CUDA_MEMCPY2D back = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                              .srcDevice = device,
                              .srcPitch = pitch,
                              .srcXInBytes = 5,
                              .srcY = (z + 1) * (height + 1) + 1,
                              .dstMemoryType = CU_MEMORYTYPE_HOST,
                              .dstHost = out,
                              .dstPitch = host_pitch,
                              .dstY = z * rows,
                              .WidthInBytes = width,
                              .Height = height};
        OK(cuMemcpy2D(&back));
        for (size_t y = z * rows; y < z * rows + height; y++)
            memcpy(expected + y * host_pitch, in + (y + 2) * host_pitch + 3, width);
    }
    EQUAL(memcmp(out, expected, size), 0);
    OK(cuMemFree(device));
    free(in);
    free(out);
    free(expected);
}

static void pitched_copies_and_memsets_keep_to_their_rows(void **state)
{
    (void)state;
    check_box(13, 5, 3);
    check_box(1000, 3000, 1);
    check_box((2 << 20) + 9, 2, 1);
    CUdeviceptr words = new_words(16, 0);
    OK(cuMemsetD2D16(words + 2, 16, 0xabcd, 2, 3));
    EQUAL(read_word(words + 32), 0xabcd0000);
    EQUAL(read_word(words + 36), 0xabcd);
    EQUAL(read_word(words + 40) | read_word(words + 48), 0);
    FAILS(cuMemsetD2D8(words, 4, 0, 8, 2), INVALID_VALUE);
}

static void check_pointer(CUdeviceptr pointer, unsigned type, CUcontext owner, int ordinal,
                          CUdeviceptr on_host)
{
    CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_CONTEXT,
                                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_HOST_POINTER,
                                   CU_POINTER_ATTRIBUTE_IS_MANAGED};
    unsigned found_type = 9, managed = 9;
    int found_ordinal = 9;
    CUcontext found_owner = NULL;
    void *host = NULL;
    OK(cuPointerGetAttributes(
        5, names, (void *[]){&found_type, &found_owner, &found_ordinal, &host, &managed}, pointer));
    EQUAL(found_type, type);
    EQUAL(found_owner, owner);
    EQUAL(found_ordinal, ordinal);
    EQUAL(host, on_host);
    EQUAL(managed, 0);
    EQUAL(cuPointerGetAttribute(&found_type, names[0], pointer),
          type ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE);
}

static void pointers_tell_where_they_point(void **state)
{
    char *pinned;
    OK(cuMemHostAlloc((void **)&pinned, 100, CU_MEMHOSTALLOC_DEVICEMAP));
    check_pointer(new_words(4, 0) + 5, CU_MEMORYTYPE_DEVICE, context, 0, 0);
    check_pointer((CUdeviceptr)pinned + 5, CU_MEMORYTYPE_HOST, context, 0, (CUdeviceptr)pinned + 5);
    check_pointer((CUdeviceptr)state, 0, NULL, -2, (CUdeviceptr)state);
}

static void kernels_reach_pinned_memory(void **state)
{
    (void)state;
    int can;
    OK(cuDeviceGetAttribute(&can, CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, 0));
    if (!can)
        skip();
    unsigned *word;
    CUdeviceptr pointer;
    OK(cuMemHostAlloc((void **)&word, 4, CU_MEMHOSTALLOC_DEVICEMAP));
    OK(cuMemHostGetDevicePointer(&pointer, word, 0));
    *word = 5;
    OK(launch_step(step, NULL, pointer, 2));
    OK(cuCtxSynchronize());
    EQUAL(*word, 17);
}

static void copies_cross_contexts(void **state)
{
    (void)state;
    const size_t count = 5 << 20;
    CUdeviceptr here = new_words(count, 1);
    OK(launch_step(step, NULL, here + 4 * (count - 1), 1));
    CUcontext other;
    OK(cuCtxCreate(&other, NULL, 0, 0));
    CUdeviceptr there = new_words(count, 0);
    OK(cuMemcpyPeer(there, other, here, context, 4 * count));
    EQUAL(read_word(there), 1);
    EQUAL(read_word(there + 4 * (count - 1)), 4);
    OK(cuMemcpyHtoD(here, &(unsigned){8}, 4));
    EQUAL(read_word(here), 8);
    OK(cuMemFree(here));
    OK(cuCtxDestroy(other));
}

int test_memory(void)
{
    const struct CMUnitTest memory[] = {
        API_TEST(allocations_are_checked),
        API_TEST(copies_of_every_size_arrive),
        API_TEST(bad_copies_fail_and_spoil_nothing),
        API_TEST(pitched_copies_and_memsets_keep_to_their_rows),
        API_TEST(pointers_tell_where_they_point),
        API_TEST(kernels_reach_pinned_memory),
        API_TEST(copies_cross_contexts),
    };
    return cmocka_run_group_tests(memory, NULL, NULL);
}
