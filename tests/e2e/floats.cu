// IEEE arithmetic and conversions bit for bit.
#include "twin.cuh"

#include <fenv.h>
#include <limits>

template <class T> constexpr T tiniest = std::numeric_limits<T>::denorm_min();
template <class T> constexpr T smallest = std::numeric_limits<T>::min();
template <class T> constexpr T largest = std::numeric_limits<T>::max();

// The first 256 threads get every pair of edge values; the others ordinary numbers, or any bits at all.
template <class T> HD T operand(u32 t, u32 which)
{
    const T edges[16] = {0,
                         -0.0,
                         1,
                         -1,
                         0.5,
                         2.5,
                         -3.5,
                         (T)0.1,
                         3e9,
                         tiniest<T>,
                         -5 * tiniest<T>,
                         smallest<T>,
                         largest<T>,
                         INFINITY,
                         -INFINITY,
                         NAN};
    u64 any = mix64(3 * t + which);
    if (t < 256)
        return edges[(t >> 4 * which ^ which) & 15];
    if (t % 2)
        return (T)(s64)any * (T)0x1p-56;
    return sizeof(T) == 4 ? (T)bit_cast<float>((u32)any) : (T)bit_cast<double>(any);
}

template <class T> HD void arithmetic(Log &log, u32 t)
{
    T a = operand<T>(t, 0), b = operand<T>(t, 1), c = operand<T>(t, 2);
    SAME(a + b);
    SAME(a - b);
    SAME(a * b);
    SAME(a / b);
    SAME(1 / a);
    SAME(sqrt(a));
    SAME(fma(a, b, c));
    SAME(fma(a, c, -fabs(a * c)));
    SAME(copysign(a, (T)(t % 3) - 1));
    SAME(floor(a));
    SAME(ceil(a));
    SAME(trunc(a));
    SAME(rint(a));
    SAME((a < b) + 2 * (a >= b) + 4 * (a != b) + 8 * !(a > b) + 16 * !!isinf(a));
    if (a != 0 && a == a) {
        SAME(fmin(a, b == b ? b : (T)NAN));
        SAME(fmax(a, b == b ? b : (T)NAN));
    }
}

// What the host computes in the given rounding mode.
#define ROUNDED(mode, expression)            \
    [&] {                                    \
        fesetround(mode);                    \
        volatile auto result = (expression); \
        fesetround(FE_TONEAREST);            \
        return +result;                      \
    }()

template <class T> T held(T value)
{
    volatile T copy = value;
    return copy;
}

// Conversions to integers saturate.
template <class I> I saturated(double value)
{
    using limits = std::numeric_limits<I>;
    return value <= limits::min() ? limits::min() : value >= limits::max() ? limits::max() : (I)value;
}

HD void conversions(Log &log, u32 t)
{
    float f = operand<float>(t, 0), g = operand<float>(t, 1);
    double d = operand<double>(t, 0);
    s64 n = (s64)mix64(t) >> t % 64;
    SAME((double)f);
    SAME((float)d);
    SAME((float)(int)n);
    SAME((float)(u32)n);
    SAME((float)n);
    SAME((float)(u64)n);
    SAME((double)n);
    SAME((double)(u64)n);
    SAME_AS(__saturatef(f), f > 0 ? fminf(f, 1) : 0.0f);
    SAME_AS(__fadd_rn(__fmul_rn(f, g), f), held(f * g) + f);
    SAME_AS(__fadd_rz(f, g), ROUNDED(FE_TOWARDZERO, held(f) + g));
    SAME_AS(__fmul_ru(f, g), ROUNDED(FE_UPWARD, held(f) * g));
    SAME_AS(__fmaf_rd(f, g, f), ROUNDED(FE_DOWNWARD, fmaf(held(f), g, f)));
    SAME_AS(__double2float_rz(d), ROUNDED(FE_TOWARDZERO, (float)held(d)));
    SAME_AS(__int2float_ru(n), ROUNDED(FE_UPWARD, (float)held((int)n)));
    if (f == f && d == d) {
        SAME_AS(__float2int_rz(f), saturated<int>(f));
        SAME_AS(__float2int_rn(f), saturated<int>(rint(f)));
        SAME_AS(__float2uint_ru(f), saturated<u32>(ceil(f)));
        SAME_AS(__float2ll_rd(f), saturated<s64>(floor(f)));
        SAME_AS(__double2int_rn(d), saturated<int>(rint(d)));
        SAME_AS(__double2ull_rz(d), saturated<u64>(d));
    }
}

int main()
{
    TWIN(arithmetic<float>, 16, 128);
    TWIN(arithmetic<double>, 16, 128);
    TWIN(conversions, 16, 128);
    return finish();
}
