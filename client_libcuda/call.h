// How the library's entry points are written.
#ifndef TW_CLIENT_LIBCUDA_CALL_H
#define TW_CLIENT_LIBCUDA_CALL_H

#include "client_libcuda/cuda_abi.h"

#define TW_EXPORT __attribute__((visibility("default")))

// Begins an exported function. It takes the place of the one in symbols.c that says "not supported".
#define TW_CALL(name, ...)                \
    TW_EXPORT CUresult name(__VA_ARGS__); \
    CUresult name(__VA_ARGS__)

// Exports an older name whose ABI is the same.
#define TW_ALIAS(name, target) TW_EXPORT __typeof__(target) name __attribute__((alias(#target)))

// Returns the result unless it is success.
#define TW_TRY(call)             \
    do {                         \
        CUresult tried = (call); \
        if (tried)               \
            return tried;        \
    } while (0)

// Returns CUDA_ERROR_INVALID_VALUE unless the arguments meet the condition.
#define TW_REQUIRE(condition) TW_TRY((condition) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE)

// Files that use these are compiled twice, since each such call has a twin for per-thread default streams.
#ifdef TW_PER_THREAD
#define TW_DEFAULT_STREAM CU_STREAM_PER_THREAD
#define TW_BLOCKING_CALL(name, ...) TW_CALL(name##_ptds, __VA_ARGS__)
#define TW_STREAM_CALL(name, ...) TW_CALL(name##_ptsz, __VA_ARGS__)
#else
#define TW_DEFAULT_STREAM CU_STREAM_LEGACY
#define TW_BLOCKING_CALL(name, ...) TW_CALL(name, __VA_ARGS__)
#define TW_STREAM_CALL(name, ...) TW_CALL(name, __VA_ARGS__)
#endif
#define TW_OR_DEFAULT(stream) ((stream) ? (stream) : TW_DEFAULT_STREAM)

// Gives CUDA_ERROR_NOT_SUPPORTED, and names what was wanted when TELEWARP_LOG is set.
CUresult tw_unsupported(const char *what);

#endif
