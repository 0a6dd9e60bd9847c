// Operations on vectors.
#include "client_libs/blas/routine.h"

extern const char vectors_s_ptx[], vectors_d_ptx[], vectors_c_ptx[], vectors_z_ptx[];
static const char *const texts[] = {vectors_s_ptx, vectors_d_ptx, vectors_c_ptx, vectors_z_ptx};

enum {
    EACH_THREAD = 16, // elements, before another block is worth its while
    BLOCKS_PER_UNIT = 8
};

// Here a negative length is an empty vector, and so is a lone one whose increment is not positive.
#define VECTOR(name) tw_vector(call->type, name, inc##name, TW_MAX(n, 0))
#define LONE(name) tw_vector(call->type, name, inc##name, inc##name > 0 ? TW_MAX(n, 0) : 0)

static cublasStatus_t pair_job(const tw_call *call, const tw_view *x, const tw_view *y, tw_job *job)
{
    TW_PASS(tw_check_view(call, x));
    TW_PASS(tw_check_view(call, y));
    TW_CHECK(!x->rows || (x->address && y->address), "a vector is NULL");
    *job = (tw_job){tw_operand_of(x), tw_operand_of(y), .m = (int32_t)x->rows,
                    .mode.is = {tw_form_of(x), tw_form_of(y)}};
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t launch_reduction(tw_call *call, tw_job job)
{
    const int64_t wanted = tw_divide_up(job.m, TW_PLAIN_THREADS * EACH_THREAD);
    const uint64_t blocks = (uint64_t)TW_MIN(wanted, (int64_t)call->device.compute_units * BLOCKS_PER_UNIT);
    const tw_kernel kernel = {texts[tw_arithmetic_of(call->type)], "reduce", {0}};
    TW_SCRATCH(tallies);
    if (blocks > 1) {
        TW_PASS(tw_scratch_take(call, blocks * TW_TALLY_BYTES, &tallies));
        job.c.address = tallies.address;
        TW_PASS(tw_run(call, &kernel, (tw_grid){blocks, .threads = TW_PLAIN_THREADS}, &job));
        job.m = 0;
        job.n = (int32_t)blocks;
    }
    return tw_run(call, &kernel, (tw_grid){1, .threads = TW_PLAIN_THREADS}, &job);
}

// Only an answer for the host makes the call wait.
static cublasStatus_t reduce(tw_call *call, tw_reduction kind, tw_view x, tw_view y, void *result)
{
    const tw_element type = kind == TW_DOT ? call->type : tw_real_of(call->type);
    const size_t size = kind >= TW_LARGEST ? call->index_bytes : (size_t)tw_size_of(type);
    tw_job job;
    TW_PASS(pair_job(call, &x, &y, &job));
    TW_CHECK(result, "the result is NULL");
    job.k = (int32_t)kind;
    job.d = (tw_operand){(uint64_t)result, .row_step = call->index_bytes};
    job.mode.is.d = (uint8_t)type;
    if (call->handle.pointer_mode == CUBLAS_POINTER_MODE_DEVICE)
        return launch_reduction(call, job);
    TW_SCRATCH(answer);
    TW_PASS(tw_scratch_take(call, size, &answer));
    job.d.address = answer.address;
    TW_PASS(launch_reduction(call, job));
    TW_PASS(tw_status_of(cuMemcpyDtoHAsync_v2(result, answer.address, size, call->handle.stream)));
    return tw_status_of(cuStreamSynchronize(call->handle.stream));
}

// With no cosine and sine, swaps.
static cublasStatus_t rotate(tw_call *call, tw_view x, tw_view y, const tw_scalar *turn)
{
    const tw_element arithmetic = tw_arithmetic_of(call->type);
    tw_job job;
    TW_PASS(pair_job(call, &x, &y, &job));
    if (!job.m)
        return CUBLAS_STATUS_SUCCESS;
    if (turn) {
        TW_CHECK(!turn[0].is_missing && !turn[1].is_missing, "the cosine or the sine is NULL");
        job.k = 1;
        job.mode.is.alpha = tw_pack_scalar(&turn[0], arithmetic, job.alpha) & 31;
        job.mode.is.beta = tw_pack_scalar(&turn[1], arithmetic, job.beta) & 31;
    }
    return tw_run(call, &(tw_kernel){texts[arithmetic], "rotate", {0}},
                  (tw_grid){(uint64_t)tw_divide_up(job.m, TW_PLAIN_THREADS), .threads = TW_PLAIN_THREADS},
                  &job);
}

// The routines that end in Ex name their types. This makes them calls of the usual kind.
static cublasStatus_t take_types(tw_call *call, unsigned x_type, unsigned y_type, unsigned execution_type)
{
    call->type = tw_element_of(x_type);
    const tw_element arithmetic = tw_arithmetic_of(call->type);
    if (x_type != y_type || arithmetic >= TW_INT32 ||
        tw_real_of(arithmetic) != tw_real_of(tw_arithmetic_of(tw_element_of(execution_type))))
        return tw_not_supported(call, "this combination of types");
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t take_scalar(const tw_call *call, const void *pointer, unsigned type, tw_scalar *scalar)
{
    const tw_element given = tw_element_of(type), arithmetic = tw_arithmetic_of(call->type);
    if (given != arithmetic && given != tw_real_of(arithmetic))
        return tw_not_supported(call, "this type of scalar");
    *scalar = tw_scalar_at(call, pointer, given);
    return CUBLAS_STATUS_SUCCESS;
}

#define TYPED(X, KIND, name) X(KIND, name) X(ENUM, name##_type) X(INDEX, inc##name)
#define TYPED_RESULT(X) X(OUT, result) X(ENUM, result_type) X(ENUM, execution)

#define AXPY(X) X(INDEX, n) X(IN, alpha) TW_VECTOR(X, IN, x) TW_VECTOR(X, OUT, y)
TW_ROUTINE(axpy, AXPY)
{
    return tw_add(call, SCALAR(alpha), VECTOR(x), TW_CONSTANT(1), VECTOR(y), VECTOR(y), 1);
}
TW_EXPORT_ALL(axpy_v2, axpy, AXPY)

#define AXPY_EX(X) \
    X(INDEX, n) X(IN, alpha) X(ENUM, alpha_type) TYPED(X, IN, x) TYPED(X, OUT, y) X(ENUM, execution)
TW_ROUTINE(axpy_ex, AXPY_EX)
{
    tw_scalar factor;
    TW_PASS(take_types(call, x_type, y_type, execution));
    TW_PASS(take_scalar(call, alpha, alpha_type, &factor));
    return tw_add(call, factor, VECTOR(x), TW_CONSTANT(1), VECTOR(y), VECTOR(y), 1);
}
TW_EXPORT(AxpyEx, 0, axpy_ex, AXPY_EX)

static cublasStatus_t scale(tw_call *call, tw_scalar alpha, tw_view x)
{
    alpha.zero_multiplies = true;
    return tw_scale(call, alpha, x, x, 1);
}

#define SCAL(X) X(INDEX, n) X(IN, alpha) TW_VECTOR(X, OUT, x)
TW_ROUTINE(scal, SCAL)
{
    return scale(call, SCALAR(alpha), LONE(x));
}
TW_EXPORT_ALL(scal_v2, scal, SCAL)

TW_ROUTINE(scal_by_real, SCAL)
{
    return scale(call, REAL_SCALAR(alpha), LONE(x));
}
TW_EXPORT(Csscal_v2, TW_COMPLEX32, scal_by_real, SCAL)
TW_EXPORT(Zdscal_v2, TW_COMPLEX64, scal_by_real, SCAL)

#define SCAL_EX(X) X(INDEX, n) X(IN, alpha) X(ENUM, alpha_type) TYPED(X, OUT, x) X(ENUM, execution)
TW_ROUTINE(scal_ex, SCAL_EX)
{
    tw_scalar factor;
    TW_PASS(take_types(call, x_type, x_type, execution));
    TW_PASS(take_scalar(call, alpha, alpha_type, &factor));
    return scale(call, factor, LONE(x));
}
TW_EXPORT(ScalEx, 0, scal_ex, SCAL_EX)

#define COPY(X) X(INDEX, n) TW_VECTOR(X, IN, x) TW_VECTOR(X, OUT, y)
TW_ROUTINE(copy, COPY)
{
    return tw_scale(call, TW_CONSTANT(1), VECTOR(x), VECTOR(y), 1);
}
TW_EXPORT_ALL(copy_v2, copy, COPY)

#define SWAP(X) X(INDEX, n) TW_VECTOR(X, OUT, x) TW_VECTOR(X, OUT, y)
TW_ROUTINE(swap, SWAP)
{
    return rotate(call, VECTOR(x), VECTOR(y), NULL);
}
TW_EXPORT_ALL(swap_v2, swap, SWAP)

#define ROT(X) SWAP(X) X(IN, c) X(IN, s)
TW_ROUTINE(rot, ROT)
{
    return rotate(call, VECTOR(x), VECTOR(y), (tw_scalar[]){REAL_SCALAR(c), SCALAR(s)});
}
TW_EXPORT_ALL(rot_v2, rot, ROT)

TW_ROUTINE(rot_by_real, ROT)
{
    return rotate(call, VECTOR(x), VECTOR(y), (tw_scalar[]){REAL_SCALAR(c), REAL_SCALAR(s)});
}
TW_EXPORT(Csrot_v2, TW_COMPLEX32, rot_by_real, ROT)
TW_EXPORT(Zdrot_v2, TW_COMPLEX64, rot_by_real, ROT)

#define DOT(X) X(INDEX, n) TW_VECTOR(X, IN, x) TW_VECTOR(X, IN, y) X(OUT, result)
TW_ROUTINE(dot, DOT)
{
    return reduce(call, TW_DOT, VECTOR(x), VECTOR(y), result);
}
TW_EXPORT_REALS(dot_v2, dot, DOT)
TW_EXPORT_COMPLEXES(dotu_v2, dot, DOT)

TW_ROUTINE(dotc, DOT)
{
    return reduce(call, TW_DOT, tw_conjugated(VECTOR(x)), VECTOR(y), result);
}
TW_EXPORT_COMPLEXES(dotc_v2, dotc, DOT)

#define DOT_EX(X) X(INDEX, n) TYPED(X, IN, x) TYPED(X, IN, y) TYPED_RESULT(X)
#define DOT_WITH_TYPES(Name, routine)                              \
    TW_ROUTINE(routine##_ex, DOT_EX)                               \
    {                                                              \
        TW_PASS(take_types(call, x_type, y_type, execution));      \
        TW_PASS(take_types(call, x_type, result_type, execution)); \
        return routine(call, n, x, incx, y, incy, result);         \
    }                                                              \
    TW_EXPORT(Name, 0, routine##_ex, DOT_EX)
DOT_WITH_TYPES(DotEx, dot)
DOT_WITH_TYPES(DotcEx, dotc)

#define MEASURE(X) X(INDEX, n) TW_VECTOR(X, IN, x) X(OUT, result)
#define MEASURES(routine, kind, S, D, C, Z)                    \
    TW_ROUTINE(routine, MEASURE)                               \
    {                                                          \
        return reduce(call, kind, LONE(x), LONE(x), result);   \
    }                                                          \
    TW_EXPORT(S##routine##_v2, TW_REAL32, routine, MEASURE)    \
    TW_EXPORT(D##routine##_v2, TW_REAL64, routine, MEASURE)    \
    TW_EXPORT(C##routine##_v2, TW_COMPLEX32, routine, MEASURE) \
    TW_EXPORT(Z##routine##_v2, TW_COMPLEX64, routine, MEASURE)
MEASURES(nrm2, TW_NORM, S, D, Sc, Dz)
MEASURES(asum, TW_SUM_OF_SIZES, S, D, Sc, Dz)
MEASURES(amax, TW_LARGEST, Is, Id, Ic, Iz)
MEASURES(amin, TW_SMALLEST, Is, Id, Ic, Iz)

#define NRM2_EX(X) X(INDEX, n) TYPED(X, IN, x) TYPED_RESULT(X)
TW_ROUTINE(nrm2_ex, NRM2_EX)
{
    TW_PASS(take_types(call, x_type, x_type, execution));
    if (tw_element_of(result_type) != tw_real_of(call->type))
        return tw_not_supported(call, "this type of result");
    return nrm2(call, n, x, incx, result);
}
TW_EXPORT(Nrm2Ex, 0, nrm2_ex, NRM2_EX)
