// What libraries use from capability 9.0 in blocks that stand alone: bulk copies, mbarriers that count bytes,
// the election of a lane, the cluster's registers and barrier, and atomics on vectors.
#include "check.cuh"

#include <cooperative_groups.h>
#include <cuda/ptx>

namespace cg = cooperative_groups;
namespace ptx = cuda::ptx;

// A tile is no whole number of the pieces that Telewarp copies at once.
constexpr u32 THREADS = 96, BLOCKS = 3, TILES = 4, WORDS = 100, BYTES = WORDS * 4;

__device__ bool is_elected(u32 mask, u32 &leader)
{
    u32 elected;
    asm volatile("{ .reg .pred p; elect.sync %0|p, %2; selp.b32 %1, 1, 0, p; }"
                 : "=r"(leader), "=r"(elected)
                 : "r"(mask));
    return elected;
}

// Even tiles are expected before they are copied, and odd ones after.
__global__ void reverse_tiles(const u32 *in, u32 *out)
{
    __shared__ alignas(16) u32 tile[WORDS], reversed[WORDS];
    __shared__ uint64_t full;
    u32 t = threadIdx.x, lane;
    bool leads = t < 32 && is_elected(ALL_LANES, lane);
    if (leads)
        ptx::mbarrier_init(&full, 1);
    ptx::fence_mbarrier_init(ptx::sem_release, ptx::scope_cluster);
    cg::this_cluster().sync();
    for (u32 turn = 0; turn < TILES; turn++) {
        u32 start = (blockIdx.x * TILES + turn) * WORDS;
        auto expect = [&] {
            ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &full,
                                           +BYTES);
        };
        if (leads) {
            if (turn % 2 == 0)
                expect();
            ptx::cp_async_bulk(ptx::space_cluster, ptx::space_global, tile, in + start, +BYTES, &full);
            if (turn % 2 == 1)
                expect();
        }
        while (!ptx::mbarrier_try_wait_parity(&full, turn % 2))
            ;
        for (u32 i = t; i < WORDS; i += THREADS)
            reversed[i] = tile[WORDS - 1 - i];
        ptx::fence_proxy_async(ptx::space_shared);
        __syncthreads();
        if (leads) {
            ptx::cp_async_bulk(ptx::space_global, ptx::space_shared, out + start, reversed, +BYTES);
            ptx::cp_async_bulk_commit_group();
            ptx::cp_async_bulk_wait_group_read(ptx::n32_t<0>());
        }
    }
}

#define ON_BARRIER(text, count) asm volatile(text ::"r"(at), "r"(count) : "memory")

// Notes the phase after each step, with counts that need all of their 20 bits.
__global__ void count_phases(u32 *phases)
{
    __shared__ uint64_t barrier;
    u32 at = __cvta_generic_to_shared(&barrier), most = (1 << 20) - 1;
    auto note = [&] { *phases++ = ptx::mbarrier_test_wait_parity(&barrier, 0); };
    ptx::mbarrier_init(&barrier, 0x81001U);
    ON_BARRIER("mbarrier.expect_tx.shared.b64 [%0], %1;", most);
    ON_BARRIER("mbarrier.arrive_drop.shared.b64 _, [%0], %1;", 0x1002);
    ON_BARRIER("mbarrier.arrive.shared.b64 _, [%0], %1;", 0x7FFFF);
    note();
    ON_BARRIER("mbarrier.complete_tx.shared.b64 [%0], %1;", most - 1);
    note();
    ON_BARRIER("mbarrier.complete_tx.shared.b64 [%0], %1;", 1);
    note();
    ON_BARRIER("mbarrier.arrive.shared.b64 _, [%0], %1;", 0x7FFFE);
    note();
    ON_BARRIER("mbarrier.arrive.shared.b64 _, [%0], %1;", 1);
    note();
}

__global__ void look_around(u32 *out)
{
    __shared__ u32 mine;
    cg::cluster_group cluster = cg::this_cluster();
    u32 leader = 0;
    if (threadIdx.x >= 5)
        is_elected(ALL_LANES << 5, leader);
    if (threadIdx.x != 9)
        return;
    *cluster.map_shared_rank(&mine, 0) = 7;
    u32 seen[] = {leader,
                  mine,
                  cluster.num_blocks(),
                  cluster.block_rank(),
                  cluster.dim_blocks().y,
                  cg::this_grid().cluster_index().x,
                  cg::this_grid().dim_clusters().x};
    memcpy(out + blockIdx.x * 7, seen, sizeof seen);
}

__global__ void add_vectors(float4 *sums)
{
    sums[1] = atomicAdd(sums, make_float4(10, 20, 30, 40));
}

__global__ void __cluster_dims__(2) in_pairs(u32 *out)
{
    *out = cg::this_cluster().num_blocks();
}

int main()
{
    Array<u32> in(tabulate(BLOCKS * TILES * WORDS, mix)), out(in.count), phases(5), seen(14), size(1);
    reverse_tiles<<<BLOCKS, THREADS>>>(in, out);
    EXPECT_EACH(out.read(), mix(i - i % WORDS + WORDS - 1 - i % WORDS));
    count_phases<<<1, 1>>>(phases);
    EXPECT_EACH(phases.read(), i == 2 || i == 3);
    look_around<<<2, 32>>>(seen);
    const u32 expected[] = {5, 7, 1, 0, 1, 0, 2, 5, 7, 1, 0, 1, 1, 2};
    EXPECT_EACH(seen.read(), expected[i]);
    Array<float> sums(tabulate(8, [](u32 i) { return i + 1.0F; }));
    add_vectors<<<1, 1>>>((float4 *)sums.data);
    EXPECT_EACH(sums.read(), (i % 4 + 1) * (i < 4 ? 11 : 1));

    // Larger clusters run right or not at all.
    in_pairs<<<2, 1>>>(size);
    cudaError_t status = cudaGetLastError();
    EXPECT(status == cudaErrorNotSupported || (status == cudaSuccess && size.read()[0] == 2));
    return finish();
}
