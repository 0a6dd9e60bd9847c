// What every test program uses. A wrong value is reported and counted, so that one run shows every fault;
// an unexpected CUDA status ends the program.
#pragma once

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vector>

#define HD __host__ __device__
typedef unsigned u32;
typedef long long s64;
typedef unsigned long long u64;
constexpr u32 ALL_LANES = 0xffffffff;

inline int failures;

#define FAIL(format, ...) \
    (failures++ < 40 ? fprintf(stderr, "%s:%d: " format "\n", __FILE__, __LINE__, ##__VA_ARGS__) : 0)
#define EXPECT(condition) (void)((condition) || FAIL("%s is false", #condition))

#define CUDA_GIVES(call, expected) expect_status((call), (expected), #call, __FILE__, __LINE__)
#define CUDA(call) CUDA_GIVES(call, cudaSuccess)

inline void expect_status(cudaError_t got, cudaError_t expected, const char *call, const char *file, int line)
{
    if (got != expected) {
        fprintf(stderr, "%s:%d: %s gave %s, not %s\n", file, line, call, cudaGetErrorName(got),
                cudaGetErrorName(expected));
        exit(1);
    }
    if (got != cudaSuccess)
        cudaGetLastError();
}

// Holds each element of `values` within `tolerance` of `expected`. Both may use the index `i`.
#define EXPECT_EACH_NEAR(values, expected, tolerance)                          \
    do {                                                                       \
        const auto &got_ = (values);                                           \
        for (size_t i = 0; i < got_.size(); i++) {                             \
            long double is_ = got_[i], want_ = (expected);                     \
            if (!(fabsl(is_ - want_) <= (tolerance))) {                        \
                FAIL("%s[%zu] is %.20Lg, not %.20Lg", #values, i, is_, want_); \
                break;                                                         \
            }                                                                  \
        }                                                                      \
    } while (0)
#define EXPECT_EACH(values, expected) EXPECT_EACH_NEAR(values, expected, 0)

inline void wait_for_device()
{
    CUDA(cudaGetLastError());
    CUDA(cudaDeviceSynchronize());
}

inline int finish()
{
    if (failures)
        fprintf(stderr, "%d checks failed\n", failures);
    return failures != 0;
}

// Scrambles a number: the tests' source of seeded data, on host and device alike.
HD inline u32 mix(u32 x)
{
    x = (x ^ x >> 16) * 0x7feb352d + 1;
    x = (x ^ x >> 15) * 0x846ca68b;
    return x ^ x >> 16;
}

HD inline u64 mix64(u32 x)
{
    return (u64)mix(x) << 32 | mix(~x);
}

// In [0, 1).
HD inline float uniform(u32 x)
{
    return (mix(x) >> 8) * 0x1p-24f;
}

template <class To, class From> HD To bit_cast(From from)
{
    To to;
    static_assert(sizeof to == sizeof from);
    memcpy(&to, &from, sizeof to);
    return to;
}

// On the host: the sum of `term` over a range of `u`.
#define SUM(first, count, term)                    \
    [&] {                                          \
        auto of = [&](u32 u) { return (term); };   \
        decltype(of(0) + 0) sum = 0;               \
        for (u32 step = 0; step < (count); step++) \
            sum += of((first) + step);             \
        return sum;                                \
    }()

template <class F> auto tabulate(size_t count, F element)
{
    std::vector<decltype(element(0))> values(count);
    for (size_t i = 0; i < count; i++)
        values[i] = element(i);
    return values;
}

// An array in device memory, zeroed unless it is given values.
template <class T> struct Array {
    T *data;
    size_t count;

    explicit Array(size_t size) : count(size)
    {
        CUDA(cudaMalloc(&data, count * sizeof(T)));
        CUDA(cudaMemset(data, 0, count * sizeof(T)));
    }
    explicit Array(const std::vector<T> &values) : count(values.size())
    {
        CUDA(cudaMalloc(&data, count * sizeof(T)));
        CUDA(cudaMemcpy(data, values.data(), count * sizeof(T), cudaMemcpyHostToDevice));
    }
    Array(const Array &) = delete;
    ~Array()
    {
        CUDA(cudaFree(data));
    }
    operator T *() const
    {
        return data;
    }
    std::vector<T> read() const
    {
        std::vector<T> values(count);
        CUDA(cudaGetLastError());
        CUDA(cudaMemcpy(values.data(), data, count * sizeof(T), cudaMemcpyDeviceToHost));
        return values;
    }
};
