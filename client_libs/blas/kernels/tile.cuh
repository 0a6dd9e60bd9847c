// What the kernels share in which a block works out ROWS by COLUMNS of a product.
#pragma once

#include "client_libs/blas/kernels/finish.cuh"

// Four adjacent elements as they were read. Narrow ones are packed into the first words.
struct quad {
    raw at[4];
};

typedef pack<uint32_t, 2> words2;
typedef pack<uint32_t, 4> words4;

DEVICE quad read_quad(uint64_t address, uint32_t form)
{
    words4 words[sizeof(quad) / 16] = {};
    if (shift_of(form) == 0)
        words[0].x = read<uint32_t>(address);
    else if (shift_of(form) == 1)
        words[0].xy = read<words2>(address);
    else {
        UNROLL
        for (uint32_t i = 0; i < sizeof(quad) / 16; i++)
            words[i] = read<words4>(address + i * 16);
    }
    quad result;
    __builtin_memcpy(&result, words, sizeof result);
    return result;
}

DEVICE void write_quad(uint64_t address, uint32_t form, const quad &unpacked)
{
    words4 words[sizeof(quad) / 16];
    __builtin_memcpy(words, &unpacked, sizeof words);
    if (shift_of(form) == 1)
        return write(address, words[0].xz | words[0].yw << 16);
    UNROLL
    for (uint32_t i = 0; i < sizeof(quad) / 16; i++)
        write(address + i * 16, words[i]);
}

DEVICE number unpack(const quad &from, int index, uint32_t form, [[maybe_unused]] bool is_packed = true)
{
#if IS_WORD
    if (is_packed && shift_of(form) < 2)
        return widen(shift_of(form) ? from.at[index / 2] >> index % 2 * 16 : from.at[0] >> index * 8, form);
#endif
    return widen(from.at[index], form);
}

// The part of the result that this block has. Neighbouring blocks keep to a few columns of tiles, so that
// those which run together share both factors in the cache.
struct tile {
    static constexpr uint32_t BAND = 8;
    uint32_t batch;
    int32_t row, column;
    slice terms;

    DEVICE tile(const tw_job &job, tw_mode mode) : terms(job.k)
    {
        const uint32_t down = (job.m - 1U) / ROWS + 1, across = (job.n - 1U) / COLUMNS + 1;
        batch = BLOCK / (down * across);
        const uint32_t number = BLOCK - batch * down * across, band = number / BAND / down;
        const uint32_t within = number - band * BAND * down, width = least(BAND, across - band * BAND);
        row = within / width * ROWS;
        column = (band * BAND + within % width) * COLUMNS;
        if (mode.is.part && (mode.is.part == TW_LOWER ? column - row >= ROWS : row - column >= COLUMNS))
            terms.count = 0;
    }
};

template <int QUADS>
struct sum_column {
    number at[QUADS][4];
};

template <int QUADS>
DEVICE void put_aligned(const output &out, int32_t row, int32_t gap, int32_t column, sum_column<QUADS> sums)
{
    quad old[QUADS] = {};
    UNROLL
    for (int q = 0; q < QUADS; q++)
        if (out.reads_c() && row + q * gap < out.job.m)
            old[q] = read_quad(out.c.at(0, column) + out.c.bytes(row + q * gap), out.c.form);
    UNROLL
    for (int q = 0; q < QUADS; q++) {
        if (row + q * gap >= out.job.m)
            break;
        quad results;
        UNROLL
        for (int i = 0; i < 4; i++)
            results.at[i] =
                narrow(out.result(row + q * gap + i, column, sums.at[q][i], unpack(old[q], i, out.c.form)),
                       out.d.form);
        write_quad(out.d.at(0, column) + out.d.bytes(row + q * gap), out.d.form, results);
    }
}

template <int QUADS>
DEVICE void put_singly(const output &out, int32_t row, int32_t gap, int32_t column, sum_column<QUADS> sums)
{
    ROLLED
    for (uint32_t i = 0; i < QUADS * 4; i++) {
        const int32_t own = row + i / 4 * gap + i % 4;
        if (own < out.job.m && out.holds(own, column))
            out.put(own, column, sums.at[0][0]);
        UNROLL
        for (int next = 1; next < QUADS * 4; next++)
            sums.at[(next - 1) / 4][(next - 1) % 4] = sums.at[next / 4][next % 4];
    }
}

// A thread has COUNT columns, and in each of them quads of rows that are `gap` apart. Registers cannot be
// indexed, and unrolled this would be most of the kernel, so the columns move up after each turn.
template <int QUADS, int COUNT, class Column>
DEVICE void put_sums(const output &out, int32_t row, int32_t gap, Column column_of,
                     sum_column<QUADS> (&sums)[COUNT])
{
    const bool is_aligned = out.d.is_aligned() && (!out.mode.is.reads_c || out.c.is_aligned());
    ROLLED
    for (uint32_t turn = 0; turn < COUNT && column_of(turn) < out.job.n; turn++) {
        if (is_aligned)
            put_aligned(out, row, gap, column_of(turn), sums[0]);
        else
            put_singly(out, row, gap, column_of(turn), sums[0]);
        UNROLL
        for (int next = 1; next < COUNT; next++)
            sums[next - 1] = sums[next];
    }
}

// Each factor's next piece goes to shared memory, and the one after that is read, while this one is used.
//
// A read under a branch would be waited for there. So what lies past the last term is read from the matrix's
// start, and `trim` later makes it zeros. Both take the number of terms from the piece's start to the end.
template <class A, class B, class Step>
DEVICE void for_each_piece(int32_t count, A &a, B &b, Step step)
{
    const auto fetch = [&](int32_t left) __attribute__((always_inline))
    {
        a.fetch(left);
        b.fetch(left);
    };
    const auto trim = [&](int32_t left) __attribute__((always_inline))
    {
        if (left < DEPTH) {
            a.trim(left);
            b.trim(left);
        }
    };
    const auto advance = [&](uint32_t buffer, int32_t left) __attribute__((always_inline))
    {
        a.stash(buffer);
        b.stash(buffer);
        fetch(left);
    };
    fetch(count);
    trim(count);
    advance(0, count - DEPTH);
    uint32_t buffer = 0;
    ROLLED
    for (; count > 0; count -= DEPTH, buffer ^= 1) {
        trim(count - DEPTH);
        __syncthreads();
        advance(buffer ^ 1, count - 2 * DEPTH);
        step(buffer);
    }
    // Without this, the loop's barrier would be the one that orders the results' stores, and wait for memory.
    __syncthreads();
}
