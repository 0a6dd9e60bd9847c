// Atomics under contention, in global and shared memory and through generic pointers.
#include "check.cuh"

constexpr u32 BLOCKS = 6, THREADS = 96;

struct Cells {
    u32 sum, all, any, parity, greatest, up, down, tickets, swapped, swapped_out, product;
    int least;
    u64 wide_sum, wide_greatest, wide_swapped, wide_swapped_out, wide_product;
    s64 wide_least;
    float float_sum;
    double double_sum;
    u32 ticket_holders[BLOCKS * THREADS];
};

template <class T> __device__ void multiply(T *cell, T factor)
{
    T seen = 0, assumed;
    do {
        assumed = seen;
        seen = atomicCAS(cell, assumed, (assumed + 1) * factor - 1);
    } while (seen != assumed);
}

__device__ __forceinline__ void contend(Cells *cells, u32 t)
{
    atomicAdd(&cells->sum, mix(t));
    atomicSub(&cells->sum, t);
    atomicOr(&cells->any, 1 << t % 29);
    atomicAnd(&cells->all, ~(1 << t % 29));
    atomicXor(&cells->parity, mix(t));
    atomicMax(&cells->greatest, mix(t));
    atomicMin(&cells->least, (int)mix(t));
    atomicInc(&cells->up, 40);
    atomicDec(&cells->down, 40);
    atomicAdd(&cells->ticket_holders[atomicAdd(&cells->tickets, 1)], 1);
    atomicAdd(&cells->swapped_out, atomicExch(&cells->swapped, t));
    multiply(&cells->product, 2 * t + 1);
    atomicAdd(&cells->wide_sum, mix64(t));
    atomicMax(&cells->wide_greatest, mix64(t));
    atomicMin(&cells->wide_least, (s64)mix64(t));
    atomicAdd(&cells->wide_swapped_out, atomicExch(&cells->wide_swapped, mix64(t)));
    multiply(&cells->wide_product, 2ULL * t + 1);
    atomicAdd(&cells->float_sum, 0.25f * t);
    atomicAdd(&cells->double_sum, 0x1p30 + t);
}

__global__ void in_global(Cells *cells)
{
    contend(cells, blockIdx.x * THREADS + threadIdx.x);
}

template <bool generic> __global__ void in_shared(Cells *cells)
{
    __shared__ Cells shared;
    Cells *volatile hidden = &shared;
    if (threadIdx.x == 0)
        shared = *cells;
    __syncthreads();
    contend(generic ? hidden : &shared, threadIdx.x);
    __syncthreads();
    if (threadIdx.x == 0)
        *cells = shared;
}

static void check(void (*kernel)(Cells *), u32 blocks)
{
    Cells want = {};
    want.all = ~0U;
    Array<Cells> cells(std::vector<Cells>{want});
    kernel<<<blocks, THREADS>>>(cells);
    Cells got = cells.read()[0];
    u32 count = blocks * THREADS;
    for (u32 t = 0; t < count; t++) {
        want.sum += mix(t) - t;
        want.parity ^= mix(t);
        want.greatest = max(want.greatest, mix(t));
        want.least = min(want.least, (int)mix(t));
        want.wide_product = (want.wide_product + 1) * (2 * t + 1) - 1;
        want.wide_sum += mix64(t);
        want.wide_greatest = max(want.wide_greatest, mix64(t));
        want.wide_least = min(want.wide_least, (s64)mix64(t));
        EXPECT(got.ticket_holders[t] == 1);
    }
    u32 triangle = count * (count - 1) / 2;
    EXPECT(got.sum == want.sum);
    EXPECT(got.any == 0x1fffffff && got.all == 0xe0000000 && got.parity == want.parity);
    EXPECT(got.greatest == want.greatest && got.least == want.least);
    EXPECT(got.up == count % 41 && got.down == 41 - count % 41);
    EXPECT(got.swapped + got.swapped_out == triangle);
    EXPECT(got.product == (u32)want.wide_product && got.wide_product == want.wide_product);
    EXPECT(got.wide_sum == want.wide_sum && got.wide_swapped + got.wide_swapped_out == want.wide_sum);
    EXPECT(got.wide_greatest == want.wide_greatest && got.wide_least == want.wide_least);
    EXPECT(got.float_sum == 0.25f * triangle);
    EXPECT(got.double_sum == 0x1p30 * count + triangle);
}

int main()
{
    check(in_global, BLOCKS);
    check(in_shared<false>, 1);
    check(in_shared<true>, 1);
    return finish();
}
