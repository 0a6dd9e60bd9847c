#include "client_libs/blas/call.h"

#include <stdlib.h>
#include <string.h>

#include "client_libs/blas/choice.h"

enum {
    SCRATCH_ALIGNMENT = 256,
    MOST_FORCED_SLICES = 1024
};

static bool read_tile_setting(tw_blas *handle)
{
    const char *setting = tw_get_extras()->environment("TELEWARP_BLAS_TILE");
    if (!setting)
        return true;
    const size_t length = strcspn(setting, ":");
    memcpy(handle->tile, setting, TW_MIN(length, sizeof handle->tile - 1));
    uint64_t slices = 0;
    tw_error error;
    bool is_valid = false;
    if (!tw_is_tile_name(handle->tile))
        tw_say("TELEWARP_BLAS_TILE: there is no tile '%s'", handle->tile);
    else if (setting[length] &&
             !tw_get_extras()->parse_number("the number of slices in TELEWARP_BLAS_TILE",
                                            setting + length + 1, MOST_FORCED_SLICES, &slices, &error))
        tw_say("%s", error.message);
    else
        is_valid = true;
    handle->slices = (unsigned)slices;
    return is_valid;
}

cublasStatus_t tw_blas_create(tw_blas **handle)
{
    tw_blas made = {0};
    tw_traits device;
    if (!handle)
        return CUBLAS_STATUS_INVALID_VALUE;
    if (tw_attach(&made.context, &device) || !read_tile_setting(&made))
        return CUBLAS_STATUS_NOT_INITIALIZED;
    if (!(*handle = malloc(sizeof made)))
        return CUBLAS_STATUS_ALLOC_FAILED;
    **handle = made;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t tw_blas_destroy(tw_blas *handle)
{
    const cublasStatus_t status = handle ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
    free(handle);
    return status;
}

cublasStatus_t tw_begin_call(tw_call *call, const tw_blas *handle)
{
    if (!handle)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    call->handle = *handle;
    return tw_status_of(tw_attach(&call->handle.context, &call->device));
}

cublasStatus_t tw_status_of(CUresult result)
{
    return !result                              ? CUBLAS_STATUS_SUCCESS
           : result == CUDA_ERROR_OUT_OF_MEMORY ? CUBLAS_STATUS_ALLOC_FAILED
                                                : CUBLAS_STATUS_EXECUTION_FAILED;
}

cublasStatus_t tw_run(const tw_call *call, const tw_kernel *kernel, tw_grid grid, tw_job *job)
{
    return tw_status_of(tw_launch_kernel(kernel, grid, job, call->handle.stream));
}

// Allocating in the stream neither waits nor breaks a capture.
cublasStatus_t tw_scratch_take(tw_call *call, uint64_t size, tw_scratch *scratch)
{
    tw_workspace *room = &call->handle.workspace;
    size = tw_align_up(size, SCRATCH_ALIGNMENT);
    if (size <= room->size && room->address % 16 == 0) {
        *scratch = (tw_scratch){call, room->address, size};
        *room = (tw_workspace){room->address + size, room->size - size};
        return CUBLAS_STATUS_SUCCESS;
    }
    CUdeviceptr address;
    TW_PASS(tw_status_of(cuMemAllocAsync(&address, size, call->handle.stream)));
    *scratch = (tw_scratch){call, address, 0};
    return CUBLAS_STATUS_SUCCESS;
}

void tw_scratch_release(tw_scratch *scratch)
{
    tw_blas *handle = scratch->call ? &scratch->call->handle : NULL;
    if (handle && scratch->borrowed)
        handle->workspace = (tw_workspace){scratch->address, handle->workspace.size + scratch->borrowed};
    else if (handle)
        cuMemFreeAsync(scratch->address, handle->stream);
}
