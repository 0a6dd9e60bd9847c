// Products of f16 or of bytes, with mma. Each warp keeps EACH_ROWS by EACH_COLUMNS sums.
//
// ldmatrix would be emulated, so this uses two freedoms in its place. The order of a sum's terms is free, so
// a lane takes 16 adjacent bytes of a line for two mma. And any line may play any part, so lines are chosen
// to leave each lane with adjacent rows of the result. For that, B is mma's left factor.
#include "client_libs/blas/kernels/tile.cuh"

constexpr int DOWN = ROWS / EACH_ROWS, THREADS = DOWN * (COLUMNS / EACH_COLUMNS) * 32;
constexpr int BYTES = ARITHMETIC == 'i' ? 1 : 2;
// A chunk is 16 bytes of a line, and a slab is four chunks of every line.
constexpr int CHUNK = 16 / BYTES, CHUNKS = DEPTH / CHUNK, SLABS = CHUNKS / 4;

template <int LINES>
struct factor {
    static constexpr int EACH = LINES * CHUNKS / THREADS;
    typedef words4 piece[LINES * CHUNKS];
    const matrix source;
    const bool is_deep;
    piece *const pieces;
    uint64_t next[EACH];
    uint32_t held[EACH * 4];

    // Where a chunk goes. Eight lanes' accesses miss each other's banks in all three patterns of use. This
    // is linear under exclusive or.
    static DEVICE uint32_t slot(uint32_t line, uint32_t chunk)
    {
        return (chunk / 4 * LINES * 4 + line * 4 + chunk % 4) ^ (chunk & 4) ^
               (EACH > 1 ? line / EACH % 8 : 0);
    }

    // The bits of the two lines, and of the two chunks, do not overlap. The second of each is a constant.
    DEVICE words4 &at(uint32_t buffer, uint32_t line, uint32_t chunk, uint32_t more_lines,
                      uint32_t more_chunks = 0) const
    {
        const uint32_t more = slot(more_lines, more_chunks);
        return (&pieces[buffer][slot(line, chunk) ^ more % 8])[more & ~7];
    }

    // A thread has one chunk of EACH lines, which are adjacent if they are so in memory.
    DEVICE uint32_t line() const
    {
        return is_deep ? THREAD / CHUNKS : THREAD % (LINES / EACH) * EACH;
    }

    DEVICE uint32_t chunk() const
    {
        return is_deep ? THREAD % CHUNKS : THREAD / (LINES / EACH);
    }

    DEVICE bool reads_rectangles() const
    {
        return BYTES == 2 && EACH > 1 && !is_deep && source.is_aligned();
    }

    DEVICE factor(matrix source, int32_t first_line, int32_t lines, int32_t first_term, piece *pieces)
        : source(source), is_deep(source.form & TW_BY_ROWS), pieces(pieces)
    {
        const uint32_t last = reads_rectangles() ? (lines - 1) & -EACH : lines - 1;
        UNROLL
        for (int i = 0; i < EACH; i++)
            next[i] = source.at(least(first_line + line() + i * (is_deep ? THREADS / CHUNKS : 1), last),
                                first_term + chunk() * CHUNK);
    }

    template <int COUNT>
    DEVICE void read_words(uint64_t address, int first)
    {
        const pack<uint32_t, COUNT> words = read<pack<uint32_t, COUNT>>(address);
        UNROLL
        for (int i = 0; i < COUNT; i++)
            held[first + i] = words[i];
    }

    DEVICE void fetch(int32_t left)
    {
        const uint64_t step = (int64_t)source.column_step * BYTES;
        left -= chunk() * CHUNK;
        if (is_deep && source.is_aligned()) {
            UNROLL
            for (int i = 0; i < EACH; i++)
                read_words<4>(left > 0 ? next[i] : source.address, i * 4);
        } else if (reads_rectangles()) {
            UNROLL
            for (int k = 0; k < 8; k++)
                read_words<(EACH + 1) / 2>((left > 0 ? next[0] : source.address) + k * step, k * (EACH / 2));
        } else {
            fetch_singly(left, step);
        }
        UNROLL
        for (int i = 0; i < EACH; i++)
            next[i] += step * DEPTH;
    }

    DEVICE void fetch_singly(int32_t left, uint64_t step)
    {
        UNROLL
        for (int e = 0; e < CHUNK * EACH; e++) {
            const int k = e / EACH, i = e % EACH, shift = k * BYTES % 4 * 8;
            const uint64_t address = k < left ? next[i] + k * step : source.address;
            const uint32_t bits = BYTES == 2 ? read<uint16_t>(address) : read<uint8_t>(address);
            uint32_t &word = held[i * 4 + k * BYTES / 4];
            word = (shift ? word : 0) | (k < left ? bits << shift : 0);
        }
    }

    // With aligned reads, the depth is a whole number of chunks.
    DEVICE void trim(int32_t left)
    {
        UNROLL
        for (int i = 0; i < EACH * 4; i++)
            held[i] = (int32_t)chunk() * CHUNK < left ? held[i] : 0;
    }

    // Two terms of a line, from a rectangle that was read across the lines.
    DEVICE uint32_t turned(int i, int word) const
    {
        const uint32_t low = held[word * EACH + i / 2], high = held[word * EACH + EACH / 2 + i / 2];
        return i % 2 ? low >> 16 | (high & 0xFFFF0000) : (low & 0xFFFF) | high << 16;
    }

    DEVICE void stash(uint32_t buffer) const
    {
        UNROLL
        for (int i = 0; i < EACH; i++) {
            words4 words;
            UNROLL
            for (int w = 0; w < 4; w++)
                words[w] = reads_rectangles() ? turned(i, w) : held[i * 4 + w];
            if (is_deep)
                at(buffer, line(), chunk(), i * (THREADS / CHUNKS)) = words;
            else
                at(buffer, line(), chunk(), i) = words;
        }
    }
};

DEVICE void mma(words2 upper, words2 lower, words2 right, number *upper_sums, number *lower_sums)
{
#define OPERANDS(sum)                                                                        \
    " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" : sum(upper_sums[0]), \
                                                                         sum(upper_sums[1]), \
                                                                         sum(lower_sums[0]), \
                                                                         sum(lower_sums[1])  \
        : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(right.x), "r"(right.y)
#if ARITHMETIC == 'i'
    asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32" OPERANDS("+r"));
#else
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32" OPERANDS("+f"));
#endif
}

KERNEL product(const tw_job job)
{
    SHARED factor<ROWS>::piece a_pieces[2];
    SHARED factor<COLUMNS>::piece b_pieces[2];
    const tw_mode mode = mode_of(job);
    const tile own(job, mode);
    factor<ROWS> a(MATRIX(job, mode, a, own.batch), own.row, job.m, own.terms.first, a_pieces);
    factor<COLUMNS> b(MATRIX(job, mode, b, own.batch), own.column, job.n, own.terms.first, b_pieces);
    const uint32_t group = THREAD % 32 / 4, member = THREAD % 4, warp = THREAD / 32;
    const uint32_t row = warp % DOWN * EACH_ROWS, column = warp / DOWN * EACH_COLUMNS + group;
    const uint32_t a_line = row + group / 2 * 4 + group % 2;
    sum_column<EACH_ROWS / 16> sums[EACH_COLUMNS / 8] = {};
    for_each_piece(
        own.terms.count, a, b, [&](uint32_t buffer) __attribute__((always_inline)) {
            UNROLL
            for (int slab = 0; slab < SLABS; slab++) {
                words4 rows[EACH_ROWS / 8], columns[EACH_COLUMNS / 8];
                UNROLL
                for (int j = 0; j < EACH_COLUMNS / 8; j++)
                    columns[j] = b.at(buffer, column, member, j * 8, slab * 4);
                UNROLL
                for (int i = 0; i < EACH_ROWS / 8; i++)
                    rows[i] = a.at(buffer, a_line, member, i / 2 * 16 + i % 2 * 2, slab * 4);
                UNROLL
                for (int half = 0; half < 2; half++) {
                    const auto part = [half](words4 words) { return half ? words.hi : words.lo; };
                    UNROLL
                    for (int j = 0; j < EACH_COLUMNS / 8; j += 2) {
                        UNROLL
                        for (int i = 0; i < EACH_ROWS / 8; i++)
                            mma(part(columns[j]), part(columns[j + 1]), part(rows[i]),
                                &sums[j].at[i / 2][i % 2 * 2], &sums[j + 1].at[i / 2][i % 2 * 2]);
                    }
                }
            }
        });
    const auto column_of = [&](uint32_t j) -> int32_t { return own.column + column + j * 8; };
    put_sums(output(job, mode, own.batch), own.row + row + member * 4, 16, column_of, sums);
}
