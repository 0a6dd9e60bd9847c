// Lanes of one mask that come to a shuffle at different times. PTX says that the early ones wait.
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

int main()
{
    TWIN(looping, 1, 64);
    TWIN(unrolled, 1, 64);
    return finish();
}
