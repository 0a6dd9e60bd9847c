// The cost of calls and copies.
#include "bench.cuh"

__global__ void increment(u32 *counter)
{
    ++*counter;
}

// Meaningful only as a process's first row, since the first call loads the driver.
ROW("call", start_to_first_kernel, "ms")
{
    double start = now();
    Array<u32> counter(1);
    increment<<<1, 1>>>(counter);
    wait_for_device();
    double elapsed = now() - start;
    EXPECT(counter.read()[0] == 1);
    return elapsed * 1e3;
}

static double launch_microseconds(bool wait)
{
    Array<u32> counter(1);
    u32 launches = 0;
    double time = milliseconds([&] {
        increment<<<1, 1>>>(counter);
        launches++;
        if (wait)
            CUDA(cudaDeviceSynchronize());
    });
    EXPECT(counter.read()[0] == launches);
    return time * 1e3;
}

ROW("call", dependent_launch, "us")
{
    return launch_microseconds(false);
}

ROW("call", launch_and_wait, "us")
{
    return launch_microseconds(true);
}

ROW("call", allocate_and_free_4MiB, "us")
{
    return 1e3 * milliseconds([] {
               void *memory = nullptr;
               CUDA(cudaMalloc(&memory, 4 << 20));
               EXPECT(memory);
               CUDA(cudaFree(memory));
           });
}

enum Memory {
    PINNED,
    PAGEABLE
};

static double copy_milliseconds(Memory memory, cudaMemcpyKind direction, size_t bytes)
{
    size_t count = bytes / sizeof(u32);
    u32 *host;
    if (memory == PINNED)
        CUDA(cudaMallocHost(&host, bytes));
    else
        host = (u32 *)malloc(bytes);
    bool upload = direction == cudaMemcpyHostToDevice;
    Array<u32> device(count);
    fill(device, 1);
    for (size_t i = 0; i < count; i++)
        host[i] = mix(i + 2);
    double time = milliseconds(
        [&] { CUDA(cudaMemcpy(upload ? device : host, upload ? host : device, bytes, direction)); });
    if (upload)
        check(device, 1 << 20, 0, [](u32 i) { return mix(i + 2); });
    else
        EXPECT_EACH(std::vector<u32>(host, host + count), mix(i + 1));
    if (memory == PINNED)
        CUDA(cudaFreeHost(host));
    else
        free(host);
    return time;
}

static double bandwidth(Memory memory, cudaMemcpyKind direction)
{
    size_t bytes = sized(128 << 20, 4 << 20);
    return bytes / copy_milliseconds(memory, direction, bytes) / 1e6;
}

ROW("call", copy_4KiB_to_device, "us")
{
    return 1e3 * copy_milliseconds(PAGEABLE, cudaMemcpyHostToDevice, 4096);
}

ROW("call", copy_4KiB_from_device, "us")
{
    return 1e3 * copy_milliseconds(PAGEABLE, cudaMemcpyDeviceToHost, 4096);
}

ROW("copy", pinned_to_device, "GB/s")
{
    return bandwidth(PINNED, cudaMemcpyHostToDevice);
}

ROW("copy", pinned_from_device, "GB/s")
{
    return bandwidth(PINNED, cudaMemcpyDeviceToHost);
}

ROW("copy", pageable_to_device, "GB/s")
{
    return bandwidth(PAGEABLE, cudaMemcpyHostToDevice);
}

ROW("copy", pageable_from_device, "GB/s")
{
    return bandwidth(PAGEABLE, cudaMemcpyDeviceToHost);
}

ROW("copy", within_device, "GB/s")
{
    size_t bytes = sized(128 << 20, 4 << 20);
    Array<u32> from(bytes / sizeof(u32)), to(from.count);
    fill(from, 0);
    double time = milliseconds([&] { CUDA(cudaMemcpy(to, from, bytes, cudaMemcpyDeviceToDevice)); });
    check(to, 1 << 20, 0, mix);
    return bytes / time / 1e6;
}
