// A kernel whose result shows the order in which its launches ran.
#pragma once

#include "check.cuh"

__global__ void chain(u32 *values, u32 link, u32 rounds)
{
    u32 i = blockIdx.x * blockDim.x + threadIdx.x, value = values[i];
    for (u32 round = 0; round < rounds; round++)
        value = mix(value + link);
    values[i] = value;
}

// What links first to last, of `rounds` each, make of `value`.
inline u32 chained(u32 value, u32 first, u32 last, u32 rounds)
{
    for (u32 link = first; link <= last; link++)
        for (u32 round = 0; round < rounds; round++)
            value = mix(value + link);
    return value;
}
