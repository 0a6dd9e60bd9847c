// cp.async in groups, and mbarrier both alone and tracking copies.
#include "check.cuh"

#include <cuda/barrier>
#include <cuda_pipeline_primitives.h>

#pragma nv_diag_suppress static_var_with_dynamic_init

constexpr u32 THREADS = 96, TILES = 5;

// The last word of each 16 bytes is filled with zeros instead of being copied.
__global__ void double_buffered(const uint4 *in, u32 *out)
{
    __shared__ uint4 buffers[2][THREADS];
    u32 t = threadIdx.x, sum = 0;
    for (u32 tile = 0; tile <= TILES; tile++) {
        if (tile < TILES)
            __pipeline_memcpy_async(&buffers[tile % 2][t], &in[tile * THREADS + t], 16, 4);
        __pipeline_commit();
        __pipeline_wait_prior(1);
        __syncthreads();
        if (tile > 0) {
            uint4 v = buffers[(tile - 1) % 2][THREADS - 1 - t];
            sum += v.x + v.z + v.w;
        }
        __syncthreads();
    }
    out[t] = sum;
}

__global__ void with_mbarrier(const u32 *in, u32 *out)
{
    __shared__ u32 buffer[THREADS];
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    u32 t = threadIdx.x, sum = 0;
    if (t == 0)
        init(&barrier, THREADS);
    __syncthreads();
    for (u32 tile = 0; tile < TILES; tile++) {
        cuda::memcpy_async(&buffer[t], &in[tile * THREADS + t], cuda::aligned_size_t<4>(4), barrier);
        barrier.arrive_and_wait();
        u32 value = buffer[THREADS - 1 - t];
        auto token = barrier.arrive();
        sum += mix(value);
        barrier.wait(cuda::std::move(token));
    }
    out[t] = sum;
}

int main()
{
    Array<u32> in(tabulate(4 * TILES * THREADS, [](u32 i) { return mix(i); })), out(THREADS);
    auto source = [](u32 tile, u32 t) { return tile * THREADS + THREADS - 1 - t; };
    double_buffered<<<1, THREADS>>>((const uint4 *)in.data, out);
    EXPECT_EACH(out.read(), SUM(0, TILES, mix(4 * source(u, i)) + mix(4 * source(u, i) + 2)));
    with_mbarrier<<<1, THREADS>>>(in, out);
    EXPECT_EACH(out.read(), SUM(0, TILES, mix(mix(source(u, i)))));
    return finish();
}
