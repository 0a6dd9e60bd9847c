// The general products of matrices.
#include "client_libs/blas/routine.h"

#define SHAPE(X) X(ENUM, a_op) X(ENUM, b_op) X(INDEX, m) X(INDEX, n) X(INDEX, k)
#define OPERANDS(X, SHAPED) \
    SHAPE(X) X(IN, alpha) SHAPED(X, IN, a) SHAPED(X, IN, b) X(IN, beta) SHAPED(X, OUT, c)
#define STRIDED(X, KIND, name) TW_MATRIX(X, KIND, name) X(STRIDE, name##_step)
#define TYPED(X, KIND, name) X(KIND, name) X(ENUM, name##_type) X(INDEX, ld##name)
#define TYPED_STRIDED(X, KIND, name) TYPED(X, KIND, name) X(STRIDE, name##_step)
// We have one algorithm, whichever is asked for.
#define METHOD(X) X(ENUM, compute) X(ENUM, algorithm)

#define PRODUCT(scalars, factors, results)                                                \
    tw_update(tw_scalar_at(call, alpha, scalars), tw_matrix(factors, a, lda, a_op, m, k), \
              tw_matrix(factors, b, ldb, b_op, k, n), tw_scalar_at(call, beta, scalars),  \
              tw_matrix(results, c, ldc, CUBLAS_OP_N, m, n))
#define UNIFORM_PRODUCT PRODUCT(call->type, call->type, call->type)

// Declares the product `p` of a routine that names its types.
#define TYPED_PRODUCT(p)                                                                       \
    const tw_element factors = tw_element_of(a_type), results = tw_element_of(c_type);         \
    tw_element scalars;                                                                        \
    TW_PASS(tw_scalar_type(call, compute, factors, tw_element_of(b_type), results, &scalars)); \
    const tw_product p = PRODUCT(scalars, factors, results)

static cublasStatus_t multiply_listed(tw_call *call, tw_product p, int64_t batches)
{
    p.a.is_indirect = p.b.is_indirect = p.c.is_indirect = p.d.is_indirect = true;
    p.batches = batches;
    return tw_multiply(call, p);
}

static cublasStatus_t multiply_strided(tw_call *call, tw_product p, int64_t a_step, int64_t b_step,
                                       int64_t c_step, int64_t batches)
{
    p.a.batch_step = a_step;
    p.b.batch_step = b_step;
    p.c.batch_step = p.d.batch_step = c_step;
    p.batches = batches;
    return tw_multiply(call, p);
}

#define GEMM(X) OPERANDS(X, TW_MATRIX)
TW_ROUTINE(gemm, GEMM)
{
    return tw_multiply(call, UNIFORM_PRODUCT);
}
TW_EXPORT_ALL(gemm_v2, gemm, GEMM)
TW_EXPORT_COMPLEXES(gemm3m, gemm, GEMM)
TW_EXPORT(Hgemm, TW_HALF, gemm, GEMM)

#define BATCHED(X) GEMM(X) X(INDEX, batches)
TW_ROUTINE(gemm_batched, BATCHED)
{
    return multiply_listed(call, UNIFORM_PRODUCT, batches);
}
TW_EXPORT_ALL(gemmBatched, gemm_batched, BATCHED)
TW_EXPORT(Cgemm3mBatched, TW_COMPLEX32, gemm_batched, BATCHED)
TW_EXPORT(HgemmBatched, TW_HALF, gemm_batched, BATCHED)

#define STRIDED_BATCHED(X) OPERANDS(X, STRIDED) X(INDEX, batches)
TW_ROUTINE(gemm_strided, STRIDED_BATCHED)
{
    return multiply_strided(call, UNIFORM_PRODUCT, a_step, b_step, c_step, batches);
}
TW_EXPORT_ALL(gemmStridedBatched, gemm_strided, STRIDED_BATCHED)
TW_EXPORT(Cgemm3mStridedBatched, TW_COMPLEX32, gemm_strided, STRIDED_BATCHED)
TW_EXPORT(HgemmStridedBatched, TW_HALF, gemm_strided, STRIDED_BATCHED)

#define IN_SINGLE(X) OPERANDS(X, TYPED)
TW_ROUTINE(gemm_in_single, IN_SINGLE)
{
    const unsigned compute = CUBLAS_COMPUTE_32F;
    TYPED_PRODUCT(p);
    return scalars == call->type ? tw_multiply(call, p) : tw_not_supported(call, "this combination of types");
}
TW_EXPORT(SgemmEx, TW_REAL32, gemm_in_single, IN_SINGLE)
TW_EXPORT(CgemmEx, TW_COMPLEX32, gemm_in_single, IN_SINGLE)
TW_EXPORT(Cgemm3mEx, TW_COMPLEX32, gemm_in_single, IN_SINGLE)

#define GEMM_EX(X) OPERANDS(X, TYPED) METHOD(X)
TW_ROUTINE(gemm_ex, GEMM_EX)
{
    (void)algorithm;
    TYPED_PRODUCT(p);
    return tw_multiply(call, p);
}
TW_EXPORT(GemmEx, 0, gemm_ex, GEMM_EX)

#define BATCHED_EX(X) OPERANDS(X, TYPED) X(INDEX, batches) METHOD(X)
TW_ROUTINE(gemm_batched_ex, BATCHED_EX)
{
    (void)algorithm;
    TYPED_PRODUCT(p);
    return multiply_listed(call, p, batches);
}
TW_EXPORT(GemmBatchedEx, 0, gemm_batched_ex, BATCHED_EX)

#define STRIDED_EX(X) OPERANDS(X, TYPED_STRIDED) X(INDEX, batches) METHOD(X)
TW_ROUTINE(gemm_strided_ex, STRIDED_EX)
{
    (void)algorithm;
    TYPED_PRODUCT(p);
    return multiply_strided(call, p, a_step, b_step, c_step, batches);
}
TW_EXPORT(GemmStridedBatchedEx, 0, gemm_strided_ex, STRIDED_EX)
