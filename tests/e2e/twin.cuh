// Twin tests. A body `HD void body(Log &log, u32 t)` runs once for each thread number t, on the host and on
// the device, and the values that the two runs log must agree:
//     SAME(expression)                 the same expression on both
//     SAME_AS(on_device, on_host)      bit for bit, except that any NaN equals any other
//     NEAR(on_device, on_host, error)  floats of the same type, within error * max(1, |on_host|)
// Many checks share one kernel because CPU devices are slow to compile.
#pragma once

#include "check.cuh"

template <class T> HD u64 bits(T value)
{
    return (u64)value;
}

HD inline u64 bits(float value)
{
    return value != value ? 0x7fffffff : bit_cast<u32>(value);
}

HD inline u64 bits(double value)
{
    return value != value ? ~0ULL : bit_cast<u64>(value);
}

struct Expected {
    u64 bits;
    const char *text;
    int line;
    size_t size;
    double error;

    double as_float(u64 word) const
    {
        return size == 4 ? bit_cast<float>((u32)word) : bit_cast<double>(word);
    }
    bool accepts(u64 got) const
    {
        double want = as_float(bits);
        return got == bits || (error > 0 && fabs(as_float(got) - want) <= error * fmax(1, fabs(want)));
    }
};

struct Log {
    u64 *next;
    std::vector<Expected> *expected;

    template <class T> void expect(T value, const char *text, int line, double error)
    {
        expected->push_back({bits(value), text, line, sizeof value, error});
    }
};

#ifdef __CUDA_ARCH__
#define NEAR(on_device, on_host, error) (*log.next++ = bits(on_device))
#else
#define NEAR(on_device, on_host, error) log.expect(on_host, #on_device, __LINE__, error)
#endif
#define SAME_AS(on_device, on_host) NEAR(on_device, on_host, 0)
#define SAME(expression) SAME_AS(expression, expression)

// A variable may be used by only one of the twins.
#pragma nv_diag_suppress 177, 550

template <void Body(Log &, u32)> __global__ void twin(u64 *logs, u32 stride)
{
    u32 t = blockIdx.x * blockDim.x + threadIdx.x;
    Log log = {logs + t * stride};
    Body(log, t);
}

#define TWIN(body, blocks, threads) run_twins<body>(#body, blocks, threads)

template <void Body(Log &, u32)> void run_twins(const char *name, u32 blocks, u32 threads)
{
    std::vector<std::vector<Expected>> expected(blocks * threads);
    u32 stride = 0;
    for (u32 t = 0; t < expected.size(); t++) {
        Log log = {nullptr, &expected[t]};
        Body(log, t);
        stride = max(stride, (u32)expected[t].size());
    }
    EXPECT(stride > 0);
    Array<u64> logs(expected.size() * stride);
    twin<Body><<<blocks, threads>>>(logs, stride);
    std::vector<u64> got = logs.read();
    for (u32 k = 0; k < stride; k++)
        for (u32 t = 0; t < expected.size(); t++) {
            Expected want = k < expected[t].size() ? expected[t][k] : Expected{0, "an unwritten value"};
            if (!want.accepts(got[t * stride + k])) {
                FAIL("%s, line %d, thread %u: %s is %#llx, not %#llx", name, want.line, t, want.text,
                     got[t * stride + k], want.bits);
                break;
            }
        }
}

// On the host: the lanes of t's warp whose thread number `u` passes `test`.
#define LANES(test) SUM(t & ~31, 32, (test) ? 1U << u % 32 : 0)
