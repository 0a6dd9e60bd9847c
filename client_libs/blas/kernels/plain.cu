// One thread for each element of the result. This serves small and shallow products, those with a structured
// matrix, and sums of matrices.
#include "client_libs/blas/kernels/finish.cuh"

DEVICE number structured(const tw_job &job, tw_mode mode, const matrix &a, int32_t row, int32_t column)
{
    if (mode.is.has_unit_diagonal && row == column)
        return make(1);
    const bool is_mirrored = mode.is.structure >= TW_SYMMETRIC && (job.above ? column < row : column > row);
    const number x = a.get(is_mirrored ? column : row, is_mirrored ? row : column);
    if (mode.is.structure != TW_HERMITIAN)
        return x;
    return row == column ? make(re(x)) : is_mirrored ? conjugate(x) : x;
}

DEVICE number sum_of(const tw_job &job, tw_mode mode, uint32_t batch, int32_t row, int32_t column)
{
    const slice terms(job.k);
    int32_t first = terms.first, end = first + terms.count;
    if (mode.is.structure) {
        const int32_t mirror = mode.is.structure >= TW_SYMMETRIC ? most(job.below, job.above) : 0;
        first = most(first, row - most(job.below, mirror));
        end = least<int64_t>(end, row + 1LL + most(job.above, mirror));
    }
    matrix a = MATRIX(job, mode, a, batch);
    const matrix b = MATRIX(job, mode, b, batch);
    // With no B, each column of the result has an A of its own.
    if (mode.is.only_sums)
        a.address += a.bytes((int64_t)column * b.row_step);
    number sum = make(0);
    ROLLED
    for (int32_t k = first; k < end; k++) {
        number term = structured(job, mode, a, row, k);
        if (!mode.is.only_sums)
            term = times(term, b.get(column, k));
        sum = k == first ? term : sum + term;
    }
    return sum;
}

KERNEL plain(const tw_job job)
{
    const tw_mode mode = mode_of(job);
    const bool is_by_rows = mode.is.d & TW_BY_ROWS;
    const uint32_t length = is_by_rows ? job.n : job.m, lines = is_by_rows ? job.m : job.n;
    const uint64_t index = (uint64_t)BLOCK * TW_PLAIN_THREADS + THREAD, all_lines = index / length;
    const uint64_t batch = all_lines / lines;
    const uint32_t place = index - all_lines * length, line = all_lines - batch * lines;
    const int32_t row = is_by_rows ? line : place, column = is_by_rows ? place : line;
    if (batch >= (uint32_t)job.batches)
        return;
    const output out(job, mode, batch);
    if (out.holds(row, column))
        out.put(row, column, out.needs_sum() ? sum_of(job, mode, batch, row, column) : make(0));
}
