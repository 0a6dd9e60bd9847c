// Operations on matrices, other than the general products.
#include "client_libs/blas/routine.h"
#include "client_libs/blas/solve.h"

#define CHECK_SIDE TW_CHECK(side <= CUBLAS_SIDE_RIGHT, "the side is neither left nor right")
// The square matrix that stands on one side of an m by n one.
#define SQUARE(name) PLAIN(name, side == CUBLAS_SIDE_LEFT ? m : n, side == CUBLAS_SIDE_LEFT ? m : n)

// Transposing everything brings a matrix from the right to the left.
static tw_view from_left(unsigned side, tw_view view)
{
    return side == CUBLAS_SIDE_LEFT ? view : tw_transposed(view);
}

#define TERMS(X) X(IN, alpha) TW_MATRIX(X, IN, a) X(IN, beta) TW_MATRIX(X, IN, b)
#define GEAM(X) X(ENUM, a_op) X(ENUM, b_op) X(INDEX, m) X(INDEX, n) TERMS(X) TW_MATRIX(X, OUT, c)
TW_ROUTINE(geam, GEAM)
{
    TW_CHECK(!m || !n || ((a != c || (!a_op && lda == ldc)) && (b != c || (!b_op && ldb == ldc))),
             "an operand that is also the result has another layout");
    const tw_scalar factor = SCALAR(alpha);
    // With alpha on the device, only A's absence says that it is 0.
    return tw_add(call, !a && factor.address ? TW_CONSTANT(0) : factor, MATRIX(a, a_op, m, n), SCALAR(beta),
                  MATRIX(b, b_op, m, n), PLAIN(c, m, n), 1);
}
TW_EXPORT_ALL(geam, geam, GEAM)

#define DGMM(X) \
    X(ENUM, side) X(INDEX, m) X(INDEX, n) TW_MATRIX(X, IN, a) TW_VECTOR(X, IN, x) TW_MATRIX(X, OUT, c)
TW_ROUTINE(dgmm, DGMM)
{
    CHECK_SIDE;
    tw_view diagonal = tw_vector(call->type, x, incx, side == CUBLAS_SIDE_LEFT ? m : n);
    diagonal.columns = diagonal.rows;
    diagonal.structure = TW_BANDED;
    diagonal.below = diagonal.above = 0;
    return tw_multiply(call, tw_update(TW_CONSTANT(1), diagonal, from_left(side, PLAIN(a, m, n)),
                                       TW_CONSTANT(0), from_left(side, PLAIN(c, m, n))));
}
TW_EXPORT_ALL(dgmm, dgmm, DGMM)

#define TWO_FACTORS(X) X(IN, alpha) TW_MATRIX(X, IN, a) TW_MATRIX(X, IN, b) X(IN, beta) TW_MATRIX(X, OUT, c)
#define SYMM(X) X(ENUM, side) X(ENUM, fill) X(INDEX, m) X(INDEX, n) TWO_FACTORS(X)
#define MIRRORED_PRODUCT(routine, structure)                                                       \
    TW_ROUTINE(routine, SYMM)                                                                      \
    {                                                                                              \
        CHECK_SIDE;                                                                                \
        const tw_view square = from_left(side, tw_one_sided(SQUARE(a), structure, fill));          \
        return tw_multiply(call, tw_update(SCALAR(alpha), square, from_left(side, PLAIN(b, m, n)), \
                                           SCALAR(beta), from_left(side, PLAIN(c, m, n))));        \
    }
MIRRORED_PRODUCT(symm, TW_SYMMETRIC)
MIRRORED_PRODUCT(hemm, TW_HERMITIAN)
TW_EXPORT_ALL(symm_v2, symm, SYMM)
TW_EXPORT_COMPLEXES(hemm_v2, hemm, SYMM)

#define RANK_SHAPE(X) X(ENUM, fill) X(ENUM, op) X(INDEX, n) X(INDEX, k)
#define SYRK(X) RANK_SHAPE(X) X(IN, alpha) TW_MATRIX(X, IN, a) X(IN, beta) TW_MATRIX(X, OUT, c)
#define SYR2K(X) RANK_SHAPE(X) TWO_FACTORS(X)
#define RANK_UPDATE(routine, LIST, structure, ALPHA, BETA, other, twice)                             \
    TW_ROUTINE(routine, LIST)                                                                        \
    {                                                                                                \
        op = op == CUBLAS_OP_T || op == CUBLAS_OP_C                                                  \
                 ? (structure == TW_HERMITIAN ? CUBLAS_OP_C : CUBLAS_OP_T)                           \
                 : op;                                                                               \
        return tw_update_ranks(call,                                                                 \
                               tw_update(ALPHA(alpha), MATRIX(a, op, n, k), MATRIX(other, op, n, k), \
                                         BETA(beta), tw_one_sided(PLAIN(c, n, n), structure, fill)), \
                               twice);                                                               \
    }
RANK_UPDATE(syrk, SYRK, TW_SYMMETRIC, SCALAR, SCALAR, a, false)
RANK_UPDATE(syrkx, SYR2K, TW_SYMMETRIC, SCALAR, SCALAR, b, false)
RANK_UPDATE(syr2k, SYR2K, TW_SYMMETRIC, SCALAR, SCALAR, b, true)
RANK_UPDATE(herk, SYRK, TW_HERMITIAN, REAL_SCALAR, REAL_SCALAR, a, false)
RANK_UPDATE(herkx, SYR2K, TW_HERMITIAN, SCALAR, REAL_SCALAR, b, false)
RANK_UPDATE(her2k, SYR2K, TW_HERMITIAN, SCALAR, REAL_SCALAR, b, true)
TW_EXPORT_ALL(syrk_v2, syrk, SYRK)
TW_EXPORT_ALL(syrkx, syrkx, SYR2K)
TW_EXPORT_ALL(syr2k_v2, syr2k, SYR2K)
TW_EXPORT_COMPLEXES(herk_v2, herk, SYRK)
TW_EXPORT_COMPLEXES(herkx, herkx, SYR2K)
TW_EXPORT_COMPLEXES(her2k_v2, her2k, SYR2K)

#define MANNER(X) X(ENUM, side) X(ENUM, fill) X(ENUM, op) X(ENUM, diagonal)
#define TRIANGULAR(X) MANNER(X) X(INDEX, m) X(INDEX, n) X(IN, alpha) TW_MATRIX(X, IN, a)
#define TRIANGLE from_left(side, tw_triangle(SQUARE(a), fill, diagonal, op))

#define TRMM(X) TRIANGULAR(X) TW_MATRIX(X, IN, b) TW_MATRIX(X, OUT, c)
TW_ROUTINE(trmm, TRMM)
{
    CHECK_SIDE;
    return tw_multiply_by_triangle(call, SCALAR(alpha), TRIANGLE, from_left(side, PLAIN(b, m, n)),
                                   from_left(side, PLAIN(c, m, n)));
}
TW_EXPORT_ALL(trmm_v2, trmm, TRMM)

#define TRSM(X) TRIANGULAR(X) TW_MATRIX(X, OUT, b)
TW_ROUTINE(trsm, TRSM)
{
    CHECK_SIDE;
    return tw_solve(call, TRIANGLE, SCALAR(alpha), from_left(side, PLAIN(b, m, n)), 1);
}
TW_EXPORT_ALL(trsm_v2, trsm, TRSM)

#define TRSM_BATCHED(X) TRSM(X) X(INDEX, batches)
TW_ROUTINE(trsm_batched, TRSM_BATCHED)
{
    CHECK_SIDE;
    return tw_solve(call, tw_indirect(TRIANGLE), SCALAR(alpha), tw_indirect(from_left(side, PLAIN(b, m, n))),
                    batches);
}
TW_EXPORT_ALL(trsmBatched, trsm_batched, TRSM_BATCHED)
