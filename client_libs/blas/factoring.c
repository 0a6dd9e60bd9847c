// LU and QR factors of batches of small matrices, and what is solved with them.
#include "client_libs/blas/routine.h"
#include "client_libs/blas/solve.h"

#define LISTED(name, rows, columns) tw_indirect(PLAIN(name, rows, columns))
#define NO_VIEW ((tw_view){0})

// Leaves the routine if there is nothing to do.
#define CHECK_BATCH(first, second)                                                               \
    TW_PASS(tw_check_product(call, &(tw_product){.a = first, .d = second, .batches = batches})); \
    if (!batches || !(second).rows || !(second).columns)                                         \
        return CUBLAS_STATUS_SUCCESS;                                                            \
    TW_CHECK((first).address && (second).address, "an array of matrices is NULL")

// As in LAPACK, a host `info` gets minus the position of the first argument that is wrong.
static cublasStatus_t report(const tw_call *call, int *info, const bool *are_right, int count)
{
    TW_CHECK(info, "info is NULL");
    *info = 0;
    for (int i = count; i > 0; i--)
        *info = are_right[i - 1] ? *info : -i;
    return CUBLAS_STATUS_SUCCESS;
}
#define REPORT(...) TW_PASS(report(call, info, (bool[]){__VA_ARGS__}, sizeof(bool[]){__VA_ARGS__}))

static tw_job job_on(tw_view d, const void *pivots)
{
    return (tw_job){.b = {(uint64_t)pivots, .batch_step = d.rows},
                    .d = tw_operand_of(&d),
                    .m = (int32_t)d.rows,
                    .n = (int32_t)d.columns,
                    .mode.is.d = tw_form_of(&d)};
}

static cublasStatus_t find_zeros(const tw_call *call, tw_view a, void *places, int64_t batches)
{
    const tw_job job = {.a = tw_operand_of(&a),
                        .c = {(uint64_t)places, .batch_step = 1},
                        .m = (int32_t)a.columns,
                        .batches = (int32_t)batches,
                        .mode.is.a = tw_form_of(&a)};
    return places ? tw_run_solver(call, "find_zero", tw_divide_up(batches, TW_SOLVER_THREADS), job)
                  : CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t factor_lu(const tw_call *call, tw_view a, void *pivots, void *zeros, int64_t batches)
{
    TW_PASS(tw_run_solver(call, "factor_lu", batches, job_on(a, pivots)));
    return find_zeros(call, a, zeros, batches);
}

static cublasStatus_t solve_lu(tw_call *call, unsigned op, tw_view a, const void *pivots, tw_view x,
                               int64_t batches)
{
    const tw_view lower = tw_triangle(a, CUBLAS_FILL_MODE_LOWER, CUBLAS_DIAG_UNIT, op);
    const tw_view upper = tw_triangle(a, CUBLAS_FILL_MODE_UPPER, !CUBLAS_DIAG_UNIT, op);
    tw_job swaps = job_on(x, pivots);
    swaps.k = op != CUBLAS_OP_N;
    if (pivots && !op)
        TW_PASS(tw_run_solver(call, "permute", batches, swaps));
    TW_PASS(tw_solve(call, op ? upper : lower, TW_CONSTANT(1), x, batches));
    TW_PASS(tw_solve(call, op ? lower : upper, TW_CONSTANT(1), x, batches));
    return pivots && op ? tw_run_solver(call, "permute", batches, swaps) : CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t invert(tw_call *call, tw_view a, const void *pivots, tw_view inverse, int64_t batches)
{
    TW_PASS(tw_run_solver(call, "identity", batches, job_on(inverse, NULL)));
    return solve_lu(call, CUBLAS_OP_N, a, pivots, inverse, batches);
}

#define GETRF(X) X(INDEX, n) TW_MATRIX(X, IN, a) X(OUT, pivots) X(OUT, zeros) X(INDEX, batches)
TW_ROUTINE(getrf, GETRF)
{
    const tw_view matrices = LISTED(a, n, n);
    CHECK_BATCH(matrices, matrices);
    return factor_lu(call, matrices, pivots, zeros, batches);
}
TW_EXPORT_ALL_NARROW(getrfBatched, getrf, GETRF)

#define FACTORED(X) X(ENUM, op) X(INDEX, n) X(INDEX, count) TW_MATRIX(X, IN, a) X(IN, pivots)
#define GETRS(X) FACTORED(X) TW_MATRIX(X, IN, b) X(OUT, info) X(INDEX, batches)
TW_ROUTINE(getrs, GETRS)
{
    REPORT(op <= CUBLAS_OP_C, n >= 0, count >= 0, true, lda >= TW_MAX(n, 1), true, true, ldb >= TW_MAX(n, 1));
    const tw_view factors = LISTED(a, n, n), x = LISTED(b, n, count);
    CHECK_BATCH(tw_with_op(factors, op), x);
    return solve_lu(call, op, factors, pivots, x, batches);
}
TW_EXPORT_ALL_NARROW(getrsBatched, getrs, GETRS)

#define INVERSE(X) TW_MATRIX(X, IN, c) X(OUT, zeros) X(INDEX, batches)
#define GETRI(X) X(INDEX, n) TW_MATRIX(X, IN, a) X(IN, pivots) INVERSE(X)
TW_ROUTINE(getri, GETRI)
{
    const tw_view factors = LISTED(a, n, n), inverse = LISTED(c, n, n);
    CHECK_BATCH(factors, inverse);
    TW_PASS(find_zeros(call, factors, zeros, batches));
    return invert(call, factors, pivots, inverse, batches);
}
TW_EXPORT_ALL_NARROW(getriBatched, getri, GETRI)

#define MATINV(X) X(INDEX, n) TW_MATRIX(X, IN, a) INVERSE(X)
TW_ROUTINE(matinv, MATINV)
{
    const tw_view given = LISTED(a, n, n), inverse = LISTED(c, n, n);
    CHECK_BATCH(given, inverse);
    const uint64_t bytes = (uint64_t)(n * n * batches * tw_size_of(call->type));
    TW_SCRATCH(room);
    TW_PASS(tw_scratch_take(call, bytes + (uint64_t)(n * batches) * sizeof(int), &room));
    const tw_view factors =
        tw_strided(tw_matrix(call->type, (void *)room.address, n, CUBLAS_OP_N, n, n), n * n);
    void *pivots = (void *)(room.address + bytes);
    TW_PASS(tw_scale(call, TW_CONSTANT(1), given, factors, batches));
    TW_PASS(factor_lu(call, factors, pivots, zeros, batches));
    return invert(call, factors, pivots, inverse, batches);
}
TW_EXPORT_ALL_NARROW(matinvBatched, matinv, MATINV)

static cublasStatus_t factor_qr(const tw_call *call, tw_view a, tw_view scales, tw_view others,
                                int64_t batches)
{
    tw_job job = job_on(a, NULL);
    job.b = tw_operand_of(&scales);
    job.c = tw_operand_of(&others);
    job.k = (int32_t)others.columns;
    job.mode.is.b = tw_form_of(&scales);
    job.mode.is.c = tw_form_of(&others);
    return tw_run_solver(call, "factor_qr", batches, job);
}

#define GEQRF(X) X(INDEX, m) X(INDEX, n) TW_MATRIX(X, IN, a) X(IN, tau) X(OUT, info) X(INDEX, batches)
TW_ROUTINE(geqrf, GEQRF)
{
    REPORT(m >= 0, n >= 0, true, lda >= TW_MAX(m, 1));
    const tw_view matrices = LISTED(a, m, n),
                  scales = tw_indirect(tw_vector(call->type, tau, 1, TW_MIN(m, n)));
    CHECK_BATCH(scales, matrices);
    return factor_qr(call, matrices, scales, NO_VIEW, batches);
}
TW_EXPORT_ALL_NARROW(geqrfBatched, geqrf, GEQRF)

#define SYSTEMS(X) X(ENUM, op) X(INDEX, m) X(INDEX, n) X(INDEX, count) TW_MATRIX(X, IN, a)
#define GELS(X) SYSTEMS(X) TW_MATRIX(X, IN, c) X(OUT, info) X(OUT, zeros) X(INDEX, batches)
TW_ROUTINE(gels, GELS)
{
    REPORT(op <= CUBLAS_OP_C, m >= 0, n >= 0, count >= 0, true, lda >= TW_MAX(m, 1), true,
           ldc >= TW_MAX(m, 1));
    if (op != CUBLAS_OP_N || (m >= 0 && m < n))
        return tw_not_supported(call, "transposed or underdetermined systems");
    const tw_view matrices = LISTED(a, m, n), sides = LISTED(c, m, count);
    CHECK_BATCH(matrices, sides);
    TW_PASS(factor_qr(call, matrices, NO_VIEW, sides, batches));
    TW_PASS(find_zeros(call, matrices, zeros, batches));
    const tw_view r =
        tw_triangle(tw_block(matrices, 0, 0, n, n), CUBLAS_FILL_MODE_UPPER, !CUBLAS_DIAG_UNIT, op);
    return tw_solve(call, r, TW_CONSTANT(1), tw_block(sides, 0, 0, n, count), batches);
}
TW_EXPORT_ALL_NARROW(gelsBatched, gels, GELS)
