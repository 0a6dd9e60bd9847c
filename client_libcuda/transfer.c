#include "client_libcuda/transfer.h"

#include <stdlib.h>
#include <string.h>

#include "client_libcuda/context.h"
#include "client_libcuda/edge.h"
#include "client_libcuda/registration.h"

enum {
    BOUNCE_BYTES = 16 << 20,
    // From this size on, copying the whole pages of registered memory apart from its edges is faster.
    SPLIT_BYTES = 1 << 20,
};

// Checks that the rows lie within one allocation, where we know of one. Registered pages that the worker has
// become the worker's pointer to them.
static CUresult locate_rows(uint64_t *pointer, uint64_t pitch, uint64_t width, uint64_t height,
                            bool on_device, tw_range *range)
{
    uint64_t end;
    TW_REQUIRE(*pointer && (height == 1 || pitch >= width) &&
               !__builtin_mul_overflow(pitch, height - 1, &end) &&
               !__builtin_add_overflow(end, width, &end) && !__builtin_add_overflow(end, *pointer, &end));
    *range = tw_locate(*pointer);
    TW_REQUIRE(range->place == TW_PAGEABLE ? !on_device
                                           : range->place != TW_NOWHERE && end - range->start <= range->size);
    if (range->place != TW_REGISTERED)
        return CUDA_SUCCESS;
    tw_interior inner = tw_interior_of(range);
    if (range->alias && *pointer >= inner.start && end <= inner.end)
        *pointer += range->alias - range->start;
    else
        range->context = NULL;
    return CUDA_SUCCESS;
}

// For memory of any context, or of none. A blocking copy comes after that context's earlier work.
static CUresult move_with_owner(const tw_range *range, const Tw__Copy *copy, bool is_upload, bool blocking)
{
    if (tw_is_on_host(range)) {
        tw_copy_on_host(copy);
        tw_edges_merge();
        return CUDA_SUCCESS;
    }
    TW_ENTER(owner, range->context);
    CUstream stream = blocking ? &owner->legacy_stream : &owner->side_stream;
    TW_TRY((is_upload ? tw_upload : tw_download)(stream, copy));
    return tw_stream_finish(stream);
}

// Copies by way of the host, and returns when it is done.
static CUresult copy_across(const Tw__Copy *copy, const tw_range *to, const tw_range *from, bool blocking)
{
    if (tw_is_on_host(from) || tw_is_on_host(to))
        return move_with_owner(tw_is_on_host(from) ? to : from, copy, tw_is_on_host(from), blocking);
    tw_pieces pieces = tw_pieces_of(copy, BOUNCE_BYTES);
    void *buffer = malloc(TW_MIN(copy->width * copy->height, BOUNCE_BYTES));
    CUresult result = buffer ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
    for (uint64_t i = 0; !result && i < pieces.count; i++) {
        Tw__Copy down = tw_into_buffer(tw_piece(&pieces, i), (uint64_t)buffer);
        Tw__Copy up = tw_out_of_buffer(tw_piece(&pieces, i), (uint64_t)buffer);
        result = move_with_owner(from, &down, false, blocking);
        result = result ? result : move_with_owner(to, &up, true, blocking);
    }
    free(buffer);
    return result;
}

// A copy that was checked.
typedef struct checked {
    Tw__Copy copy;
    tw_range to, from;
} checked;

static CUresult copy_later(CUcontext context, void *data, CUresult status)
{
    (void)context;
    const checked *job = data;
    return status ? status : copy_across(&job->copy, &job->to, &job->from, false);
}

// Whether a blocking call that uses the memory returns only when the work is done.
static bool is_awaited(const tw_range *range)
{
    return tw_is_on_host(range) || range->flags & TW_SYNC_MEMOPS;
}

static CUresult route(checked *job, CUstream stream, unsigned how)
{
    CUcontext context = stream->handle.context;
    const tw_range *to = &job->to, *from = &job->from;
    bool blocking = how & TW_BLOCKING, reaches_to = to->context == context;
    bool reaches_from = from->context == context, on_host = tw_is_on_host(to) && tw_is_on_host(from);
    if (reaches_to && reaches_from && !(on_host && blocking)) {
        TW_TRY(tw_submit(stream, &(Tw__Command)TW_COMMAND(COPY, .copy = &job->copy), NULL, 0, NULL));
        return blocking && (is_awaited(to) || is_awaited(from)) ? tw_stream_finish(stream) : CUDA_SUCCESS;
    }
    // Only pageable memory is used before an asynchronous call returns.
    if (how & TW_IN_ORDER || (!blocking && to->place != TW_PAGEABLE && from->place != TW_PAGEABLE))
        return tw_submit_task(stream, copy_later, job, sizeof *job);
    if (!on_host && reaches_to && from->place == TW_PAGEABLE)
        return tw_upload(stream, &job->copy);
    if (!on_host && reaches_from && tw_is_on_host(to))
        return tw_download(stream, &job->copy);
    TW_TRY(tw_stream_finish(stream));
    return copy_across(&job->copy, to, from, blocking);
}

static CUresult check_copy(checked *job, unsigned how)
{
    Tw__Copy *copy = &job->copy;
    TW_TRY(locate_rows(&copy->to, copy->to_pitch, copy->width, copy->height, how & TW_TO_DEVICE, &job->to));
    TW_TRY(locate_rows(&copy->from, copy->from_pitch, copy->width, copy->height, how & TW_FROM_DEVICE,
                       &job->from));
    if (copy->height == 1 || (copy->to_pitch == copy->width && copy->from_pitch == copy->width)) {
        copy->to_pitch = copy->from_pitch = copy->width *= copy->height;
        copy->height = 1;
    }
    return CUDA_SUCCESS;
}

// How much of a long row comes before, or else lies in, the whole pages of registered memory. 0 if it is of
// no use.
static uint64_t first_part(const tw_range *range, uint64_t pointer, uint64_t width)
{
    if (!range->alias || range->context || width < SPLIT_BYTES)
        return 0;
    tw_interior inner = tw_interior_of(range);
    return (pointer < inner.start ? inner.start : inner.end) - pointer;
}

// Between its own memory and another context's pinned memory, a device can copy without our threads.
static void visit(CUcontext context, uint64_t *pointer, tw_range *range, const tw_range *other)
{
    if (range->place == TW_PINNED && range->context != context && other->context == context &&
        !tw_is_on_host(other) && tw_backing_exists(*pointer) && !tw_reach(context, pointer))
        range->context = context;
}

static CUresult copy_rows(Tw__Copy copy, CUstream stream, unsigned how)
{
    checked job = {.copy = copy};
    if (how & TW_CHECK_ONLY)
        return check_copy(&job, how);
    CUstream given = stream;
    TW_ENTER_STREAM(context, stream);
    if (!copy.width || !copy.height)
        return CUDA_SUCCESS;
    TW_TRY(check_copy(&job, how));
    visit(context, &job.copy.to, &job.to, &job.from);
    visit(context, &job.copy.from, &job.from, &job.to);
    uint64_t part = first_part(&job.to, copy.to, job.copy.width);
    part = part ? part : first_part(&job.from, copy.from, job.copy.width);
    if (!part || job.copy.height > 1 || how & TW_IN_ORDER)
        return route(&job, stream, how);
    Tw__Copy piece = TW_MESSAGE(copy, .to = copy.to, .from = copy.from, .width = part, .height = 1);
    TW_TRY(copy_rows(piece, given, how));
    piece.to += part;
    piece.from += part;
    piece.width = job.copy.width - part;
    return copy_rows(piece, given, how);
}

// Memory that a stream has freed is no longer found, but is still there for the work before that.
static CUresult copy_now(uint64_t to, uint64_t from, size_t size)
{
    const Tw__Copy copy = TW_MESSAGE(copy, to, size, from, size, size, 1);
    const tw_range to_range = tw_locate(to), from_range = tw_locate(from);
    return copy_across(&copy, &to_range, &from_range, false);
}

CUresult tw_read_now(void *to, uint64_t from, size_t size)
{
    return copy_now((uint64_t)to, from, size);
}

CUresult tw_write_now(uint64_t to, const void *from, size_t size)
{
    return copy_now(to, (uint64_t)from, size);
}

static CUDA_MEMCPY3D as_box(uint64_t to, uint64_t from, uint64_t size)
{
    return (CUDA_MEMCPY3D){.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                           .srcDevice = from,
                           .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                           .dstDevice = to,
                           .WidthInBytes = size,
                           .Height = 1,
                           .Depth = 1};
}

CUresult tw_copy_bytes(uint64_t to, uint64_t from, uint64_t size, CUstream stream, unsigned how)
{
    if (!(how & TW_BLOCKING))
        TW_CAPTURE(stream, MEMCPY, .memcpy.copyParams = as_box(to, from, size));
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
    if (!(how & (TW_BLOCKING | TW_CHECK_ONLY)))
        TW_CAPTURE(stream, MEMCPY, .memcpy.copyParams = *given);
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

CUresult tw_copy_3d_peer(const CUDA_MEMCPY3D_PEER *given, CUstream stream, unsigned how)
{
    TW_REQUIRE(given);
    CUDA_MEMCPY3D copy;
    memcpy(&copy, given, sizeof copy);
    copy.reserved0 = copy.reserved1 = NULL;
    return tw_copy_3d(&copy, stream, how);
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

static CUresult check_fill(Tw__Fill *fill, tw_range *range)
{
    uint64_t row_bytes;
    TW_REQUIRE(!__builtin_mul_overflow(fill->width, fill->element_bytes, &row_bytes));
    if (fill->height == 1)
        fill->pitch = row_bytes;
    TW_REQUIRE((fill->to | fill->pitch) % fill->element_bytes == 0);
    uint64_t pointer = fill->to;
    return locate_rows(&pointer, fill->pitch, row_bytes, fill->height, true, range);
}

CUresult tw_fill(Tw__Fill fill, CUstream stream, unsigned how)
{
    tw_range range;
    bool is_empty = !fill.width || !fill.height;
    if (how & TW_CHECK_ONLY)
        return is_empty ? CUDA_SUCCESS : check_fill(&fill, &range);
    if (!(how & TW_BLOCKING))
        TW_CAPTURE(
            stream, MEMSET,
            .memset.rows = {fill.to, fill.pitch, fill.value, fill.element_bytes, fill.width, fill.height});
    TW_ENTER_STREAM(context, stream);
    if (is_empty)
        return CUDA_SUCCESS;
    TW_TRY(check_fill(&fill, &range));
    if (tw_is_on_host(&range)) {
        TW_TRY(tw_reach(context, &fill.to));
        range.context = context;
    }
    TW_ENTER(owner, range.context);
    if (owner != context) {
        TW_TRY(tw_stream_finish(stream));
        stream = &owner->legacy_stream;
    }
    TW_TRY(tw_submit(stream, &(Tw__Command)TW_COMMAND(FILL, .fill = &fill), NULL, 0, NULL));
    bool waits = owner != context || (how & TW_BLOCKING && is_awaited(&range));
    return waits ? tw_stream_finish(stream) : CUDA_SUCCESS;
}
