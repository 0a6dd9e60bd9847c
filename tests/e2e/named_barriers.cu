// Barriers that reduce a predicate, and barriers for some of a block's warps.
#include "twin.cuh"

HD void reducing(Log &log, u32 t)
{
    u32 block = t / 100;
    SAME_AS(__syncthreads_count(mix(t) % 3 == 0), SUM(100 * block, 100, mix(u) % 3 == 0));
    SAME_AS(__syncthreads_and(t != 150) != 0, block != 1);
    SAME_AS(__syncthreads_or(t == 299) != 0, block == 2);
}

template <int id, int threads> __device__ void wait_at()
{
    asm volatile("bar.sync %0, %1;" ::"n"(id), "n"(threads) : "memory");
}

template <int id, int threads> __device__ void arrive_at()
{
    asm volatile("bar.arrive %0, %1;" ::"n"(id), "n"(threads) : "memory");
}

// Warp 0 produces and warp 1 consumes. Warps 2 and 3 meanwhile swap values, a different number of times.
__global__ void specialised(u32 *out)
{
    enum {
        FULL = 1,
        EMPTY,
        SWAP
    };
    __shared__ u32 slots[128];
    u32 t = threadIdx.x, value = t;
    if (t < 32) {
        for (u32 round = 0; round < 10; round++) {
            wait_at<EMPTY, 64>();
            slots[t] = mix(round + t);
            arrive_at<FULL, 64>();
        }
    } else if (t < 64) {
        for (u32 round = 0; round < 10; round++) {
            arrive_at<EMPTY, 64>();
            wait_at<FULL, 64>();
            value += slots[63 - t];
        }
    } else {
        for (u32 round = 0; round < 3; round++) {
            slots[t] = value;
            wait_at<SWAP, 64>();
            value = slots[t ^ 32] + 1;
            wait_at<SWAP, 64>();
        }
    }
    out[t] = value;
}

int main()
{
    TWIN(reducing, 3, 100);
    Array<u32> out(128);
    specialised<<<1, 128>>>(out);
    EXPECT_EACH(out.read(), i < 32 ? i : i < 64 ? (u32)i + SUM(63 - i, 10, mix(u)) : (i ^ 32) + 3);
    return finish();
}
