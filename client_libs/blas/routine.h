// Most of cuBLAS's routines exist for four types and for two sizes of integer. Each is written once.
#ifndef TW_CLIENT_LIBS_BLAS_ROUTINE_H
#define TW_CLIENT_LIBS_BLAS_ROUTINE_H

#include "client_libs/blas/product.h"

// A routine's parameters after the handle are a macro that has X(KIND, name) for each. These are the kinds.
#define TW_KIND_ENUM(index) unsigned
#define TW_KIND_INDEX(index) index
#define TW_KIND_STRIDE(index) long long
#define TW_KIND_IN(index) const void *
#define TW_KIND_OUT(index) void *

#define TW_NARROW_PARAMETER(kind, name) , TW_KIND_##kind(int) name
#define TW_WIDE_PARAMETER(kind, name) , TW_KIND_##kind(int64_t) name
#define TW_ARGUMENT(kind, name) , name

#define TW_ROUTINE(routine, LIST) static cublasStatus_t routine(tw_call *call LIST(TW_WIDE_PARAMETER))

#define TW_EXPORT_AS(symbol, element, index, PARAMETER, routine, LIST)                   \
    TW_ENTRY(cublasStatus_t, symbol, tw_blas *handle LIST(PARAMETER))                    \
    {                                                                                    \
        tw_call call = {.name = #symbol, .type = element, .index_bytes = sizeof(index)}; \
        TW_PASS(tw_begin_call(&call, handle));                                           \
        return routine(&call LIST(TW_ARGUMENT));                                         \
    }

// Exports cublasNAME.
#define TW_EXPORT_NARROW(name, element, routine, LIST) \
    TW_EXPORT_AS(cublas##name, element, int, TW_NARROW_PARAMETER, routine, LIST)
// Exports cublasNAME and cublasNAME_64.
#define TW_EXPORT(name, element, routine, LIST)    \
    TW_EXPORT_NARROW(name, element, routine, LIST) \
    TW_EXPORT_AS(cublas##name##_64, element, int64_t, TW_WIDE_PARAMETER, routine, LIST)

#define TW_REALS(EXPORT, name, ...) \
    EXPORT(S##name, TW_REAL32, __VA_ARGS__) EXPORT(D##name, TW_REAL64, __VA_ARGS__)
#define TW_COMPLEXES(EXPORT, name, ...) \
    EXPORT(C##name, TW_COMPLEX32, __VA_ARGS__) EXPORT(Z##name, TW_COMPLEX64, __VA_ARGS__)
#define TW_EXPORT_REALS(...) TW_REALS(TW_EXPORT, __VA_ARGS__)
#define TW_EXPORT_COMPLEXES(...) TW_COMPLEXES(TW_EXPORT, __VA_ARGS__)
#define TW_EXPORT_ALL(...)       \
    TW_EXPORT_REALS(__VA_ARGS__) \
    TW_EXPORT_COMPLEXES(__VA_ARGS__)
#define TW_EXPORT_ALL_NARROW(...) \
    TW_REALS(TW_EXPORT_NARROW, __VA_ARGS__) TW_COMPLEXES(TW_EXPORT_NARROW, __VA_ARGS__)

// Parameters that go together: `a` and `lda`, or `x` and `incx`.
#define TW_MATRIX(X, KIND, name) X(KIND, name) X(INDEX, ld##name)
#define TW_VECTOR(X, KIND, name) X(KIND, name) X(INDEX, inc##name)

// Views of those, and of scalars, in the routine's own type.
#define MATRIX(name, op, rows, columns) tw_matrix(call->type, name, ld##name, op, rows, columns)
#define PLAIN(name, rows, columns) MATRIX(name, CUBLAS_OP_N, rows, columns)
#define SCALAR(name) tw_scalar_at(call, name, call->type)
#define REAL_SCALAR(name) tw_scalar_at(call, name, tw_real_of(call->type))

#endif
