// Warp operations among some of the lanes, and match and redux.
#include "twin.cuh"

HD u32 team(u32 t)
{
    return mix(t) % 3;
}

__device__ u32 teammates()
{
    return __match_any_sync(ALL_LANES, team(blockIdx.x * blockDim.x + threadIdx.x));
}

// The two halves meet at different instructions.
__device__ u32 across_branches(u32 t)
{
    if (t % 32 < 16)
        return __shfl_xor_sync(ALL_LANES, t, 16);
    return mix(__shfl_xor_sync(ALL_LANES, 5 * t, 16));
}

__device__ u32 all_alike(u32 value)
{
    int alike;
    return __match_all_sync(ALL_LANES, value, &alike) - alike;
}

__device__ u32 through_shared(u32 mask, u32 value)
{
    __shared__ u32 board[96];
    board[threadIdx.x] = value;
    __syncwarp(mask);
    return board[threadIdx.x / 32 * 32 + 31 - __clz(mask)];
}

HD void masks(Log &log, u32 t)
{
    u32 first = t / 32 * 32;
#ifdef __CUDA_ARCH__
    u32 mask = teammates();
#else
    u32 mask = LANES(team(u) == team(t));
#endif
    SAME(mask);
    SAME_AS(__match_any_sync(ALL_LANES, (u64)(t % 5) << 40), LANES(u % 5 == t % 5));
    SAME_AS(all_alike(t / 48), first / 48 == (first + 31) / 48 ? ALL_LANES - 1 : 0);
    SAME_AS(__reduce_add_sync(ALL_LANES, mix(t)), SUM(first, 32, mix(u)));
    SAME_AS(__reduce_min_sync(ALL_LANES, 40 - (int)t), 9 - (int)first);

    // Every team at once, at one instruction, and then each in a branch of its own.
    SAME_AS(__reduce_add_sync(mask, t), SUM(first, 32, team(u) == team(t) ? u : 0));
    SAME_AS(__ballot_sync(mask, t % 2), mask & 0xaaaaaaaa);
    SAME_AS(through_shared(mask, t), first + 31 - __builtin_clz(mask));
    if (team(t) == 0)
        SAME_AS(__shfl_sync(mask, t, __ffs(mask) - 1), first + __builtin_ctz(mask));
    else if (team(t) == 1)
        SAME_AS(__reduce_or_sync(mask, 1U << t % 32), mask);
    else
        SAME_AS(__all_sync(mask, team(t) == 2), 1);
    if (t % 32 < 8)
        SAME_AS(__shfl_down_sync(0xff, t, 2, 8), t % 8 < 6 ? t + 2 : t);
}

// __activemask promises little: that it names this lane and none that is elsewhere, and can be used as a
// mask.
__global__ void aggregate(u32 *counter, u32 *holders)
{
    u32 lane = threadIdx.x % 32, base = 0;
    if (team(threadIdx.x) == 0)
        return;
    u32 active = __activemask(), leader = __ffs(active) - 1;
    if (lane == leader)
        base = atomicAdd(counter, __popc(active));
    atomicAdd(&holders[__shfl_sync(active, base, leader) + __popc(active & ((1U << lane) - 1))], 1);
}

HD void meeting(Log &log, u32 t)
{
    SAME_AS(across_branches(t), t % 32 < 16 ? 5 * (t ^ 16) : mix(t ^ 16));
}

int main()
{
    TWIN(masks, 2, 96);
    TWIN(meeting, 1, 64);
    Array<u32> counter(1), holders(200);
    aggregate<<<1, 200>>>(counter, holders);
    EXPECT_EACH(holders.read(), i < SUM(0, 200, team(u) ? 1U : 0));
    return finish();
}
