// Old code that counts on a warp moving in step through volatile shared memory, with no barrier. CUDA no
// longer promises this, but its GPUs still do it and many programs depend on it.
#include "twin.cuh"

__device__ u32 block_sum(u32 value)
{
    __shared__ volatile u32 sums[128];
    u32 t = threadIdx.x;
    sums[t] = value;
    __syncthreads();
    if (t < 64)
        sums[t] += sums[t + 64];
    __syncthreads();
    if (t < 32) {
        sums[t] += sums[t + 32];
        sums[t] += sums[t + 16];
        sums[t] += sums[t + 8];
        sums[t] += sums[t + 4];
        sums[t] += sums[t + 2];
        sums[t] += sums[t + 1];
    }
    __syncthreads();
    return sums[0];
}

// Each warp's 32 slots follow 32 zeros, so that no step needs a branch.
__device__ u32 warp_prefix_sum(u32 value)
{
    __shared__ volatile u32 slots[256];
    u32 slot = 2 * threadIdx.x - threadIdx.x % 32 + 32;
    slots[slot - 32] = 0;
    slots[slot] = value;
    for (u32 distance = 1; distance < 32; distance *= 2)
        slots[slot] += slots[slot - distance];
    return slots[slot];
}

HD void in_step(Log &log, u32 t)
{
    SAME_AS(block_sum(mix(t)), SUM(t / 128 * 128, 128, mix(u)));
    SAME_AS(warp_prefix_sum(mix(t)), SUM(t / 32 * 32, t % 32 + 1, mix(u)));
}

int main()
{
    TWIN(in_step, 4, 128);
    return finish();
}
