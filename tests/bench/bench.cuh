// What the benchmark's rows share. A row prepares its data, times its work, checks the result and returns its
// figure. Results are checked after the timed runs, so what was timed is what was checked.
#pragma once

#include "check.cuh"

#include <functional>

struct Row {
    const char *kind, *name, *unit;
    double (*run)();
    bool is_large; // CPU devices take long to compile it, so --quick runs it only by name
};

int add_row(Row row);

#define ANY_ROW(kind, name, unit, is_large)                              \
    static double run_##name();                                          \
    int row_##name = add_row({kind, #name, unit, run_##name, is_large}); \
    static double run_##name()
#define ROW(kind, name, unit) ANY_ROW(kind, name, unit, false)
#define KERNEL_ROW(name) ROW("kernel", name, "ms")
#define LARGE_ROW(name) ANY_ROW("kernel", name, "ms", true)

// The size to use: `quick` suits CPU devices.
u32 sized(u32 full, u32 quick);

// Seconds on a steady clock.
double now();

// The wall time of one call of `work`, device work included: the median of several batches after a warm-up.
double milliseconds(const std::function<void()> &work);

// Element i is uniform(seed + i), or mix(seed + i) & mask.
void fill(const Array<float> &values, u32 seed);
void fill(const Array<u32> &values, u32 seed, u32 mask = ~0U);

inline u32 blocks_for(u32 count, u32 per_block)
{
    return (count + per_block - 1) / per_block;
}

// Holds about `samples` elements, spread over the array up to its last, within `tolerance` of `expected(i)`.
template <class T, class F> void check(const Array<T> &array, u32 samples, double tolerance, F expected)
{
    std::vector<T> got = array.read();
    s64 stride = got.size() / samples | 1;
    for (s64 i = got.size() - 1; i >= 0; i -= stride) {
        double want = expected(i);
        if (!(fabs(got[i] - want) <= tolerance)) {
            FAIL("element %lld is %.17g, not %.17g", i, (double)got[i], want);
            return;
        }
    }
}

__device__ inline float warp_sum(float value)
{
    for (int distance = 16; distance > 0; distance /= 2)
        value += __shfl_xor_sync(ALL_LANES, value, distance);
    return value;
}
