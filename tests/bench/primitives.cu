// CUB's and Thrust's algorithms, as their users call them.
#include "bench.cuh"

#include <algorithm>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#include <thrust/execution_policy.h>
#include <thrust/inner_product.h>

// `algorithm` is called first to learn the size of its workspace.
template <class F> static double time_with_workspace(F algorithm)
{
    size_t bytes = 0;
    CUDA(algorithm(nullptr, bytes));
    Array<char> workspace(bytes);
    return milliseconds([&] { CUDA(algorithm(workspace, bytes)); });
}

LARGE_ROW(cub_radix_sort)
{
    Array<u32> keys(sized(1 << 24, 1 << 12)), sorted(keys.count);
    fill(keys, 0);
    double time = time_with_workspace([&](void *workspace, size_t &bytes) {
        return cub::DeviceRadixSort::SortKeys(workspace, bytes, keys.data, sorted.data, (int)keys.count);
    });
    std::vector<u32> words = sorted.read();
    EXPECT(std::is_sorted(words.begin(), words.end()));
    EXPECT(SUM(0, words.size(), mix(words[u])) == SUM(0, words.size(), mix(mix(u))));
    return time;
}

LARGE_ROW(cub_scan)
{
    Array<u32> values(sized(1 << 26, 1 << 12)), sums(values.count);
    fill(values, 0);
    double time = time_with_workspace([&](void *workspace, size_t &bytes) {
        return cub::DeviceScan::InclusiveSum(workspace, bytes, values.data, sums.data, (int)values.count);
    });
    u32 sum = 0;
    EXPECT_EACH(sums.read(), sum += mix(i));
    return time;
}

LARGE_ROW(thrust_inner_product)
{
    Array<u32> a(sized(1 << 26, 1 << 12)), b(a.count);
    fill(a, 0);
    fill(b, 1);
    u32 product = 0;
    double time = milliseconds(
        [&] { product = thrust::inner_product(thrust::device, a.data, a.data + a.count, b.data, 0U); });
    EXPECT(product == SUM(0, a.count, mix(u) * mix(u + 1)));
    return time;
}
