// Thrust's sorts, scans, reductions and selections, against the standard library's.
#include "check.cuh"

#include <algorithm>
#include <functional>
#include <thrust/copy.h>
#include <thrust/execution_policy.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>
#include <thrust/unique.h>

constexpr u32 COUNT = 30011;

struct ByLowByte {
    HD bool operator()(u32 a, u32 b) const
    {
        return a % 256 < b % 256;
    }
};

struct IsOdd {
    HD bool operator()(u32 x) const
    {
        return x % 2;
    }
};

int main()
{
    std::vector<u32> want = tabulate(COUNT, [](u32 i) { return mix(i) % 50000; });
    Array<u32> keys(want), out(COUNT);
    u32 *first = keys, *last = first + COUNT, sum = 0;

    thrust::inclusive_scan(thrust::device, first, last, out.data);
    EXPECT_EACH(out.read(), sum += want[i]);
    EXPECT(thrust::reduce(thrust::device, first, last) == sum);

    // With a comparison of its own Thrust merges; without, it sorts by radix.
    thrust::stable_sort(thrust::device, first, last, ByLowByte());
    std::stable_sort(want.begin(), want.end(), ByLowByte());
    EXPECT_EACH(keys.read(), want[i]);
    thrust::sort(thrust::device, first, last);
    std::sort(want.begin(), want.end());
    EXPECT_EACH(keys.read(), want[i]);

    last = thrust::unique(thrust::device, first, last);
    size_t selected = thrust::copy_if(thrust::device, first, last, out.data, IsOdd()) - out.data;
    want.erase(std::unique(want.begin(), want.end()), want.end());
    want.erase(std::remove_if(want.begin(), want.end(), std::not_fn(IsOdd())), want.end());
    std::vector<u32> got = out.read();
    got.resize(selected);
    EXPECT(got == want);
    return finish();
}
