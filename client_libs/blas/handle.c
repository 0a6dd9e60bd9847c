// cuBLAS's calls that do no arithmetic.
#include "client_libs/blas/view.h"

#define SUCCESS CUBLAS_STATUS_SUCCESS
#define ENTER(condition) \
    TW_PASS(!handle ? CUBLAS_STATUS_NOT_INITIALIZED : (condition) ? SUCCESS : CUBLAS_STATUS_INVALID_VALUE)

TW_ENTRY(cublasStatus_t, cublasCreate_v2, tw_blas **handle)
{
    return tw_blas_create(handle);
}

// A handle owns nothing on the device, so there is no need to wait for its work.
TW_ENTRY(cublasStatus_t, cublasDestroy_v2, tw_blas *handle)
{
    return tw_blas_destroy(handle);
}

TW_ENTRY(cublasStatus_t, cublasGetVersion, int *version)
{
    if (!version)
        return CUBLAS_STATUS_INVALID_VALUE;
    *version = tw_blas_version;
    return SUCCESS;
}

TW_ENTRY(cublasStatus_t, cublasGetVersion_v2, tw_blas *handle, int *version)
{
    (void)handle;
    return cublasGetVersion(version);
}

TW_ENTRY(cublasStatus_t, cublasSetStream_v2, tw_blas *handle, CUstream stream)
{
    ENTER(true);
    handle->stream = stream;
    handle->workspace = (tw_workspace){0};
    return SUCCESS;
}

TW_ENTRY(cublasStatus_t, cublasGetStream_v2, tw_blas *handle, CUstream *stream)
{
    ENTER(stream);
    *stream = handle->stream;
    return SUCCESS;
}

TW_ENTRY(cublasStatus_t, cublasSetWorkspace_v2, tw_blas *handle, void *workspace, size_t size)
{
    ENTER((uint64_t)workspace % 256 == 0);
    handle->workspace = (tw_workspace){(uint64_t)workspace, workspace ? size : 0};
    return SUCCESS;
}

#define SETTING(Name, field, is_valid)                                          \
    TW_ENTRY(cublasStatus_t, cublasSet##Name, tw_blas *handle, unsigned value)  \
    {                                                                           \
        ENTER(is_valid);                                                        \
        handle->field = value;                                                  \
        return SUCCESS;                                                         \
    }                                                                           \
    TW_ENTRY(cublasStatus_t, cublasGet##Name, tw_blas *handle, unsigned *value) \
    {                                                                           \
        ENTER(value);                                                           \
        *value = handle->field;                                                 \
        return SUCCESS;                                                         \
    }

SETTING(PointerMode_v2, pointer_mode, value <= CUBLAS_POINTER_MODE_DEVICE)
// These allow the library to be less exact or to use less of the device, and it takes no advantage.
SETTING(MathMode, math_mode, value < 2 * CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION)
SETTING(AtomicsMode, atomics_mode, value <= CUBLAS_ATOMICS_ALLOWED)
SETTING(EmulationStrategy, emulation_strategy, value <= CUBLAS_EMULATION_STRATEGY_EAGER)
SETTING(SmCountTarget, sm_count_target, value <= INT32_MAX)

typedef struct transfer {
    int64_t rows, columns, size;
    const void *from;
    int64_t from_step;
    void *to;
    int64_t to_step;
} transfer;

static cublasStatus_t copy(transfer t, CUstream stream, bool waits)
{
    if (t.rows < 0 || t.columns < 0 || t.size <= 0 || t.from_step < TW_MAX(t.rows, 1) ||
        t.to_step < TW_MAX(t.rows, 1))
        return CUBLAS_STATUS_INVALID_VALUE;
    if (!t.rows || !t.columns)
        return SUCCESS;
    const bool is_whole = t.from_step == t.rows && t.to_step == t.rows;
    const size_t size = (size_t)t.size, width = (size_t)t.rows * size * (is_whole ? (size_t)t.columns : 1);
    const CUDA_MEMCPY2D lines = {.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                                 .srcDevice = (CUdeviceptr)t.from,
                                 .srcPitch = is_whole ? width : (size_t)t.from_step * size,
                                 .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                                 .dstDevice = (CUdeviceptr)t.to,
                                 .dstPitch = is_whole ? width : (size_t)t.to_step * size,
                                 .WidthInBytes = width,
                                 .Height = is_whole ? 1 : (size_t)t.columns};
    CUcontext context = NULL;
    tw_traits device;
    return tw_attach(&context, &device) ||
                   (waits ? cuMemcpy2D_v2(&lines) : cuMemcpy2DAsync_v2(&lines, stream))
               ? CUBLAS_STATUS_MAPPING_ERROR
               : SUCCESS;
}

// Pointers say where they are, so getting is the same as setting.
#define COPIES(Shape, ending, rows, ...)                                                         \
    TW_ENTRY(cublasStatus_t, cublasSet##Shape##ending, __VA_ARGS__)                              \
    {                                                                                            \
        return copy((transfer){rows, count, size, from, from_step, to, to_step}, NULL, true);    \
    }                                                                                            \
    TW_ENTRY(cublasStatus_t, cublasSet##Shape##Async##ending, __VA_ARGS__, CUstream stream)      \
    {                                                                                            \
        return copy((transfer){rows, count, size, from, from_step, to, to_step}, stream, false); \
    }                                                                                            \
    TW_ENTRY_ALIAS(cublasGet##Shape##ending, cublasSet##Shape##ending);                          \
    TW_ENTRY_ALIAS(cublasGet##Shape##Async##ending, cublasSet##Shape##Async##ending)
#define SIDES(index) index count, index size, const void *from, index from_step, void *to, index to_step

COPIES(Vector, , 1, SIDES(int));
COPIES(Vector, _64, 1, SIDES(int64_t));
COPIES(Matrix, , rows, int rows, SIDES(int));
COPIES(Matrix, _64, rows, int64_t rows, SIDES(int64_t));
