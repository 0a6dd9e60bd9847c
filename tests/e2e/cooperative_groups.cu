// Cooperative groups within a block: tiles narrower and wider than a warp, and partitions by label.
#include "twin.cuh"

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

namespace cg = cooperative_groups;

template <u32 size> __device__ auto tile()
{
    return cg::tiled_partition<size>(cg::this_thread_block());
}

HD void groups(Log &log, u32 t)
{
    SAME_AS(tile<8>().shfl(t, 5), t / 8 * 8 + 5);
    SAME_AS(tile<4>().ballot(mix(t) % 2), LANES(mix(u) % 2) >> t % 32 / 4 * 4 & 15);
    SAME_AS(tile<16>().meta_group_rank(), t % 128 / 16);
    SAME_AS(cg::reduce(tile<32>(), mix(t), cg::plus<u32>()), SUM(t / 32 * 32, 32, mix(u)));
    SAME_AS(cg::reduce(tile<16>(), (float)t, cg::greater<float>()), (float)(t | 15));
    SAME_AS(cg::inclusive_scan(tile<8>(), t), SUM(t / 8 * 8, t % 8 + 1, u));
    SAME_AS(cg::reduce(tile<64>(), t, cg::plus<u32>()), SUM(t / 64 * 64, 64, u));
    SAME_AS(cg::labeled_partition(tile<32>(), mix(t) % 3).size(),
            SUM(t / 32 * 32, 32, mix(u) % 3 == mix(t) % 3));
    SAME_AS(cg::exclusive_scan(cg::binary_partition(tile<32>(), t % 3 == 0), t),
            SUM(t / 32 * 32, t % 32, (u % 3 == 0) == (t % 3 == 0) ? u : 0));
}

int main()
{
    TWIN(groups, 2, 128);
    return finish();
}
