// The entry points that allocate, place, write or watch memory in a stream. Compiled once for each kind of
// default stream.
#include "client_libcuda/batch.h"
#include "client_libcuda/loan.h"
#include "client_libcuda/managed.h"
#include "client_libcuda/value.h"

TW_STREAM_CALL(cuMemAllocAsync, CUdeviceptr *pointer, size_t size, CUstream stream)
{
    return tw_allocate_in_stream(pointer, size, NULL, TW_OR_DEFAULT(stream));
}

TW_STREAM_CALL(cuMemAllocFromPoolAsync, CUdeviceptr *pointer, size_t size, CUmemoryPool pool, CUstream stream)
{
    TW_REQUIRE(pool);
    return tw_allocate_in_stream(pointer, size, pool, TW_OR_DEFAULT(stream));
}

TW_STREAM_CALL(cuMemFreeAsync, CUdeviceptr pointer, CUstream stream)
{
    return tw_free_in_stream(pointer, TW_OR_DEFAULT(stream));
}

TW_STREAM_CALL(cuMemPrefetchAsync, CUdeviceptr pointer, size_t size, CUdevice device, CUstream stream)
{
    return tw_prefetch(pointer, size, tw_location_of(device), TW_OR_DEFAULT(stream));
}

TW_STREAM_CALL(cuMemPrefetchAsync_v2, CUdeviceptr pointer, size_t size, CUmemLocation location,
               unsigned flags, CUstream stream)
{
    TW_REQUIRE(!flags);
    return tw_prefetch(pointer, size, location, TW_OR_DEFAULT(stream));
}

static CUresult prefetch_batch(const CUdeviceptr *pointers, const size_t *sizes, size_t count,
                               const CUmemLocation *locations, const size_t *starts, size_t run_count,
                               unsigned long long flags, CUstream stream)
{
    stream = TW_OR_DEFAULT(stream);
    TW_REQUIRE(pointers && sizes && locations && tw_are_runs(starts, run_count, count) && !flags &&
               stream != CU_STREAM_LEGACY);
    for (size_t i = 0, run = 0; i < count; i++) {
        run += run + 1 < run_count && starts[run + 1] == i;
        TW_TRY(tw_prefetch(pointers[i], sizes[i], locations[run], stream));
    }
    return CUDA_SUCCESS;
}

#define PREFETCH_BATCH(name)                                                                           \
    TW_STREAM_CALL(name, CUdeviceptr *pointers, size_t *sizes, size_t count, CUmemLocation *locations, \
                   size_t *starts, size_t run_count, unsigned long long flags, CUstream stream)        \
    {                                                                                                  \
        return prefetch_batch(pointers, sizes, count, locations, starts, run_count, flags, stream);    \
    }

// Discarding allows the contents to be lost, and they never are.
PREFETCH_BATCH(cuMemPrefetchBatchAsync)
PREFETCH_BATCH(cuMemDiscardAndPrefetchBatchAsync)

// NOLINTNEXTLINE(readability-non-const-parameter): CUDA's prototype
TW_STREAM_CALL(cuMemDiscardBatchAsync, CUdeviceptr *pointers, size_t *sizes, size_t count,
               unsigned long long flags, CUstream stream)
{
    stream = TW_OR_DEFAULT(stream);
    TW_REQUIRE(pointers && sizes && count && !flags && stream != CU_STREAM_LEGACY);
    for (size_t i = 0; i < count; i++)
        TW_TRY(tw_attach(stream, pointers[i], sizes[i], CU_MEM_ATTACH_GLOBAL));
    return CUDA_SUCCESS;
}

TW_STREAM_CALL(cuStreamAttachMemAsync, CUstream stream, CUdeviceptr pointer, size_t size, unsigned flags)
{
    return tw_attach(TW_OR_DEFAULT(stream), pointer, size, flags);
}

#define BATCH(name)                                                                             \
    TW_STREAM_CALL(name, CUstream stream, unsigned count, CUstreamBatchMemOpParams *operations, \
                   unsigned flags)                                                              \
    {                                                                                           \
        return tw_run_operations(TW_OR_DEFAULT(stream), operations, count, flags);              \
    }
#define SINGLE(name, kind, type)                                                           \
    TW_STREAM_CALL(name, CUstream stream, CUdeviceptr address, type value, unsigned flags) \
    {                                                                                      \
        CUstreamBatchMemOpParams operation = {                                             \
            .waitValue = {CU_STREAM_MEM_OP_##kind, address, value, flags}};                \
        return tw_run_operations(TW_OR_DEFAULT(stream), &operation, 1, 0);                 \
    }
#define OPERATIONS(suffix)                                           \
    BATCH(cuStreamBatchMemOp##suffix)                                \
    SINGLE(cuStreamWaitValue32##suffix, WAIT_VALUE_32, cuuint32_t)   \
    SINGLE(cuStreamWaitValue64##suffix, WAIT_VALUE_64, cuuint64_t)   \
    SINGLE(cuStreamWriteValue32##suffix, WRITE_VALUE_32, cuuint32_t) \
    SINGLE(cuStreamWriteValue64##suffix, WRITE_VALUE_64, cuuint64_t)

OPERATIONS()
OPERATIONS(_v2)
