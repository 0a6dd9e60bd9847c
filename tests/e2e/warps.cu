// Shuffles and votes across 32 lanes, whatever the device's own subgroup size.
#include "twin.cuh"

__device__ u32 warp_sum(u32 value)
{
    for (int distance = 16; distance > 0; distance /= 2)
        value += __shfl_xor_sync(ALL_LANES, value, distance);
    return value;
}

HD u32 uneven_work(u32 t)
{
    u32 x = t;
    while (x % 5)
        x = mix(x + t);
    return x;
}

HD void whole_warps(Log &log, u32 t)
{
    u32 lane = t % 32, first = t - lane;
    SAME_AS(__shfl_sync(ALL_LANES, mix(t), 19), mix(first + 19));
    SAME_AS(__shfl_sync(ALL_LANES, t, mix(t) % 64), first + mix(t) % 32);
    SAME_AS(__shfl_sync(ALL_LANES, t, 3, 8), t / 8 * 8 + 3);
    SAME_AS(__shfl_up_sync(ALL_LANES, t, 9), lane >= 9 ? t - 9 : t);
    SAME_AS(__shfl_up_sync(ALL_LANES, t, 3, 16), t % 16 >= 3 ? t - 3 : t);
    SAME_AS(__shfl_down_sync(ALL_LANES, uniform(t), 11), uniform(lane < 21 ? t + 11 : t));
    SAME_AS(__shfl_down_sync(ALL_LANES, t, 1, 4), t % 4 < 3 ? t + 1 : t);
    SAME_AS(__shfl_xor_sync(ALL_LANES, mix64(t), 21), mix64(t ^ 21));
    SAME_AS(__ballot_sync(ALL_LANES, mix(t) % 3), LANES(mix(u) % 3));
    SAME_AS(__any_sync(ALL_LANES, t % 77 == 30), LANES(u % 77 == 30) != 0);
    SAME_AS(__all_sync(ALL_LANES, t % 77 != 30), LANES(u % 77 == 30) == 0);
    SAME_AS(__uni_sync(ALL_LANES, t < 80), first != 64);

    // The lanes must have rejoined after a loop of uneven length.
    SAME_AS(warp_sum(uneven_work(t)), SUM(first, 32, uneven_work(u)));

    // Warps of one block take different paths and leave at different times.
    for (u32 round = 0; round < t / 32 % 4; round++)
        SAME_AS(warp_sum(t + round), SUM(first, 32, u + round));
    if (t / 32 % 3 == 1)
        return;
    SAME_AS(__shfl_xor_sync(ALL_LANES, t, 31), t ^ 31);
}

// Warps are cut from the block with x running fastest. The last one here has 9 lanes.
__global__ void in_three_dimensions(u32 *out)
{
    u32 t = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x, lane;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    out[t] = 1000 * __shfl_sync(ALL_LANES, t, 8) + lane + (__popc(__ballot_sync(ALL_LANES, 1)) << 24);
}

int main()
{
    TWIN(whole_warps, 3, 128);
    Array<u32> out(105);
    in_three_dimensions<<<1, dim3(5, 7, 3)>>>(out);
    EXPECT_EACH(out.read(), 1000 * (i / 32 * 32 + 8) + i % 32 + ((i < 96 ? 32 : 9) << 24));
    return finish();
}
