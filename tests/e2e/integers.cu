// Integer arithmetic in every width, on edge values and seeded ones.
#include "twin.cuh"

// The first 256 threads get every pair of edge values.
HD u64 operand(u32 t, u32 which)
{
    const u64 edges[16] = {0,          1,          2,          31,         32,         0x7f,
                           0x80,       0xffff,     0x7fffffff, 0x80000000, 0xffffffff, 1ULL << 32,
                           ~0ULL >> 1, 1ULL << 63, ~6ULL,      ~0ULL};
    return t < 256 ? edges[t >> 4 * which & 15] : mix64(2 * t + which) >> mix(t + which) % 64 * (t & 1);
}

template <class S, class U> HD void in_width(Log &log, u32 t)
{
    U a = operand(t, 0), b = operand(t, 1);
    S x = a, y = b;
    u32 shift = b % (8 * sizeof a);
    SAME((U)(a + b));
    SAME((U)(a - b));
    SAME((U)(1U * a * b + t));
    SAME((U)((a & b) ^ (~a | t)));
    SAME((U)(1U * a << shift));
    SAME(a >> shift);
    SAME(x >> shift);
    SAME(a < b ? a : b);
    SAME(x > y ? x : y);
    SAME((a <= b) + 2 * (x <= y) + 4 * (a == b));
    SAME(a / 7 + a % 10);
    SAME(x / 5 + x % 8);
    if (b != 0) {
        SAME(a / b);
        SAME(a % b);
    }
    if (y != 0 && y != -1) {
        SAME(x / y);
        SAME(x % y);
    }
}

HD void widths(Log &log, u32 t)
{
    in_width<signed char, unsigned char>(log, t);
    in_width<short, unsigned short>(log, t);
    in_width<int, u32>(log, t);
    in_width<s64, u64>(log, t);
}

HD void intrinsics(Log &log, u32 t)
{
    u64 wide_a = operand(t, 0), wide_b = operand(t, 1);
    u32 a = wide_a, b = wide_b;
    u64 pair = (u64)b << 32 | a;
    SAME((u64)a * b + wide_a);
    SAME((s64)(int)a * (int)b);
    SAME_AS(__umulhi(a, b), (u64)a * b >> 32);
    SAME_AS(__mulhi(a, b), (s64)(int)a * (int)b >> 32);
    SAME_AS(__umul64hi(wide_a, wide_b), (unsigned __int128)wide_a * wide_b >> 64);
    SAME_AS(__mul64hi(wide_a, wide_b), (__int128)(s64)wide_a * (s64)wide_b >> 64);
    SAME_AS(__umul24(a, b), (a & 0xffffff) * (b & 0xffffff));
    SAME_AS(__popc(a) + 64 * __popcll(wide_b), __builtin_popcount(a) + 64 * __builtin_popcountll(wide_b));
    SAME_AS(__clz(a), a ? __builtin_clz(a) : 32);
    SAME_AS(__clzll(wide_a), wide_a ? __builtin_clzll(wide_a) : 64);
    SAME_AS(__ffs(a) + 64 * __ffsll(wide_b), __builtin_ffs(a) + 64 * __builtin_ffsll(wide_b));
    SAME_AS(__brev(a), SUM(0, 32, (a >> u & 1) << (31 - u)));
    SAME_AS(__funnelshift_l(a, b, t), pair << t % 32 >> 32);
    SAME_AS(__funnelshift_r(a, b, t), (u32)(pair >> t % 32));
    SAME_AS(__byte_perm(a, b, mix(t)), SUM(0, 4, (pair >> 8 * (mix(t) >> 4 * u & 7) & 255) << 8 * u));
    SAME_AS(__usad(a, b, t), (a > b ? a - b : b - a) + t);
    SAME_AS(__dp4a(a, b, t), t + SUM(0, 4, (a >> 8 * u & 255) * (b >> 8 * u & 255)));
    SAME((((unsigned __int128)wide_a << 64 | wide_b) + ((unsigned __int128)t << 64 | wide_a)) >> 33);
}

int main()
{
    TWIN(widths, 8, 128);
    TWIN(intrinsics, 8, 128);
    return finish();
}
