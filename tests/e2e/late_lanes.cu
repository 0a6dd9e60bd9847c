// Lanes of one mask that come to a shuffle at different times. PTX says that the early ones wait.
// Also lanes that wait for each other by polling.
#include "twin.cuh"

// Each lane shuffles once, in a turn of its own. Unrolled, the turns are different instructions.
template <int unrolling> __device__ u32 in_turns(u32 t)
{
    u32 got = 0;
#pragma unroll unrolling
    for (u32 turn = 0; turn < 4; turn++)
        if (turn == mix(t) % 4)
            got = __shfl_xor_sync(ALL_LANES, 7 * t + turn, 1);
    return got;
}

HD void looping(Log &log, u32 t)
{
    SAME_AS(in_turns<1>(t), 7 * (t ^ 1) + mix(t ^ 1) % 4);
}

HD void unrolled(Log &log, u32 t)
{
    SAME_AS(in_turns<4>(t), 7 * (t ^ 1) + mix(t ^ 1) % 4);
}

// The two arms get their masks in different ways, and a shuffle with another mask stands between them.
__global__ void in_arms(u32 *out, u32 all_lanes)
{
    u32 t = threadIdx.x, got = 0;
    if (t % 2) {
        got = __shfl_xor_sync(ALL_LANES, 3 * t, 1);
        got = __shfl_xor_sync(0xAAAAAAAA, got, 2);
    } else {
        got = __shfl_xor_sync(all_lanes, 5 * t, 1);
        got = __shfl_xor_sync(0x55555555, got + 1, 4);
    }
    out[t] = got;
}

// The odd lanes' first shuffle meets the only one of the even lanes.
__global__ void one_ahead(u32 *out)
{
    u32 t = threadIdx.x, got = t;
    if (t % 2)
        got = __shfl_sync(ALL_LANES, 3 * t, t ^ 1);
    out[t] = __shfl_sync(ALL_LANES, got, t | 1);
}

// Each thread waits for the next, with a plain load that only the fence keeps in the loop.
__global__ void in_reverse(u32 *counts)
{
    u32 t = threadIdx.x, count;
    do {
        __threadfence_block();
        count = counts[t + 1];
        if (count)
            counts[t] = count + 1;
    } while (!count);
}

int main()
{
    TWIN(looping, 1, 64);
    TWIN(unrolled, 1, 64);
    Array<u32> out(64), counts(tabulate(65, [](u32 i) { return u32(i == 64); }));
    in_arms<<<1, 64>>>(out, ALL_LANES);
    EXPECT_EACH(out.read(), i % 2 ? 5 * (i ^ 3) : 3 * (i ^ 5) + 1);
    one_ahead<<<1, 64>>>(out);
    EXPECT_EACH(out.read(), i % 2 ? i ^ 1 : 3 * (i | 1));
    in_reverse<<<1, 64>>>(counts);
    EXPECT_EACH(counts.read(), 65 - i);
    return finish();
}
