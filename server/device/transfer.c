// Copies, fills and writes of any shape and alignment, in terms of the back ends' plain commands.
#include <inttypes.h>
#include <string.h>

#include "server/device/internal.h"

enum {
    // From here on a row is worth a command of its own.
    WIDE_ROW_BYTES = 256 << 10,
    // Behind a kernel, another kernel brings this much to the host sooner than a GPU's copy engine does.
    SMALL_DOWNLOAD_BYTES = 64 << 10,
    VECTOR_BYTES = 16,
    OVERLAP_BYTES = 16 << 20,
};

// Finds `height` rows that lie within one segment.
static bool find_rows(const tw_context *context, const char *what, uint64_t pointer, uint64_t pitch,
                      uint64_t width, uint64_t height, tw_place *place, tw_error *error)
{
    uint64_t room = tw_pointer_find(context, pointer, place);
    if (!room)
        return tw_fail(error, TW_INVALID_VALUE, "the %s, %#" PRIx64 ", is not in the context's memory", what,
                       pointer);
    if (height > 1 && pitch < width)
        return tw_fail(error, TW_INVALID_VALUE,
                       "the %s has a pitch of %" PRIu64 " bytes, less than its width of %" PRIu64, what,
                       pitch, width);
    if (width > room || (height > 1 && height - 1 > (room - width) / pitch))
        return tw_fail(error, TW_INVALID_VALUE,
                       "the %s, %#" PRIx64 ", has %" PRIu64
                       " bytes to the end of its memory: too few for %" PRIu64 " row(s) of %" PRIu64,
                       what, pointer, room, height, width);
    return true;
}

// Nothing that is recorded touches foreign memory: a copy to it waits for the device, and a copy from it
// takes the bytes at once.
static void copy_to_foreign(tw_context *context, char *to, tw_place from, uint64_t size)
{
    for (uint64_t done = 0; done < size && tw_queue_step(context, 0); done += TW_BOUNCE_BYTES) {
        uint64_t piece = TW_MIN(size - done, TW_BOUNCE_BYTES);
        context->backend->copy(context->device, (tw_place){&context->bounce, 0}, tw_place_add(from, done),
                               piece);
        tw_queue_finish(context);
        memcpy(to + done, context->bounce.host, piece);
    }
}

static tw_step step_for(tw_context *context, uint32_t stream, tw_order order, bool on_bus, uint64_t size)
{
    tw_queue *queue = &context->queue;
    return (tw_step){stream, order, .cost = on_bus ? &queue->bus_cost : &queue->memory_cost,
                     .units = TW_MAX((double)size / TW_MIB, 1)};
}

static void copy_on_device(tw_context *context, uint32_t stream, tw_order order, tw_place to, tw_place from,
                           uint64_t size)
{
    bool is_upload = from.memory->host, is_download = to.memory->host;
    tw_step step = step_for(context, stream, order, is_upload || is_download, size);
    if (context->info.overlaps_copies && is_upload != is_download)
        step.lane = tw_lane_for_copy(&context->queue, stream, is_upload, size);
    if (tw_queue_add(context, &step))
        context->backend->copy(context->device, to, from, size);
}

static void copy_apart(tw_context *context, uint32_t stream, tw_order order, tw_place to, tw_place from,
                       uint64_t size)
{
    if (from.memory->is_foreign)
        tw_write_bytes(context, stream, to, from.memory->host + from.offset, size);
    else if (to.memory->is_foreign)
        copy_to_foreign(context, to.memory->host + to.offset, from, size);
    else
        copy_on_device(context, stream, order, to, from, size);
}

// Takes at most TW_MAX_INLINE_WRITE bytes.
static void write_piece(tw_context *context, uint32_t stream, tw_order order, tw_place to, const void *bytes,
                        size_t size)
{
    const tw_backend *backend = context->backend;
    bool in_command = backend->update && size <= TW_PAGE_BYTES && (to.offset | size) % 4 == 0;
    if (!size || !tw_queue_step(context, stream, order,
                                .staged_bytes = in_command || to.memory->is_foreign ? 0 : size))
        return;
    if (to.memory->is_foreign)
        memcpy(to.memory->host + to.offset, bytes, size);
    else if (in_command)
        backend->update(context->device, to, bytes, (uint32_t)size);
    else
        backend->copy(context->device, to, tw_queue_stage(context, bytes, size, TW_STAGING_ALIGNMENT), size);
}

void tw_write_bytes(tw_context *context, uint32_t stream, tw_place to, const void *bytes, uint64_t size)
{
    for (uint64_t done = 0; done < size; done += TW_MAX_INLINE_WRITE)
        write_piece(context, stream, done ? TW_BESIDE : TW_AFTER, tw_place_add(to, done),
                    (const char *)bytes + done, TW_MIN(size - done, TW_MAX_INLINE_WRITE));
}

// Takes at most a page.
static void write_pattern(tw_context *context, uint32_t stream, tw_order order, tw_place to, uint64_t size,
                          uint32_t word)
{
    uint32_t words[TW_PAGE_BYTES / 4 + 1];
    for (size_t i = 0; i <= (size + 3) / 4; i++)
        words[i] = word;
    write_piece(context, stream, order, to, (char *)words + to.offset % 4, size);
}

void tw_fill_bytes(tw_context *context, uint32_t stream, tw_order order, tw_place to, uint64_t size,
                   uint32_t word)
{
    uint64_t head = -to.offset % 4;
    const tw_step step = step_for(context, stream, order, to.memory->host, size);
    if (!to.memory->fillable || (size <= TW_PAGE_BYTES && (to.offset | size) % 4)) {
        write_pattern(context, stream, order, to, TW_MIN(size, TW_PAGE_BYTES), word);
        for (uint64_t done = TW_PAGE_BYTES; done < size; done *= 2)
            copy_apart(context, stream, TW_AFTER, tw_place_add(to, done), to, TW_MIN(done, size - done));
    } else if (tw_queue_add(context, &step)) {
        uint64_t tail = (size - head) % 4;
        context->backend->fill(context->device, tw_place_add(to, head), size - head - tail, word);
        write_pattern(context, stream, TW_BESIDE, to, head, word);
        write_pattern(context, stream, TW_BESIDE, tw_place_add(to, size - tail), tail, word);
    }
}

static bool overlap(tw_place a, tw_place b, uint64_t size)
{
    return a.memory == b.memory && a.offset < b.offset + size && b.offset < a.offset + size;
}

// CUDA accepts ranges that overlap and the drivers do not, so those go through the scratch memory.
static bool copy_row(tw_context *context, uint32_t stream, tw_order order, tw_place to, tw_place from,
                     uint64_t size, tw_error *error)
{
    if (!overlap(to, from, size)) {
        copy_apart(context, stream, order, to, from, size);
        return true;
    }
    if (!tw_scratch_reserve(context, TW_MIN(size, OVERLAP_BYTES), error))
        return false;
    tw_place scratch = {&context->scratch, 0};
    for (uint64_t done = 0; done < size; done += OVERLAP_BYTES) {
        uint64_t piece = TW_MIN(size - done, OVERLAP_BYTES);
        uint64_t offset = to.offset < from.offset ? done : size - done - piece;
        copy_apart(context, 0, TW_AFTER, scratch, tw_place_add(from, offset), piece);
        copy_apart(context, 0, TW_AFTER, tw_place_add(to, offset), scratch, piece);
    }
    return true;
}

static void join_adjacent_rows(tw_copy *rows)
{
    if (rows->height > 1 && (rows->to_pitch != rows->width || rows->from_pitch != rows->width))
        return;
    *rows = (tw_copy){.to = rows->to, .from = rows->from, .width = rows->width * rows->height, .height = 1};
}

// A tape may hold only kernels that its first replay has compiled.
static bool is_small_download_behind_work(tw_context *context, const tw_copy *rows)
{
    return rows->height == 1 && rows->width <= SMALL_DOWNLOAD_BYTES && !context->queue.taping &&
           tw_is_busy(&context->queue);
}

static bool kernel_is_faster(tw_context *context, const tw_copy *rows, tw_place to, tw_place from)
{
    // A CPU device's commands are cheap, and its compiler is slow.
    uint64_t few_rows = context->info.is_cpu ? 1024 : 8;
    if (!tw_kernels_reach(context, to.memory) || !tw_kernels_reach(context, from.memory))
        return false;
    if (rows->height > few_rows && rows->width < WIDE_ROW_BYTES)
        return true;
    return rows->from && context->device->slow_copies && !from.memory->host &&
           (!to.memory->host || is_small_download_behind_work(context, rows)) &&
           ((rows->to | rows->from | rows->width) % 4 == 0 || rows->width >= WIDE_ROW_BYTES) &&
           !overlap(to, from, rows->width);
}

// One odd byte makes a GPU move them all singly, so a long copy's ends go apart from its middle.
static bool has_ragged_ends(const tw_context *context, const tw_copy *rows, tw_place to, tw_place from)
{
    return context->device->slow_copies && rows->height == 1 && rows->width >= WIDE_ROW_BYTES &&
           (rows->to - rows->from) % VECTOR_BYTES == 0 && (rows->to | rows->width) % VECTOR_BYTES &&
           !overlap(to, from, rows->width);
}

static bool copy_in_three(tw_context *context, uint32_t stream, const tw_copy *row, tw_error *error)
{
    uint64_t head = -row->to % VECTOR_BYTES;
    const uint64_t cuts[] = {0, head, row->width - (row->width - head) % VECTOR_BYTES, row->width};
    for (size_t i = 0; i < 3; i++) {
        tw_copy part = {.to = row->to + cuts[i],
                        .from = row->from + cuts[i],
                        .width = cuts[i + 1] - cuts[i],
                        .height = 1};
        if (!tw_context_copy(context, stream, &part, error))
            return false;
    }
    return true;
}

bool tw_context_copy(tw_context *context, uint32_t stream, const tw_copy *copy, tw_error *error)
{
    tw_copy rows = *copy;
    tw_place to, from;
    if (!tw_context_usable(context, error))
        return false;
    if (!rows.width || !rows.height)
        return true;
    if (!find_rows(context, "destination", rows.to, rows.to_pitch, rows.width, rows.height, &to, error) ||
        !find_rows(context, "source", rows.from, rows.from_pitch, rows.width, rows.height, &from, error))
        return false;
    join_adjacent_rows(&rows);
    if (rows.height == 1 && !tw_signals_stamp(context, stream, rows.to, rows.width, error))
        return false;
    if (has_ragged_ends(context, &rows, to, from))
        return copy_in_three(context, stream, &rows, error);
    if (kernel_is_faster(context, &rows, to, from)) {
        rows.to = tw_place_address(to);
        rows.from = tw_place_address(from);
        return tw_move_rows(context, stream, &rows, 0, error);
    }
    for (uint64_t y = 0; y < rows.height && !context->progress.fault.status; y++) {
        // Within one segment, one row may be read where another is written.
        tw_order order = y && to.memory != from.memory ? TW_BESIDE : TW_AFTER;
        if (!copy_row(context, stream, order, tw_place_add(to, y * rows.to_pitch),
                      tw_place_add(from, y * rows.from_pitch), rows.width, error))
            return false;
    }
    return tw_context_usable(context, error);
}

bool tw_context_fill(tw_context *context, uint32_t stream, const tw_fill *fill, tw_error *error)
{
    uint32_t element = fill->element_bytes;
    if (!tw_context_usable(context, error))
        return false;
    if (element != 1 && element != 2 && element != 4)
        return tw_fail(error, TW_INVALID_VALUE, "a fill's elements have 1, 2 or 4 bytes, not %u", element);
    if (!fill->width || !fill->height)
        return true;
    if ((fill->to | (fill->height > 1 ? fill->pitch : 0)) % element)
        return tw_fail(error, TW_INVALID_VALUE, "a fill's pointer and pitch must be multiples of %u",
                       element);
    uint64_t width = TW_MIN(fill->width, UINT64_MAX / 4) * element;
    tw_copy rows = {
        .to = fill->to, .to_pitch = fill->pitch, .from_pitch = width, .width = width, .height = fill->height};
    tw_place to;
    if (!find_rows(context, "destination", rows.to, rows.to_pitch, rows.width, rows.height, &to, error))
        return false;
    uint32_t word = element == 1   ? (fill->value & 0xff) * 0x01010101
                    : element == 2 ? (fill->value & 0xffff) * 0x00010001
                                   : fill->value;
    join_adjacent_rows(&rows);
    if (rows.height == 1 && !tw_signals_stamp(context, stream, rows.to, rows.width, error))
        return false;
    if (kernel_is_faster(context, &rows, to, to)) {
        rows.to = tw_place_address(to);
        return tw_move_rows(context, stream, &rows, word, error);
    }
    for (uint64_t y = 0; y < rows.height && !context->progress.fault.status; y++)
        tw_fill_bytes(context, stream, y ? TW_BESIDE : TW_AFTER, tw_place_add(to, y * rows.to_pitch),
                      rows.width, word);
    return tw_context_usable(context, error);
}

bool tw_context_write(tw_context *context, uint32_t stream, uint64_t to, const void *bytes, size_t size,
                      tw_error *error)
{
    tw_place place;
    if (!tw_context_usable(context, error))
        return false;
    if (size > TW_MAX_INLINE_WRITE)
        return tw_fail(error, TW_INVALID_VALUE, "a write takes at most %d bytes, not %zu",
                       TW_MAX_INLINE_WRITE, size);
    if (!size)
        return true;
    if (!find_rows(context, "destination", to, 0, size, 1, &place, error) ||
        !tw_signals_stamp(context, stream, to, size, error))
        return false;
    tw_write_bytes(context, stream, place, bytes, size);
    return tw_context_usable(context, error);
}
