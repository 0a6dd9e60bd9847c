// A cooperative launch of as many blocks as the device promises to hold, with barriers across the grid.
#include "check.cuh"

#include <cooperative_groups.h>

constexpr u32 THREADS = 64, ROUNDS = 6;

__global__ void pass_between_blocks(u32 *values)
{
    cooperative_groups::grid_group grid = cooperative_groups::this_grid();
    u32 t = grid.thread_rank();
    for (u32 round = 0; round < ROUNDS; round++) {
        u32 next = values[(t + THREADS + 1) % grid.size()];
        grid.sync();
        values[t] = 3 * next;
        grid.sync();
    }
}

int main()
{
    int supported = 0, processors = 0, each = 0;
    CUDA(cudaDeviceGetAttribute(&supported, cudaDevAttrCooperativeLaunch, 0));
    CUDA(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
    CUDA(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, pass_between_blocks, THREADS, 0));
    EXPECT(supported);

    u32 blocks = processors * each;
    Array<u32> values(tabulate(blocks * THREADS, [](u32 i) { return mix(i); }));
    void *arguments[] = {&values.data};
    CUDA(cudaLaunchCooperativeKernel(pass_between_blocks, blocks, THREADS, arguments));
    EXPECT_EACH(values.read(), 729 * mix((i + ROUNDS * (THREADS + 1)) % values.count));
    CUDA_GIVES(cudaLaunchCooperativeKernel(pass_between_blocks, blocks + 1, THREADS, arguments),
               cudaErrorCooperativeLaunchTooLarge);

    // The same through the launch attribute, in two streams that could otherwise overlap.
    Array<u32> others(tabulate(blocks * THREADS, [](u32 i) { return i; }));
    cudaLaunchAttribute attribute = {cudaLaunchAttributeCooperative};
    attribute.val.cooperative = 1;
    for (u32 *data : {values.data, others.data}) {
        cudaLaunchConfig_t config = {blocks, THREADS, 0, nullptr, &attribute, 1};
        CUDA(cudaStreamCreate(&config.stream));
        CUDA(cudaLaunchKernelEx(&config, pass_between_blocks, data));
        CUDA(cudaStreamDestroy(config.stream));
    }
    wait_for_device();
    EXPECT_EACH(values.read(), 729 * 729 * mix((i + 2 * ROUNDS * (THREADS + 1)) % values.count));
    EXPECT_EACH(others.read(), 729 * ((i + ROUNDS * (THREADS + 1)) % values.count));
    return finish();
}
