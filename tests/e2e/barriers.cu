// __syncthreads in loops, branches and called functions, and after some threads have exited.
#include "twin.cuh"

constexpr u32 THREADS = 160;

__shared__ u32 board[THREADS];

// Gives the value of thread `from` of this block.
__device__ __noinline__ u32 exchange(u32 value, u32 from)
{
    board[threadIdx.x] = value;
    __syncthreads();
    value = board[from];
    __syncthreads();
    return value;
}

__device__ u32 prefix_sum(u32 value)
{
    for (u32 distance = 1; distance < blockDim.x; distance *= 2) {
        u32 before = exchange(value, threadIdx.x >= distance ? threadIdx.x - distance : 0);
        if (threadIdx.x >= distance)
            value += before;
    }
    return value;
}

// The number of rounds depends on the block, and the inner loop's on the thread.
__device__ u32 pass_round(u32 value)
{
    for (u32 round = 0; round < blockIdx.x; round++) {
        for (u32 i = 0; i < threadIdx.x % 4; i++)
            value = mix(value);
        value = exchange(value, (threadIdx.x + 1) % THREADS);
    }
    return value;
}

u32 passed_round(u32 block, u32 thread, u32 rounds)
{
    if (rounds == 0)
        return block * THREADS + thread;
    u32 from = (thread + 1) % THREADS, value = passed_round(block, from, rounds - 1);
    for (u32 i = 0; i < from % 4; i++)
        value = mix(value);
    return value;
}

HD void all_present(Log &log, u32 t)
{
    u32 block = t / THREADS, thread = t % THREADS, first = t - thread;
    SAME_AS(prefix_sum(mix(t)), SUM(first, thread + 1, mix(u)));
    SAME_AS(pass_round(t), passed_round(block, thread, block));
    if (block % 2)
        SAME_AS(exchange(t, THREADS - 1 - thread), first + THREADS - 1 - thread);
    else
        SAME_AS(exchange(3 * t, thread ^ 1), 3 * (t ^ 1));
}

// Whole warps and parts of warps leave, before the loop and in it.
HD void after_exits(Log &log, u32 t)
{
    u32 thread = t % THREADS;
    for (u32 alive = 100; alive > 0; alive /= 3) {
        if (thread >= alive)
            return;
        SAME_AS(exchange(t + alive, alive - 1 - thread), t - thread + 2 * alive - 1 - thread);
    }
}

int main()
{
    TWIN(all_present, 5, THREADS);
    TWIN(after_exits, 3, THREADS);
    return finish();
}
