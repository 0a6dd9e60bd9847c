// CUDA's launch limits hold whatever the device's own are, and launches beyond them are refused.
#include "check.cuh"

constexpr u32 SHARED_WORDS = 48 * 1024 / 4, PARAMETER_WORDS = 8188;

__device__ u32 flatten(uint3 index, dim3 size)
{
    return (index.z * size.y + index.y) * size.x + index.x;
}

__global__ void count_visits(u32 *visits)
{
    u32 threads = blockDim.x * blockDim.y * blockDim.z;
    atomicAdd(&visits[flatten(blockIdx, gridDim) * threads + flatten(threadIdx, blockDim)], 1);
}

__device__ void sum_backwards(u32 *words, u32 *sums)
{
    for (u32 i = threadIdx.x; i < SHARED_WORDS; i += 1024)
        words[i] = i + blockIdx.x;
    __syncthreads();
    for (u32 i = threadIdx.x; i < SHARED_WORDS; i += 1024)
        sums[blockIdx.x * 1024 + threadIdx.x] += words[SHARED_WORDS - 1 - i];
}

__global__ void static_shared(u32 *sums)
{
    __shared__ u32 words[SHARED_WORDS];
    sum_backwards(words, sums);
}

__global__ void dynamic_shared(u32 *sums)
{
    extern __shared__ u32 dynamic_words[];
    sum_backwards(dynamic_words, sums);
}

struct Large {
    u32 words[PARAMETER_WORDS];
};

__global__ void large_parameters(u32 *out, const __grid_constant__ Large large)
{
    for (u32 i = threadIdx.x; i < PARAMETER_WORDS; i += blockDim.x)
        out[i] += large.words[i];
}

static void check_shape(dim3 grid, dim3 block)
{
    Array<u32> visits(grid.x * grid.y * grid.z * block.x * block.y * block.z);
    count_visits<<<grid, block>>>(visits);
    EXPECT_EACH(visits.read(), 1);
}

static void check_refused(dim3 grid, dim3 block, size_t shared_bytes)
{
    count_visits<<<grid, block, shared_bytes>>>(nullptr);
    cudaError_t status = cudaGetLastError();
    EXPECT(status == cudaErrorInvalidValue || status == cudaErrorInvalidConfiguration);
    wait_for_device();
}

int main()
{
    check_shape(3, 1024);
    check_shape(dim3(2, 3, 4), dim3(1, 1024));
    check_shape(dim3(3, 1, 2), dim3(4, 4, 64));
    check_shape(200000, 2);
    check_shape(dim3(70000, 2, 2), 2);
    check_shape(dim3(1, 65535), 2);
    check_shape(dim3(1, 1, 65535), 2);

    Array<u32> sums(40 * 1024);
    static_shared<<<40, 1024>>>(sums);
    dynamic_shared<<<40, 1024, 4 * SHARED_WORDS>>>(sums);
    EXPECT_EACH(sums.read(), 2 * (12 * (SHARED_WORDS - 1 - i % 1024 + i / 1024) - 66 * 1024));

    // The second launch's parameters must not overwrite the first's while it waits.
    Array<u32> out(PARAMETER_WORDS);
    static Large large;
    for (u32 round = 0; round < 2; round++) {
        for (u32 i = 0; i < PARAMETER_WORDS; i++)
            large.words[i] = mix(i + round);
        large_parameters<<<1, 128>>>(out, large);
    }
    EXPECT_EACH(out.read(), mix(i) + mix(i + 1));

    check_refused(1, 1025, 0);
    check_refused(1, dim3(32, 33), 0);
    check_refused(1, dim3(1, 1, 65), 0);
    check_refused(0, 1, 0);
    check_refused(1U << 31, 1, 0);
    check_refused(dim3(1, 65536), 1, 0);
    check_refused(1, 1, 48 * 1024 + 1);

    int blocks = 0;
    cudaFuncAttributes attributes;
    CUDA(cudaFuncGetAttributes(&attributes, static_shared));
    EXPECT(attributes.sharedSizeBytes == 4 * SHARED_WORDS && attributes.maxThreadsPerBlock == 1024);
    CUDA(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, static_shared, 256, 0));
    EXPECT(blocks >= 1 && blocks <= 4);
    return finish();
}
