// Dynamic shared memory beyond 48 KiB, up to sm_80's limit, for kernels that ask for it.
#include "check.cuh"

constexpr u32 BLOCKS = 20, THREADS = 256;

__global__ void scatter(u32 count, u64 *sums)
{
    extern __shared__ u64 cells[];
    for (u32 i = threadIdx.x; i < count; i += THREADS)
        cells[i] = blockIdx.x;
    __syncthreads();
    for (u32 i = threadIdx.x; i < count; i += THREADS)
        atomicAdd(&cells[count - 1 - i], i);
    __syncthreads();
    for (u32 i = threadIdx.x; i < count; i += THREADS)
        sums[blockIdx.x * THREADS + threadIdx.x] += cells[i];
}

// Arrays at known places, of which the first fits any chip and the last none, and an index that nobody can
// foresee.
__global__ void arrays(const u32 *picks, u32 *sums)
{
    extern __shared__ u32 words[];
    constexpr u32 ROWS = 16, APART = 1024;
#pragma unroll
    for (u32 row = 0; row < ROWS; row++)
        words[row * APART + threadIdx.x] = row * THREADS + threadIdx.x;
    __syncthreads();
    u32 pick = picks[threadIdx.x], sum = atomicAdd(&words[pick % ROWS * APART + threadIdx.x], blockIdx.x);
    __syncthreads();
#pragma unroll
    for (u32 row = 0; row < ROWS; row++)
        sum += words[row * APART + THREADS - 1 - threadIdx.x];
    sums[blockIdx.x * THREADS + threadIdx.x] = sum;
}

static void test_arrays()
{
    Array<u32> sums(BLOCKS * THREADS), picks(tabulate(THREADS, [](size_t i) { return u32(i); }));
    CUDA(cudaFuncSetAttribute(arrays, cudaFuncAttributeMaxDynamicSharedMemorySize, 64 * 1024));
    arrays<<<BLOCKS, THREADS, 64 * 1024>>>(picks, sums);
    EXPECT_EACH(sums.read(), i % 16 * THREADS + i % THREADS + i / THREADS +
                                 SUM(0, 16, u * THREADS + THREADS - 1 - i % THREADS));
}

int main()
{
    test_arrays();
    int limit = 0;
    CUDA(cudaDeviceGetAttribute(&limit, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0));
    const char *said = getenv("TELEWARP_SHARED_KIB");
    EXPECT(said ? limit == atoi(said) * 1024 : limit >= 163 * 1024);
    CUDA_GIVES(cudaFuncSetAttribute(scatter, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    (said ? 163 * 1024 : limit) + 1),
               cudaErrorInvalidValue);
    for (u32 bytes : {64 * 1024, 163 * 1024}) {
        u32 count = bytes / sizeof(u64);
        Array<u64> sums(BLOCKS * THREADS);
        scatter<<<BLOCKS, THREADS, bytes>>>(count, sums);
        CUDA_GIVES(cudaGetLastError(), cudaErrorInvalidValue);
        CUDA(cudaFuncSetAttribute(scatter, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
        scatter<<<BLOCKS, THREADS, bytes>>>(count, sums);
        EXPECT_EACH(sums.read(), SUM(0, (count - i % THREADS + THREADS - 1) / THREADS,
                                     i / THREADS + count - 1 - i % THREADS - u * THREADS));
    }
    return finish();
}
