// A handle, and one call that is made with it.
#ifndef TW_CLIENT_LIBS_BLAS_CALL_H
#define TW_CLIENT_LIBS_BLAS_CALL_H

#include "client_libs/base/code.h"
#include "client_libs/base/entry.h"
#include "client_libs/blas/abi.h"
#include "client_libs/blas/job.h"

typedef struct tw_workspace {
    uint64_t address, size;
} tw_workspace;

// cuBLAS's and cuBLASLt's are the same, since programs use one for the other.
typedef struct tw_blas {
    CUcontext context;
    CUstream stream;
    tw_workspace workspace;
    unsigned pointer_mode;
    unsigned math_mode, atomics_mode, emulation_strategy, sm_count_target; // only kept
    char tile[16];                                                         // from TELEWARP_BLAS_TILE
    unsigned slices;
} tw_blas;

typedef struct tw_call {
    const char *name;
    tw_element type;     // as the routine's name says
    uint8_t index_bytes; // of its integers
    tw_blas handle;
    tw_traits device;
} tw_call;

cublasStatus_t tw_blas_create(tw_blas **handle);
cublasStatus_t tw_blas_destroy(tw_blas *handle);
// As the library of this soname gives it.
extern const int tw_blas_version;

cublasStatus_t tw_begin_call(tw_call *call, const tw_blas *handle);

// These two say why, since the status alone does not.
static inline cublasStatus_t tw_invalid(const tw_call *call, const char *why)
{
    tw_say("%s: %s", call->name, why);
    return CUBLAS_STATUS_INVALID_VALUE;
}

static inline cublasStatus_t tw_not_supported(const tw_call *call, const char *what)
{
    tw_say("%s is not implemented for %s", call->name, what);
    return CUBLAS_STATUS_NOT_SUPPORTED;
}

#define TW_CHECK(condition, why) TW_PASS((condition) ? CUBLAS_STATUS_SUCCESS : tw_invalid(call, why))

cublasStatus_t tw_status_of(CUresult result);
cublasStatus_t tw_run(const tw_call *call, const tw_kernel *kernel, tw_grid grid, tw_job *job);

// Device memory for the work that a call puts in its stream before the end of the block.
typedef struct tw_scratch {
    tw_call *call;
    uint64_t address, borrowed; // how much of the workspace; with 0, it was allocated
} tw_scratch;

#define TW_SCRATCH(name) tw_scratch name __attribute__((cleanup(tw_scratch_release))) = {0}
cublasStatus_t tw_scratch_take(tw_call *call, uint64_t size, tw_scratch *scratch);
void tw_scratch_release(tw_scratch *scratch);

#endif
