// Recursion that takes a few hundred bytes of stack for each level.
#pragma once

#include "check.cuh"

HD __noinline__ inline u32 descend(u32 depth, const u32 *above)
{
    u32 words[48];
    for (u32 i = 0; i < 48; i++)
        words[i] = mix(above[(i + depth) % 48] + i);
    return (depth ? descend(depth - 1, words) : 0) + words[above[0] % 48];
}

HD inline u32 descend_from(u32 depth, u32 seed)
{
    const u32 words[48] = {seed};
    return descend(depth, words);
}

__global__ void run_descent(u32 depth, u32 *out)
{
    out[threadIdx.x] = descend_from(depth, threadIdx.x);
}
