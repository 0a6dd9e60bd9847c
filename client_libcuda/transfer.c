#include "client_libcuda/transfer.h"

#include <stdlib.h>

#include "client_libcuda/context.h"

enum {
    BOUNCE_BYTES = 16 << 20
};

// Checks that the rows lie within one allocation, where we know of one.
static CUresult locate_rows(uint64_t pointer, uint64_t pitch, uint64_t width, uint64_t height, bool on_device,
                            tw_range *range)
{
    uint64_t end;
    TW_REQUIRE(pointer && (height == 1 || pitch >= width) &&
               !__builtin_mul_overflow(pitch, height - 1, &end) &&
               !__builtin_add_overflow(end, width, &end) && !__builtin_add_overflow(end, pointer, &end));
    *range = tw_locate(pointer);
    TW_REQUIRE(range->place == TW_PAGEABLE ? !on_device
                                           : range->place != TW_NOWHERE && end - range->start <= range->size);
    return CUDA_SUCCESS;
}

static bool is_on_host(const tw_range *range)
{
    return range->place == TW_PAGEABLE || range->place == TW_PINNED;
}

// For memory of any context, or of none, after all of that context's earlier work.
static CUresult move_with_owner(const tw_range *range, const Tw__Copy *copy, bool is_upload)
{
    if (is_on_host(range)) {
        tw_copy_on_host(copy);
        return CUDA_SUCCESS;
    }
    TW_ENTER(owner, range->context);
    TW_TRY((is_upload ? tw_upload : tw_download)(&owner->legacy_stream, copy));
    return tw_stream_finish(&owner->legacy_stream);
}

// When a side is device memory of another context than the stream's.
static CUresult copy_across(const Tw__Copy *copy, const tw_range *to, const tw_range *from)
{
    if (is_on_host(from) || is_on_host(to))
        return is_on_host(from) ? move_with_owner(to, copy, true) : move_with_owner(from, copy, false);
    tw_pieces pieces = tw_pieces_of(copy, BOUNCE_BYTES);
    void *buffer = malloc(TW_MIN(copy->width * copy->height, BOUNCE_BYTES));
    CUresult result = buffer ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
    for (uint64_t i = 0; !result && i < pieces.count; i++) {
        Tw__Copy down = tw_into_buffer(tw_piece(&pieces, i), (uint64_t)buffer);
        Tw__Copy up = tw_out_of_buffer(tw_piece(&pieces, i), (uint64_t)buffer);
        result = move_with_owner(from, &down, false);
        result = result ? result : move_with_owner(to, &up, true);
    }
    free(buffer);
    return result;
}

static CUresult route(Tw__Copy *copy, const tw_range *to, const tw_range *from, CUstream stream,
                      bool blocking)
{
    CUcontext context = stream->handle.context;
    bool reaches_to = to->context == context, reaches_from = from->context == context;
    bool on_host = is_on_host(to) && is_on_host(from);
    if (reaches_to && reaches_from && !(on_host && blocking)) {
        TW_TRY(tw_submit(stream, &(Tw__Command)TW_COMMAND(COPY, .copy = copy), NULL, 0, NULL));
        return blocking && (is_on_host(to) || is_on_host(from)) ? tw_stream_finish(stream) : CUDA_SUCCESS;
    }
    if (!on_host && reaches_to && from->place == TW_PAGEABLE)
        return tw_upload(stream, copy);
    if (!on_host && reaches_from && is_on_host(to))
        return tw_download(stream, copy);
    TW_TRY(tw_stream_finish(stream));
    return copy_across(copy, to, from);
}

static CUresult copy_rows(Tw__Copy copy, CUstream stream, unsigned how)
{
    TW_ENTER_STREAM(context, stream);
    if (!copy.width || !copy.height)
        return CUDA_SUCCESS;
    tw_range to, from;
    TW_TRY(locate_rows(copy.to, copy.to_pitch, copy.width, copy.height, how & TW_TO_DEVICE, &to));
    TW_TRY(locate_rows(copy.from, copy.from_pitch, copy.width, copy.height, how & TW_FROM_DEVICE, &from));
    if (copy.height == 1 || (copy.to_pitch == copy.width && copy.from_pitch == copy.width)) {
        copy.to_pitch = copy.from_pitch = copy.width *= copy.height;
        copy.height = 1;
    }
    return route(&copy, &to, &from, stream, how & TW_BLOCKING);
}

CUresult tw_copy_bytes(uint64_t to, uint64_t from, uint64_t size, CUstream stream, unsigned how)
{
    return copy_rows((Tw__Copy)TW_MESSAGE(copy, .to = to, .from = from, .width = size, .height = 1), stream,
                     how);
}

static CUresult base_of(CUmemorytype type, const void *host, CUdeviceptr device, uint64_t *base)
{
    TW_REQUIRE(type == CU_MEMORYTYPE_HOST || type == CU_MEMORYTYPE_DEVICE || type == CU_MEMORYTYPE_UNIFIED);
    *base = type == CU_MEMORYTYPE_HOST ? (uint64_t)host : device;
    return CUDA_SUCCESS;
}

CUresult tw_copy_3d(const CUDA_MEMCPY3D *given, CUstream stream, unsigned how)
{
    TW_REQUIRE(given);
    CUDA_MEMCPY3D plain = *given;
    TW_TRY(tw_replace_arrays(&plain));
    given = &plain;
    uint64_t to = 0, from = 0;
    TW_TRY(base_of(given->dstMemoryType, given->dstHost, given->dstDevice, &to));
    TW_TRY(base_of(given->srcMemoryType, given->srcHost, given->srcDevice, &from));
    TW_REQUIRE(given->Depth <= 1 || (given->dstHeight >= given->dstY + given->Height &&
                                     given->srcHeight >= given->srcY + given->Height));
    how |= (given->dstMemoryType == CU_MEMORYTYPE_DEVICE ? TW_TO_DEVICE : 0) |
           (given->srcMemoryType == CU_MEMORYTYPE_DEVICE ? TW_FROM_DEVICE : 0);
    Tw__Copy plane = TW_MESSAGE(copy, .to_pitch = given->dstPitch, .from_pitch = given->srcPitch,
                                .width = given->WidthInBytes, .height = given->Height);
    size_t depth = plane.width && plane.height ? given->Depth : 0;
    // Whole planes follow each other like rows.
    if (depth && given->dstHeight == plane.height && given->srcHeight == plane.height) {
        TW_REQUIRE(!__builtin_mul_overflow(plane.height, depth, &plane.height));
        depth = 1;
    }
    for (size_t z = 0; z < depth; z++) {
        plane.to =
            to + ((given->dstZ + z) * given->dstHeight + given->dstY) * plane.to_pitch + given->dstXInBytes;
        plane.from = from + ((given->srcZ + z) * given->srcHeight + given->srcY) * plane.from_pitch +
                     given->srcXInBytes;
        TW_TRY(copy_rows(plane, stream, how));
    }
    return CUDA_SUCCESS;
}

CUresult tw_copy_2d(const CUDA_MEMCPY2D *given, CUstream stream, unsigned how)
{
    TW_REQUIRE(given);
#define SAME(field) .field = given->field
    CUDA_MEMCPY3D whole = {SAME(srcXInBytes),   SAME(srcY),     SAME(srcMemoryType), SAME(srcHost),
                           SAME(srcDevice),     SAME(srcPitch), SAME(dstXInBytes),   SAME(dstY),
                           SAME(dstMemoryType), SAME(dstHost),  SAME(dstDevice),     SAME(dstPitch),
                           SAME(srcArray),      SAME(dstArray), SAME(WidthInBytes),  SAME(Height),
                           .Depth = 1};
#undef SAME
    return tw_copy_3d(&whole, stream, how);
}

CUresult tw_fill(Tw__Fill fill, CUstream stream, unsigned how)
{
    TW_ENTER_STREAM(context, stream);
    if (!fill.width || !fill.height)
        return CUDA_SUCCESS;
    uint64_t row_bytes;
    TW_REQUIRE(!__builtin_mul_overflow(fill.width, fill.element_bytes, &row_bytes));
    if (fill.height == 1)
        fill.pitch = row_bytes;
    TW_REQUIRE((fill.to | fill.pitch) % fill.element_bytes == 0);
    tw_range range;
    TW_TRY(locate_rows(fill.to, fill.pitch, row_bytes, fill.height, true, &range));

    TW_ENTER(owner, range.context);
    if (owner != context) {
        TW_TRY(tw_stream_finish(stream));
        stream = &owner->legacy_stream;
    }
    TW_TRY(tw_submit(stream, &(Tw__Command)TW_COMMAND(FILL, .fill = &fill), NULL, 0, NULL));
    bool waits = owner != context || (how & TW_BLOCKING && range.place == TW_PINNED);
    return waits ? tw_stream_finish(stream) : CUDA_SUCCESS;
}
