// __syncthreads in loops, branches and called functions, and after some threads have exited.
#include "twin.cuh"

#include <algorithm>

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

// Each warp waits at the barriers of its own arm, and takes past them what it had before.
HD void side_by_side(Log &log, u32 t)
{
    u32 thread = t % THREADS, first = t - thread;
    for (u32 turn = 0; turn <= t / THREADS; turn++) {
        u32 own = mix(t + turn);
        if ((thread / 32 + turn) % 3 == 0)
            SAME_AS(exchange(t + turn, THREADS - 1 - thread) + own,
                    first + THREADS - 1 - thread + turn + own);
        else if (thread < 96)
            SAME_AS(exchange(t + turn, (thread + 32) % THREADS) ^ own, (t + 32 + turn) ^ own);
        else
            SAME_AS(exchange(t + turn, turn), first + 2 * turn);
    }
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

// Lacks a barrier at the end of each turn. On CUDA itself only timing makes such a program right.
__global__ void refill(const u32 *in, u32 *out, u32 turns)
{
    u32 sum = 0;
#pragma unroll 1
    for (u32 turn = 0; turn < turns; turn++) {
        if (threadIdx.x < 2)
            board[threadIdx.x] = in[turn * 64 + threadIdx.x];
        __syncthreads();
        sum += board[0] ^ board[1];
    }
    out[threadIdx.x] = sum;
}

static void check_refill()
{
    Array<u32> in(tabulate(5 * 64, [](u32 i) { return mix(i); })), out(THREADS);
    refill<<<1, THREADS>>>(in, out, 5);
    EXPECT_EACH(out.read(), SUM(0, 5, mix(u * 64) ^ mix(u * 64 + 1)));
}

// Threads past `count` return first, and so do whole blocks. They must then touch nothing, not even `turns`,
// which has a word only for each block with work, and must not go round the loop whose end they never loaded.
__global__ void past_the_end(const u32 *in, const u32 *turns, u32 *out, u32 *returned, u32 count)
{
    u32 t = blockIdx.x * THREADS + threadIdx.x, last = min(count - blockIdx.x * THREADS, THREADS) - 1;
    if (t >= count) {
        atomicAdd(returned, 1);
        return;
    }
    u32 value = in[t];
    if (value % 7 == 0 && threadIdx.x && threadIdx.x != last)
        return;
    for (u32 turn = turns[(size_t)blockIdx.x << (blockIdx.x * THREADS < count ? 0 : 40)]; turn; turn--) {
        for (u32 rest = in[t] % 4 + 1; rest != 1; rest--)
            value = mix(value);
        value += exchange(value, turn % 2 ? last : 0);
    }
    out[t] = value;
}

static void check_past_the_end()
{
    const u32 count = 2 * THREADS + 37, blocks = 5;
    std::vector<u32> expected = tabulate(blocks * THREADS, [&](u32 t) { return t < count ? mix(t) : 0; });
    Array<u32> in(expected), turns(std::vector<u32>{1, 2, 3}), out(blocks * THREADS), returned(1);
    past_the_end<<<blocks, THREADS>>>(in, turns, out, returned, count);
    for (u32 first = 0; first < count; first += THREADS) {
        u32 end = std::min(first + THREADS, count);
        for (u32 turn = first / THREADS + 1; turn; turn--) {
            for (u32 t = first; t < end; t++)
                for (u32 rest = mix(t) % 4; rest; rest--)
                    expected[t] = mix(expected[t]);
            u32 passed = expected[turn % 2 ? end - 1 : first];
            for (u32 t = first; t < end; t++)
                expected[t] += passed;
        }
        for (u32 t = first + 1; t < end - 1; t++)
            expected[t] = mix(t) % 7 ? expected[t] : 0;
    }
    EXPECT_EACH(out.read(), expected[i]);
    EXPECT(returned.read()[0] == blocks * THREADS - count);
}

int main()
{
    TWIN(all_present, 5, THREADS);
    TWIN(side_by_side, 4, THREADS);
    TWIN(after_exits, 3, THREADS);
    if (getenv("TELEWARP_SERVER"))
        check_refill();
    check_past_the_end();
    return finish();
}
