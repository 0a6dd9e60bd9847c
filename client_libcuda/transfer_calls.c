// The entry points for copies and memsets. Compiled once for each kind of default stream.
#include "client_libcuda/batch.h"
#include "client_libcuda/transfer.h"

#define BLOCKING_ONLY(blocking_name, body, ...)  \
    TW_BLOCKING_CALL(blocking_name, __VA_ARGS__) \
    {                                            \
        CUstream stream = TW_DEFAULT_STREAM;     \
        const unsigned how = TW_BLOCKING;        \
        return body;                             \
    }

// Declares a call that uses the default stream and its twin that takes a stream. The body follows as an
// expression, which passes on `stream` and `how`.
#define BOTH_CALLS(blocking_name, async_name, body, ...)     \
    BLOCKING_ONLY(blocking_name, body, __VA_ARGS__)          \
    TW_STREAM_CALL(async_name, __VA_ARGS__, CUstream stream) \
    {                                                        \
        stream = TW_OR_DEFAULT(stream);                      \
        const unsigned how = 0;                              \
        return body;                                         \
    }

// clang-format off
BOTH_CALLS(cuMemcpy, cuMemcpyAsync, tw_copy_bytes(to, from, size, stream, how),
           CUdeviceptr to, CUdeviceptr from, size_t size)
BOTH_CALLS(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2,
           tw_copy_bytes(to, (uint64_t)from, size, stream, how | TW_TO_DEVICE),
           CUdeviceptr to, const void *from, size_t size)
BOTH_CALLS(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2,
           tw_copy_bytes((uint64_t)to, from, size, stream, how | TW_FROM_DEVICE),
           void *to, CUdeviceptr from, size_t size)
BOTH_CALLS(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2,
           tw_copy_bytes(to, from, size, stream, how | TW_TO_DEVICE | TW_FROM_DEVICE),
           CUdeviceptr to, CUdeviceptr from, size_t size)
// A pointer tells its own context.
BOTH_CALLS(cuMemcpyPeer, cuMemcpyPeerAsync,
           to_context && from_context ? tw_copy_bytes(to, from, size, stream, how) : CUDA_ERROR_INVALID_CONTEXT,
           CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t size)
BOTH_CALLS(cuMemcpy2D_v2, cuMemcpy2DAsync_v2, tw_copy_2d(copy, stream, how), const CUDA_MEMCPY2D *copy)
BOTH_CALLS(cuMemcpy3D_v2, cuMemcpy3DAsync_v2, tw_copy_3d(copy, stream, how), const CUDA_MEMCPY3D *copy)
BOTH_CALLS(cuMemcpy3DPeer, cuMemcpy3DPeerAsync, tw_copy_3d_peer(copy, stream, how),
           const CUDA_MEMCPY3D_PEER *copy)

// Copies within an array's first row.
#define ROW(...) tw_copy_2d(&(CUDA_MEMCPY2D){.WidthInBytes = size, .Height = 1, __VA_ARGS__}, stream, how)
#define SIDE(side, kind, field, value) .side##MemoryType = CU_MEMORYTYPE_##kind, .side##field = value
#define TO_ARRAY SIDE(dst, ARRAY, Array, to), .dstXInBytes = to_offset
#define FROM_ARRAY SIDE(src, ARRAY, Array, from), .srcXInBytes = from_offset
BOTH_CALLS(cuMemcpyHtoA_v2, cuMemcpyHtoAAsync_v2, ROW(TO_ARRAY, SIDE(src, HOST, Host, from)),
           CUarray to, size_t to_offset, const void *from, size_t size)
BOTH_CALLS(cuMemcpyAtoH_v2, cuMemcpyAtoHAsync_v2, ROW(SIDE(dst, HOST, Host, to), FROM_ARRAY),
           void *to, CUarray from, size_t from_offset, size_t size)
BLOCKING_ONLY(cuMemcpyDtoA_v2, ROW(TO_ARRAY, SIDE(src, DEVICE, Device, from)),
              CUarray to, size_t to_offset, CUdeviceptr from, size_t size)
BLOCKING_ONLY(cuMemcpyAtoD_v2, ROW(SIDE(dst, DEVICE, Device, to), FROM_ARRAY),
              CUdeviceptr to, CUarray from, size_t from_offset, size_t size)
BLOCKING_ONLY(cuMemcpyAtoA_v2, ROW(TO_ARRAY, FROM_ARRAY),
              CUarray to, size_t to_offset, CUarray from, size_t from_offset, size_t size)

#define FILL(row_pitch, elements, rows)                                                                  \
    tw_fill((Tw__Fill)TW_MESSAGE(fill, .to = to, .pitch = row_pitch, .width = elements, .height = rows, \
                                 .value = value, .element_bytes = sizeof value), stream, how)
#define MEMSETS(bits, type)                                                                  \
    BOTH_CALLS(cuMemsetD##bits##_v2, cuMemsetD##bits##Async, FILL(0, count, 1),              \
               CUdeviceptr to, type value, size_t count)                                     \
    BOTH_CALLS(cuMemsetD2D##bits##_v2, cuMemsetD2D##bits##Async, FILL(pitch, width, height), \
               CUdeviceptr to, size_t pitch, type value, size_t width, size_t height)

MEMSETS(8, unsigned char)
MEMSETS(16, unsigned short)
MEMSETS(32, unsigned)
// clang-format on

TW_BLOCKING_CALL(cuMemcpy2DUnaligned_v2, const CUDA_MEMCPY2D *copy)
{
    return tw_copy_2d(copy, TW_DEFAULT_STREAM, TW_BLOCKING);
}

TW_STREAM_CALL(cuMemcpyBatchAsync, CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count,
               CUmemcpyAttributes *attributes, size_t *starts, size_t run_count, size_t *failed,
               CUstream stream)
{
    return tw_copy_batch(to, from, sizes, count, attributes, starts, run_count, failed,
                         TW_OR_DEFAULT(stream));
}

TW_STREAM_CALL(cuMemcpyBatchAsync_v2, CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count,
               CUmemcpyAttributes *attributes, size_t *starts, size_t run_count, CUstream stream)
{
    return tw_copy_batch(to, from, sizes, count, attributes, starts, run_count, NULL, TW_OR_DEFAULT(stream));
}

TW_STREAM_CALL(cuMemcpy3DBatchAsync, size_t count, CUDA_MEMCPY3D_BATCH_OP *copies, size_t *failed,
               unsigned long long flags, CUstream stream)
{
    return tw_copy_3d_batch(count, copies, failed, flags, TW_OR_DEFAULT(stream));
}

TW_STREAM_CALL(cuMemcpy3DBatchAsync_v2, size_t count, CUDA_MEMCPY3D_BATCH_OP *copies,
               unsigned long long flags, CUstream stream)
{
    return tw_copy_3d_batch(count, copies, NULL, flags, TW_OR_DEFAULT(stream));
}
