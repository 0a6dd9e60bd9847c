// Operations on a matrix and vectors.
#include "client_libs/blas/routine.h"
#include "client_libs/blas/solve.h"

#define VECTOR(name, length) tw_spread_vector(call->type, name, inc##name, length)
#define BAND(rows, columns, below, above) tw_band(call->type, a, lda, rows, columns, below, above)
#define HALF_BAND BAND(n, n, fill == CUBLAS_FILL_MODE_LOWER ? k : 0, fill == CUBLAS_FILL_MODE_LOWER ? 0 : k)

#define SHAPE(X) X(ENUM, op) X(INDEX, m) X(INDEX, n)
#define OPERANDS(X) X(IN, alpha) TW_MATRIX(X, IN, a) TW_VECTOR(X, IN, x) X(IN, beta) TW_VECTOR(X, OUT, y)

// Unlike gemm, these leave y as it is when A is empty.
static cublasStatus_t multiply(tw_call *call, tw_product p)
{
    return p.a.columns ? tw_multiply(call, p) : tw_check_product(call, &p);
}

static tw_product applying(const tw_call *call, tw_view a, const void *alpha, const void *x, int64_t incx,
                           const void *beta, void *y, int64_t incy)
{
    return tw_update(SCALAR(alpha), a, VECTOR(x, a.columns), SCALAR(beta), VECTOR(y, a.rows));
}
#define APPLYING(matrix) applying(call, matrix, alpha, x, incx, beta, y, incy)

#define GEMV(X) SHAPE(X) OPERANDS(X)
TW_ROUTINE(gemv, GEMV)
{
    return multiply(call, APPLYING(tw_with_op(PLAIN(a, m, n), op)));
}
TW_EXPORT_ALL(gemv_v2, gemv, GEMV)

#define GEMV_BATCHED(X) GEMV(X) X(INDEX, batches)
TW_ROUTINE(gemv_batched, GEMV_BATCHED)
{
    TW_CHECK(incx >= 0 && incy >= 0, "an increment is negative");
    tw_product p = APPLYING(tw_indirect(tw_with_op(PLAIN(a, m, n), op)));
    p.b.is_indirect = p.c.is_indirect = p.d.is_indirect = true;
    p.batches = batches;
    return multiply(call, p);
}
TW_EXPORT_ALL(gemvBatched, gemv_batched, GEMV_BATCHED)

#define STRIDED_A(X) TW_MATRIX(X, IN, a) X(STRIDE, a_step)
#define STRIDED(X, KIND, name) TW_VECTOR(X, KIND, name) X(STRIDE, name##_step)
#define STRIDED_VECTORS(X) STRIDED(X, IN, x) X(IN, beta) STRIDED(X, OUT, y)
#define GEMV_STRIDED(X) SHAPE(X) X(IN, alpha) STRIDED_A(X) STRIDED_VECTORS(X) X(INDEX, batches)
TW_ROUTINE(gemv_strided, GEMV_STRIDED)
{
    tw_product p = APPLYING(tw_strided(tw_with_op(PLAIN(a, m, n), op), a_step));
    p.b.batch_step = x_step;
    p.c.batch_step = p.d.batch_step = y_step;
    p.batches = batches;
    return multiply(call, p);
}
TW_EXPORT_ALL(gemvStridedBatched, gemv_strided, GEMV_STRIDED)

#define GBMV(X) SHAPE(X) X(INDEX, below) X(INDEX, above) OPERANDS(X)
TW_ROUTINE(gbmv, GBMV)
{
    return multiply(call, APPLYING(tw_with_op(BAND(m, n, below, above), op)));
}
TW_EXPORT_ALL(gbmv_v2, gbmv, GBMV)

#define SYMV(X) X(ENUM, fill) X(INDEX, n) OPERANDS(X)
TW_ROUTINE(symv, SYMV)
{
    return multiply(call, APPLYING(tw_one_sided(PLAIN(a, n, n), TW_SYMMETRIC, fill)));
}
TW_EXPORT_ALL(symv_v2, symv, SYMV)

TW_ROUTINE(hemv, SYMV)
{
    return multiply(call, APPLYING(tw_one_sided(PLAIN(a, n, n), TW_HERMITIAN, fill)));
}
TW_EXPORT_COMPLEXES(hemv_v2, hemv, SYMV)

#define HBMV(X) X(ENUM, fill) X(INDEX, n) X(INDEX, k) OPERANDS(X)
TW_ROUTINE(hbmv, HBMV)
{
    return multiply(call, APPLYING(tw_one_sided(HALF_BAND, TW_HERMITIAN, fill)));
}
TW_EXPORT_REALS(sbmv_v2, hbmv, HBMV)
TW_EXPORT_COMPLEXES(hbmv_v2, hbmv, HBMV)

#define TRIANGLE(X) X(ENUM, fill) X(ENUM, op) X(ENUM, diagonal) X(INDEX, n)
#define TRMV(X) TRIANGLE(X) TW_MATRIX(X, IN, a) TW_VECTOR(X, OUT, x)
TW_ROUTINE(trmv, TRMV)
{
    return tw_multiply_by_triangle(call, TW_CONSTANT(1), tw_triangle(PLAIN(a, n, n), fill, diagonal, op),
                                   VECTOR(x, n), VECTOR(x, n));
}
TW_EXPORT_ALL(trmv_v2, trmv, TRMV)

#define TBMV(X) TRIANGLE(X) X(INDEX, k) TW_MATRIX(X, IN, a) TW_VECTOR(X, OUT, x)
TW_ROUTINE(tbmv, TBMV)
{
    return tw_multiply_by_triangle(call, TW_CONSTANT(1), tw_triangle(HALF_BAND, fill, diagonal, op),
                                   VECTOR(x, n), VECTOR(x, n));
}
TW_EXPORT_ALL(tbmv_v2, tbmv, TBMV)

TW_ROUTINE(trsv, TRMV)
{
    return tw_solve(call, tw_triangle(PLAIN(a, n, n), fill, diagonal, op), TW_CONSTANT(1), VECTOR(x, n), 1);
}
TW_EXPORT_ALL(trsv_v2, trsv, TRMV)

#define OUTER(X) X(IN, alpha) TW_VECTOR(X, IN, x) TW_VECTOR(X, IN, y) TW_MATRIX(X, OUT, a)
#define GER(X) X(INDEX, m) X(INDEX, n) OUTER(X)
#define OUTER_PRODUCT(routine, op)                                                                    \
    TW_ROUTINE(routine, GER)                                                                          \
    {                                                                                                 \
        return tw_multiply(call, tw_update(SCALAR(alpha), VECTOR(x, m), tw_with_op(VECTOR(y, n), op), \
                                           TW_CONSTANT(1), PLAIN(a, m, n)));                          \
    }
OUTER_PRODUCT(ger, CUBLAS_OP_T)
OUTER_PRODUCT(gerc, CUBLAS_OP_C)
TW_EXPORT_REALS(ger_v2, ger, GER)
TW_EXPORT_COMPLEXES(geru_v2, ger, GER)
TW_EXPORT_COMPLEXES(gerc_v2, gerc, GER)

#define SYR(X) X(ENUM, fill) X(INDEX, n) X(IN, alpha) TW_VECTOR(X, IN, x) TW_MATRIX(X, OUT, a)
#define SYR2(X) X(ENUM, fill) X(INDEX, n) OUTER(X)
#define RANK_UPDATE(routine, LIST, structure, factor, other, twice)                                     \
    TW_ROUTINE(routine, LIST)                                                                           \
    {                                                                                                   \
        return tw_update_ranks(call,                                                                    \
                               tw_update(factor(alpha), VECTOR(x, n), VECTOR(other, n), TW_CONSTANT(1), \
                                         tw_one_sided(PLAIN(a, n, n), structure, fill)),                \
                               twice);                                                                  \
    }
RANK_UPDATE(syr, SYR, TW_SYMMETRIC, SCALAR, x, false)
RANK_UPDATE(her, SYR, TW_HERMITIAN, REAL_SCALAR, x, false)
RANK_UPDATE(syr2, SYR2, TW_SYMMETRIC, SCALAR, y, true)
RANK_UPDATE(her2, SYR2, TW_HERMITIAN, SCALAR, y, true)
TW_EXPORT_ALL(syr_v2, syr, SYR)
TW_EXPORT_COMPLEXES(her_v2, her, SYR)
TW_EXPORT_ALL(syr2_v2, syr2, SYR2)
TW_EXPORT_COMPLEXES(her2_v2, her2, SYR2)
