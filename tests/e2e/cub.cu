// CUB's device-wide sort, scan, reduction and selection, and its block-wide sort and scan.
#include "check.cuh"

#include <algorithm>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>

constexpr int COUNT = 30011;

// A first call gives the size of the scratch space.
#define WITH_SCRATCH(algorithm, ...)                       \
    do {                                                   \
        size_t bytes = 0;                                  \
        CUDA(algorithm(nullptr, bytes, __VA_ARGS__));      \
        Array<char> scratch(bytes);                        \
        CUDA(algorithm(scratch.data, bytes, __VA_ARGS__)); \
    } while (0)

__global__ void sort_then_sum(u32 *out)
{
    u32 keys[4];
    for (u32 i = 0; i < 4; i++)
        keys[i] = mix(4 * threadIdx.x + i);
    cub::BlockRadixSort<u32, 128, 4>().Sort(keys);
    cub::BlockScan<u32, 128>().InclusiveSum(keys, keys);
    for (u32 i = 0; i < 4; i++)
        out[4 * threadIdx.x + i] = keys[i];
}

static void check_block()
{
    std::vector<u32> keys = tabulate(512, mix);
    std::sort(keys.begin(), keys.end());
    Array<u32> out(512);
    u32 sum = 0;
    sort_then_sum<<<1, 128>>>(out);
    EXPECT_EACH(out.read(), sum += keys[i]);
}

int main()
{
    auto key = [](u32 i) { return (float)(mix(i) % 9000) - 4000.5f; };
    std::vector<u32> order = tabulate(COUNT, [](u32 i) { return i; });
    Array<float> keys(tabulate(COUNT, key)), sorted(COUNT), greatest(1);
    Array<u32> indices(order), out(COUNT), selected(1);
    Array<u64> wide(tabulate(COUNT, mix64)), sums(COUNT);
    Array<char> flags(tabulate(COUNT, [](u32 i) { return (char)(i % 3 == 1); }));

    WITH_SCRATCH(cub::DeviceRadixSort::SortPairs, keys.data, sorted.data, indices.data, out.data, COUNT);
    std::stable_sort(order.begin(), order.end(), [&](u32 a, u32 b) { return key(a) < key(b); });
    EXPECT_EACH(out.read(), order[i]);
    EXPECT_EACH(sorted.read(), key(order[i]));

    WITH_SCRATCH(cub::DeviceReduce::Max, keys.data, greatest.data, COUNT);
    EXPECT_EACH(greatest.read(), key(order.back()));

    u64 sum = 0;
    WITH_SCRATCH(cub::DeviceScan::ExclusiveSum, wide.data, sums.data, COUNT);
    EXPECT_EACH(sums.read(), i ? sum += mix64(i - 1) : 0);

    WITH_SCRATCH(cub::DeviceSelect::Flagged, indices.data, flags.data, out.data, selected.data, COUNT);
    EXPECT_EACH(selected.read(), (COUNT + 1) / 3);
    EXPECT_EACH(out.read(), i < (COUNT + 1) / 3 ? 3 * i + 1 : order[i]);

    check_block();
    return finish();
}
