// The device heap under pressure: many threads at once, until it is full, and then whole again.
#include "check.cuh"

#include <algorithm>

constexpr u32 HEAP_BYTES = 8 << 20, THREADS = 8192;

HD u32 length(u32 t, u32 most)
{
    return 1 + mix(t) % most;
}

// Threads that have a block keep it.
__global__ void take(char **blocks, u32 most)
{
    u32 t = blockIdx.x * blockDim.x + threadIdx.x;
    if (!blocks[t] && (blocks[t] = (char *)malloc(length(t, most))))
        blocks[t][0] = blocks[t][length(t, most) - 1] = t;
}

__global__ void give(char **blocks, u32 every, u32 *spoiled)
{
    u32 t = blockIdx.x * blockDim.x + threadIdx.x;
    if (mix(~t) % every)
        return;
    if (blocks[t] && blocks[t][0] != (char)t)
        atomicAdd(spoiled, 1);
    free(blocks[t]);
    blocks[t] = nullptr;
}

__global__ void can_have(size_t bytes, void **block)
{
    free(*block = malloc(bytes));
}

// Checks that no two blocks overlap, and gives their bytes.
static size_t measure(const std::vector<char *> &blocks, u32 most)
{
    std::vector<std::pair<char *, u32>> taken;
    for (u32 t = 0; t < THREADS; t++)
        if (blocks[t])
            taken.push_back({blocks[t], length(t, most)});
    std::sort(taken.begin(), taken.end());
    for (size_t i = 0; i < taken.size(); i++)
        EXPECT((size_t)taken[i].first % 16 == 0 &&
               (!i || taken[i - 1].first + taken[i - 1].second <= taken[i].first));
    return SUM(0, taken.size(), (size_t)taken[u].second);
}

int main()
{
    size_t limit;
    CUDA(cudaDeviceGetLimit(&limit, cudaLimitMallocHeapSize));
    EXPECT(limit == HEAP_BYTES);
    Array<char *> blocks(THREADS);
    Array<void *> one(1);
    Array<u32> spoiled(1);
    for (u32 most : {200, 4000}) {
        const size_t asked = SUM(0, THREADS, (size_t)length(u, most));
        for (u32 every : {2, 3, 1}) {
            take<<<THREADS / 128, 128>>>(blocks, most);
            size_t bytes = measure(blocks.read(), most);
            EXPECT(asked < HEAP_BYTES ? bytes == asked : bytes > HEAP_BYTES / 2 && bytes < asked);
            give<<<THREADS / 64, 64>>>(blocks, every, spoiled);
        }
    }
    EXPECT_EACH(spoiled.read(), 0);
    for (size_t bytes : {(size_t)0, (size_t)HEAP_BYTES / 2, (size_t)1 << 36}) {
        can_have<<<1, 1>>>(bytes, one);
        EXPECT(!one.read()[0] == (bytes > HEAP_BYTES));
    }
    CUDA_GIVES(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 2 * HEAP_BYTES), cudaErrorInvalidValue);
    return finish();
}
