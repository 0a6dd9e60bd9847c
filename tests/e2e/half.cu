// f16 and bf16, alone and in pairs. The host computes in double and rounds once.
#include "twin.cuh"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

template <class T> HD T any_bits(u32 seed)
{
    // A quarter are subnormal or nearly so.
    return bit_cast<T>((unsigned short)(mix(seed) & (seed % 4 ? 0xffff : 0x80ff)));
}

template <class T> HD T ordinary(u32 seed)
{
    return T(8 * uniform(seed) - 4);
}

template <class T> double wide(T value)
{
    return (float)value;
}

#define ROUNDS_TO(on_device, exact) SAME_AS((float)(on_device), (float)T(exact))

template <class T, class Pair> HD void arithmetic(Log &log, u32 t)
{
    T a = any_bits<T>(t), b = any_bits<T>(t * 7 + 5000);
    T x = ordinary<T>(3 * t), y = ordinary<T>(3 * t + 1), z = ordinary<T>(3 * t + 2);
    float f = bit_cast<float>(mix(t));
    SAME((float)a);
    SAME((float)T(f));
    SAME((float)T((int)mix(t) >> t % 32));
    SAME((int)x);
    ROUNDS_TO(a + b, wide(a) + wide(b));
    ROUNDS_TO(a - x, wide(a) - wide(x));
    ROUNDS_TO(a * b, wide(a) * wide(b));
    ROUNDS_TO(__hfma(x, y, z), wide(x) * wide(y) + wide(z));
    ROUNDS_TO(__hfma_relu(x, y, z), fmax(wide(x) * wide(y) + wide(z), 0));
    ROUNDS_TO(__hmax(a, x), fmax(wide(a), wide(x)));
    ROUNDS_TO(-__habs(a), -fabs(wide(a)));
    SAME_AS((a < b) + 2 * (a >= x), (wide(a) < wide(b)) + 2 * (wide(a) >= wide(x)));
    NEAR((float)(x / y), (float)(wide(x) / wide(y)), 0.01);
    NEAR((float)hexp(x), expf(x), 0.01);
    ROUNDS_TO((Pair(a, x) + Pair(b, y)).y, wide(x) + wide(y));
    ROUNDS_TO((Pair(a, x) * Pair(y, b)).x, wide(a) * wide(y));
    ROUNDS_TO(__hfma2(Pair(x, y), Pair(y, z), Pair(z, x)).y, wide(y) * wide(z) + wide(x));
    ROUNDS_TO(__shfl_xor_sync(ALL_LANES, a, 17), wide(any_bits<T>(t ^ 17)));
}

template <class T, class Pair> __global__ void accumulate(T *sums)
{
    atomicAdd(&sums[threadIdx.x % 2], T(1 + threadIdx.x % 2));
    atomicAdd((Pair *)&sums[2], Pair(T(0.5f), T(-1)));
}

template <class T, class Pair> void check(const char *name)
{
    run_twins<arithmetic<T, Pair>>(name, 16, 128);
    Array<T> sums(4);
    accumulate<T, Pair><<<2, 50>>>(sums);
    std::vector<T> got = sums.read();
    EXPECT(wide(got[0]) == 50 && wide(got[1]) == 100 && wide(got[2]) == 50 && wide(got[3]) == -100);
}

int main()
{
    check<half, half2>("f16");
    check<nv_bfloat16, nv_bfloat162>("bf16");
    return finish();
}
