// Reductions and rotations of the vectors A and B, which have m elements.
#include "client_libs/blas/kernels/number.cuh"

// What is known of some of the elements. A norm keeps the squares of small, middling and large numbers
// apart, each scaled so that it can neither overflow nor vanish (Blue's method).
struct tally {
    real x, y, z;
    int32_t place; // counted from 1; 0 before any element
};
static_assert(sizeof(tally) <= TW_TALLY_BYTES, "the library makes room for tallies");

constexpr bool IS_SINGLE = sizeof(real) == 4;
constexpr real SMALL = IS_SINGLE ? 0x1p-50 : 0x1p-480, LARGE = IS_SINGLE ? 0x1p44 : 0x1p480;
constexpr real LIFT = IS_SINGLE ? 0x1p90 : 0x1p600, DROP = 1 / LIFT;

DEVICE void add_square(tally &to, real part)
{
    const real size = absolute(part);
    const bool is_small = size<SMALL, is_large = size> LARGE;
    const real fitted = size * (is_small ? LIFT : is_large ? DROP : 1), square = fitted * fitted;
    to.x += is_small ? square : 0;
    to.y += is_small || is_large ? 0 : square;
    to.z += is_large ? square : 0;
}

DEVICE real norm_of(tally all)
{
    const bool is_large = all.z != 0, is_small = !is_large && all.y < SMALL * SMALL * LARGE;
    const real squares = is_large   ? all.z + all.y * DROP * DROP
                         : is_small ? all.x + all.y * LIFT * LIFT
                                    : all.y + all.x * DROP * DROP;
    return root(squares) * (is_large ? LIFT : is_small ? DROP : 1);
}

DEVICE tally tally_of(const matrix &a, const matrix &b, int32_t kind, int32_t i)
{
    const number x = a.get(i);
    tally one = {};
    if (kind == TW_DOT) {
        const number product = times(x, b.get(i));
        return {re(product), im(product), 0, 0};
    }
    if (kind != TW_NORM)
        return {size_of(x), 0, 0, i + 1};
    add_square(one, re(x));
    if (IS_COMPLEX)
        add_square(one, im(x));
    return one;
}

DEVICE tally join(int32_t kind, tally a, tally b)
{
    if (kind < TW_LARGEST)
        return {a.x + b.x, a.y + b.y, a.z + b.z, 0};
    const bool is_better = kind == TW_LARGEST ? b.x > a.x : b.x < a.x;
    const bool wins = b.place && (!a.place || is_better || (b.x == a.x && b.place < a.place));
    return {wins ? b.x : a.x, 0, 0, wins ? b.place : a.place};
}

DEVICE void announce(const tw_job &job, uint32_t form, int32_t kind, tally all)
{
    const number value = kind == TW_NORM ? make(norm_of(all)) : make(all.x, all.y);
    if (kind >= TW_LARGEST && job.d.row_step == 8)
        write<int64_t>(job.d.address, all.place);
    else if (kind >= TW_LARGEST)
        write(job.d.address, all.place);
    else if (is_real_part(form))
        write(job.d.address, re(value));
    else
        store(job.d.address, form, value);
}

// k is the tw_reduction. Several blocks leave their tallies at C; then a single one, with n as their number,
// joins those. A single block writes the answer to D, whose row step is the size of an index.
KERNEL reduce(const tw_job job)
{
    constexpr uint32_t SIDE = 16;
    static_assert(SIDE * SIDE == TW_PLAIN_THREADS, "two rounds join a block's tallies");
    SHARED tally tallies[TW_PLAIN_THREADS];
    const tw_mode mode = mode_of(job);
    const matrix a = MATRIX(job, mode, a, 0), b = MATRIX(job, mode, b, 0);
    tally *const kept = (tally *)(__attribute__((address_space(1))) void *)job.c.address;
    tally own = {};
    ROLLED
    for (uint32_t i = BLOCK * TW_PLAIN_THREADS + THREAD; i < (uint32_t)job.m; i += BLOCKS * TW_PLAIN_THREADS)
        own = join(job.k, own, tally_of(a, b, job.k, i));
    ROLLED
    for (uint32_t i = THREAD; i < (uint32_t)job.n; i += TW_PLAIN_THREADS)
        own = join(job.k, own, kept[i]);
    UNROLL
    for (uint32_t width = SIDE; width; width /= SIDE) {
        tallies[THREAD] = own;
        __syncthreads();
        ROLLED
        for (uint32_t i = 1; THREAD < width && i < SIDE; i++)
            own = join(job.k, own, tallies[THREAD + i * width]);
        if (width > 1)
            __syncthreads();
    }
    if (THREAD == 0 && BLOCKS > 1)
        kept[BLOCK] = own;
    else if (THREAD == 0)
        announce(job, mode.is.d, job.k, own);
}

// Rotates by the cosine alpha and the sine beta, or with no k swaps.
KERNEL rotate(const tw_job job)
{
    const tw_mode mode = job.mode;
    const matrix a = MATRIX(job, mode, a, 0), b = MATRIX(job, mode, b, 0);
    const uint32_t i = BLOCK * TW_PLAIN_THREADS + THREAD;
    if (i >= (uint32_t)job.m)
        return;
    const number x = a.get(i), y = b.get(i), c = SCALAR(job, mode, alpha), s = SCALAR(job, mode, beta);
    a.set(i, 0, job.k ? scaled(c, x) + scaled(s, y) : y);
    b.set(i, 0, job.k ? scaled(c, y) - scaled(conjugate(s), x) : x);
}
