// Products in ordinary arithmetic. Each thread keeps EACH_ROWS by EACH_COLUMNS sums.
#include "client_libs/blas/kernels/tile.cuh"

constexpr int DOWN = ROWS / EACH_ROWS, ACROSS = COLUMNS / EACH_COLUMNS, THREADS = DOWN * ACROSS;
constexpr int WARP_DOWN = 8, WARP_ACROSS = 4, TERMS_IN_TURN = 4;

struct alignas(16) numbers {
    number at[4];
};

// A factor's piece, as DEPTH runs of LINES elements. The padding spreads transposing stores over the banks.
template <int LINES>
struct piece {
    numbers at[DEPTH][LINES / 4 + 1];
};

// Moves a factor to shared memory, in quads along whichever of its axes is nearer in memory. Lines past the
// edge repeat others.
template <int LINES>
struct factor {
    static constexpr int ALL_QUADS = LINES * DEPTH / 4, QUADS = (ALL_QUADS + THREADS - 1) / THREADS;
    const matrix source;
    const bool is_deep;
    piece<LINES> *const pieces;
    uint64_t next[QUADS];
    int32_t last_line; // counted from the start of a quad
    quad held[QUADS];

    // With more threads than quads, several move the same one.
    DEVICE uint32_t line(int q) const
    {
        const uint32_t own = THREAD % ALL_QUADS;
        return is_deep ? own / (DEPTH / 4) + q * (THREADS / (DEPTH / 4)) : own % (LINES / 4) * 4;
    }

    DEVICE int32_t depth(int q) const
    {
        const uint32_t own = THREAD % ALL_QUADS;
        return is_deep ? own % (DEPTH / 4) * 4 : own / (LINES / 4) + q * (THREADS / (LINES / 4));
    }

    DEVICE factor(matrix source, int32_t first_line, int32_t lines, int32_t first_term, piece<LINES> *pieces)
        : source(source), is_deep(source.form & TW_BY_ROWS), pieces(pieces)
    {
        UNROLL
        for (int q = 0; q < QUADS; q++) {
            const int32_t own = least<uint32_t>(first_line + line(q), is_deep ? lines - 1 : (lines - 1) & ~3);
            next[q] = source.at(own, first_term + depth(q));
            last_line = lines - 1 - own;
        }
    }

    DEVICE bool exists(int q, int i, int32_t left) const
    {
        return depth(q) + (is_deep && !source.is_aligned() ? i : 0) < left;
    }

    DEVICE void fetch(int32_t left)
    {
        if (source.is_aligned()) {
            UNROLL
            for (int q = 0; q < QUADS; q++)
                held[q] = read_quad(exists(q, 0, left) ? next[q] : source.address, source.form);
        } else {
            fetch_singly(left);
        }
        UNROLL
        for (int q = 0; q < QUADS; q++)
            next[q] += source.bytes((int64_t)source.column_step * DEPTH);
    }

    DEVICE void fetch_singly(int32_t left)
    {
        const uint64_t step = source.bytes(is_deep ? source.column_step : source.row_step);
        UNROLL
        for (int e = 0; e < QUADS * 4; e++) {
            const int q = e / 4, i = e % 4;
            const bool is_inside = exists(q, i, left) && (is_deep || i <= last_line);
            held[q].at[i] = read_raw(is_inside ? next[q] + i * step : source.address, source.form);
        }
    }

    DEVICE void trim(int32_t left)
    {
        UNROLL
        for (int e = 0; e < QUADS * 4; e++)
            held[e / 4].at[e % 4] = exists(e / 4, e % 4, left) ? held[e / 4].at[e % 4] : raw{};
    }

    DEVICE void stash(uint32_t buffer) const
    {
        UNROLL
        for (int q = 0; q < QUADS; q++) {
            numbers wide;
            UNROLL
            for (int i = 0; i < 4; i++)
                wide.at[i] = unpack(held[q], i, source.form, source.is_aligned());
            if (!is_deep) {
                pieces[buffer].at[depth(q)][line(q) / 4] = wide;
                continue;
            }
            UNROLL
            for (int i = 0; i < 4; i++)
                ((number *)pieces[buffer].at[depth(q) + i])[line(q)] = wide.at[i];
        }
    }
};

typedef sum_column<EACH_ROWS / 4> all_sums[EACH_COLUMNS];

template <bool FUSES>
DEVICE void add_term(const numbers *a_run, const numbers *b_run, all_sums &sums)
{
    numbers a[EACH_ROWS / 4], b[EACH_COLUMNS / 4];
    UNROLL
    for (int q = 0; q < EACH_ROWS / 4; q++)
        a[q] = a_run[q * DOWN];
    UNROLL
    for (int q = 0; q < EACH_COLUMNS / 4; q++)
        b[q] = b_run[q * ACROSS];
    UNROLL
    for (int j = 0; j < EACH_COLUMNS; j++) {
        UNROLL
        for (int i = 0; i < EACH_ROWS; i++) {
            const number x = a[i / 4].at[i % 4], y = b[j / 4].at[j % 4];
            number &sum = sums[j].at[i / 4][i % 4];
            sum = FUSES ? fused(x, y, sum) : sum + times(x, y);
        }
    }
}

KERNEL product(const tw_job job)
{
    SHARED piece<ROWS> a_pieces[2];
    SHARED piece<COLUMNS> b_pieces[2];
    static_assert(sizeof a_pieces + sizeof b_pieces <= 48 << 10,
                  "the most shared memory that may be declared");
    const tw_mode mode = mode_of(job);
    const tile own(job, mode);
    factor<ROWS> a(MATRIX(job, mode, a, own.batch), own.row, job.m, own.terms.first, a_pieces);
    factor<COLUMNS> b(MATRIX(job, mode, b, own.batch), own.column, job.n, own.terms.first, b_pieces);
    const uint32_t lane = THREAD % 32, warp = THREAD / 32;
    const uint32_t down = warp % (DOWN / WARP_DOWN) * WARP_DOWN + lane / 2 % WARP_DOWN;
    const uint32_t across = warp / (DOWN / WARP_DOWN) * WARP_ACROSS + lane / 16 * 2 + lane % 2;
    all_sums sums = {};
    // A GPU runs a loop of a few terms faster than the whole piece written out. The driver would write it
    // out if it knew the count, so that gets a zero which it cannot see.
    const uint32_t depth = DEPTH + LAYERS / 0x10000;
    for_each_piece(
        own.terms.count, a, b, [&](uint32_t buffer) __attribute__((always_inline)) {
            ROLLED
            for (uint32_t k = 0; k < depth; k += mode.is.fuses ? TERMS_IN_TURN : 1) {
                const auto *a_runs = a_pieces[buffer].at + k;
                const auto *b_runs = b_pieces[buffer].at + k;
                // Devices that would have to emulate fma are also slow to compile long kernels.
                if (!mode.is.fuses) {
                    add_term<false>(a_runs[0] + down, b_runs[0] + across, sums);
                    continue;
                }
                UNROLL
                for (int i = 0; i < TERMS_IN_TURN; i++)
                    add_term<true>(a_runs[i] + down, b_runs[i] + across, sums);
            }
        });
    const auto column_of = [&](uint32_t j) -> int32_t {
        return own.column + (j / 4 * ACROSS + across) * 4 + j % 4;
    };
    put_sums(output(job, mode, own.batch), own.row + down * 4, DOWN * 4, column_of, sums);
}
