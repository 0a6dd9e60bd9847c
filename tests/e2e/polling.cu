// Blocks that wait for, or read, what other blocks of the same launch have written.
#include "check.cuh"

#include <cuda/atomic>

constexpr u32 BLOCKS = 300, THREADS = 64;

// Each block adds its numbers to the running totals that the block before it published.
__global__ void running_totals(u32 *totals, u32 *ready)
{
    typedef cuda::atomic_ref<u32, cuda::thread_scope_device> Flag;
    u32 block = blockIdx.x, i = block * THREADS + threadIdx.x;
    if (block > 0 && threadIdx.x == 0)
        while (!Flag(ready[block - 1]).load(cuda::memory_order_acquire))
            ;
    __syncthreads();
    totals[i] = mix(i) + (block > 0 ? totals[i - THREADS] : 0);
    __syncthreads();
    if (threadIdx.x == 0)
        Flag(ready[block]).store(1, cuda::memory_order_release);
}

// The block that finishes last sums the others' results.
__global__ void last_block_sums(volatile u32 *results, u32 *finished, u32 *total)
{
    __shared__ bool last;
    if (threadIdx.x == 0) {
        results[blockIdx.x] = mix(blockIdx.x);
        __threadfence();
        last = atomicInc(finished, gridDim.x) == gridDim.x - 1;
    }
    __syncthreads();
    if (last)
        for (u32 i = threadIdx.x; i < gridDim.x; i += THREADS)
            atomicAdd(total, results[i]);
}

// CUB keeps a flag beside a 64-bit sum, changes both more than once, and counts on never seeing a mixture.
__global__ void never_torn(u64 *pair, u32 *torn)
{
    if (threadIdx.x)
        return;
    for (u64 turn = 0, low, high; turn < 60000; turn++) {
        if (blockIdx.x % 2) {
            asm volatile("st.relaxed.gpu.v2.u64 [%0], {%1, %1};" ::"l"(pair), "l"(turn));
        } else {
            asm volatile("ld.relaxed.gpu.v2.u64 {%0, %1}, [%2];" : "=l"(low), "=l"(high) : "l"(pair));
            if (low != high)
                atomicAdd(torn, 1);
        }
    }
}

int main()
{
    Array<u32> totals(BLOCKS * THREADS), ready(BLOCKS), results(BLOCKS), finished(1), total(1);
    running_totals<<<BLOCKS, THREADS>>>(totals, ready);
    EXPECT_EACH(totals.read(), SUM(0, i / THREADS + 1, mix(u * THREADS + i % THREADS)));
    last_block_sums<<<BLOCKS, THREADS>>>(results, finished, total);
    EXPECT_EACH(total.read(), SUM(0, BLOCKS, mix(u)));
    Array<u64> pair(2);
    Array<u32> torn(1);
    never_torn<<<6, 32>>>(pair, torn);
    EXPECT_EACH(torn.read(), 0);
    return finish();
}
