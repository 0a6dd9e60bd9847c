#include "server/device/snapshot.h"

#include <stdlib.h>
#include <string.h>

#include "proto/socket.h"
#include "server/device/internal.h"

bool tw_wire_send(const tw_wire *wire, const void *bytes, size_t size)
{
    return !size || tw_socket_send(wire->socket, bytes, size, NULL, 0) ||
           tw_fail(wire->error, TW_UNKNOWN, "the other worker has gone");
}

bool tw_wire_receive(const tw_wire *wire, void *bytes, size_t size)
{
    return !size || tw_socket_receive(wire->socket, bytes, size, NULL, 0) ||
           tw_fail(wire->error, TW_UNKNOWN, "the other worker has gone");
}

bool tw_wire_send_text(const tw_wire *wire, const char *bytes, size_t size)
{
    return TW_SEND(wire, size) && tw_wire_send(wire, bytes, size);
}

bool tw_wire_receive_text(const tw_wire *wire, tw_text *text)
{
    size_t size;
    if (!TW_RECEIVE(wire, size))
        return false;
    if (size > TW_MAX_PTX_BYTES)
        return tw_fail(wire->error, TW_INVALID_VALUE, "the other worker sent a text of %zu bytes", size);
    char piece[1 << 16];
    tw_text_add(text, "", 0);
    for (size_t count; size; size -= count) {
        count = TW_MIN(size, sizeof piece);
        if (!tw_wire_receive(wire, piece, count))
            return false;
        tw_text_add(text, piece, count);
    }
    return true;
}

static bool send_piece(void *wire, void *piece, size_t size, bool *is_zero, tw_error *error)
{
    (void)error;
    uint8_t has_bytes = !*is_zero;
    return TW_SEND(wire, has_bytes) && tw_wire_send(wire, piece, has_bytes ? size : 0);
}

static bool receive_piece(void *wire, void *piece, size_t size, bool *is_zero, tw_error *error)
{
    (void)error;
    uint8_t has_bytes;
    if (!TW_RECEIVE(wire, has_bytes))
        return false;
    *is_zero = !has_bytes;
    return tw_wire_receive(wire, piece, has_bytes ? size : 0);
}

bool tw_contents_send(const tw_wire *wire, tw_place from, uint64_t size)
{
    return tw_ferry_out(wire->context, from, size, &(tw_porter){send_piece, (void *)wire}, wire->error);
}

bool tw_contents_receive(const tw_wire *wire, tw_place to, uint64_t size)
{
    return tw_ferry_in(wire->context, to, size, &(tw_porter){receive_piece, (void *)wire}, wire->error);
}

bool tw_snapshot_begin(const tw_wire *wire)
{
    tw_context *context = wire->context;
    if (!tw_context_usable(context, wire->error) || !tw_context_wake(context, wire->error))
        return false;
    bool is_shared = tw_virtual_is_shared(context);
    tw_each (i, context->segments)
        is_shared |= context->segments.at[i]->sharing.is_shared;
    if (is_shared)
        return tw_fail(wire->error, TW_NOT_SUPPORTED, "it shares device memory with another process");
    tw_queue_finish(context);
    return tw_context_usable(context, wire->error);
}

// A size of 0 stands for none.
typedef struct segment_record {
    uint64_t position, size, was_reached, is_hidden, surcharge;
} segment_record;

bool tw_segment_send(const tw_wire *wire, const tw_segment *segment)
{
    segment_record record = {0};
    if (segment)
        record = (segment_record){segment->position, segment->size,
                                  tw_kernels_reach(wire->context, &segment->memory), segment->is_for_copies,
                                  segment->surcharge};
    return TW_SEND(wire, record) && (!segment || segment->is_imported ||
                                     tw_contents_send(wire, tw_segment_place(segment), segment->size));
}

static bool receive_device_segment(const tw_wire *wire, tw_segment **segment)
{
    segment_record record;
    if (!TW_RECEIVE(wire, record))
        return false;
    tw_segment model = {.size = record.size, .position = record.position, .charge = TW_DEVICE_CHARGE};
    return !record.size || ((*segment = tw_segment_add(wire->context, model, wire->error)) &&
                            tw_contents_receive(wire, tw_segment_place(*segment), record.size));
}

tw_segment *tw_segment_receive(const tw_wire *wire, void *pages, uint64_t size, bool is_for_copies)
{
    tw_segment *segment = NULL;
    segment_record record;
    if (!pages)
        return receive_device_segment(wire, &segment) ? segment : NULL;
    if (!TW_RECEIVE(wire, record))
        return NULL;
    // Nothing tells which pinned memory a kernel will use, since any pointer to it may lie in device memory.
    if (record.was_reached && !is_for_copies && !wire->context->info.maps_host_memory) {
        tw_error_set(wire->error, TW_NOT_SUPPORTED,
                     "it has pinned or managed memory, which kernels there cannot reach");
        return NULL;
    }
    if (record.is_hidden && !is_for_copies && wire->context->info.ignores_wild_accesses) {
        tw_error_set(wire->error, TW_NOT_SUPPORTED,
                     "it has pinned memory that kernels must not reach, and the device there may not tell");
        return NULL;
    }
    tw_segment model = {.size = size,
                        .position = record.position,
                        .charge = is_for_copies ? TW_FREE_OF_CHARGE : TW_HOST_CHARGE,
                        .is_for_copies = is_for_copies || record.is_hidden};
    segment = tw_segment_import(wire->context, model, pages, wire->error);
    if (!segment || tw_context_surcharge(wire->context, segment, TW_MIN(record.surcharge, size), wire->error))
        return segment;
    tw_context_release(wire->context, segment);
    return NULL;
}

bool tw_program_send(const tw_wire *wire, const tw_program *program)
{
    bool sent = TW_SEND(wire, program->source_count);
    for (size_t i = 0; sent && i < program->source_count; i++)
        sent = tw_wire_send_text(wire, program->sources[i].text, program->sources[i].size);
    return sent && tw_segment_send(wire, program->variables);
}

static tw_program *receive_sources(const tw_wire *wire)
{
    tw_arena arena = {0};
    tw_list(tw_source) sources = {0};
    size_t count, bytes = 0;
    bool received = TW_RECEIVE(wire, count);
    while (received && sources.count < count && bytes <= TW_MAX_PTX_BYTES) {
        tw_text text = {0};
        received = tw_wire_receive_text(wire, &text);
        tw_push(&arena, sources, (tw_source){text.bytes, text.size});
        bytes += text.size + 1;
    }
    tw_program *program =
        received ? tw_program_parse(wire->context, sources.at, sources.count, wire->error) : NULL;
    tw_each (i, sources)
        free((char *)sources.at[i].text);
    tw_arena_free(&arena);
    return program;
}

tw_program *tw_program_receive(const tw_wire *wire)
{
    tw_program *program = receive_sources(wire);
    return program && receive_device_segment(wire, &program->variables) ? program : NULL;
}

typedef struct remainder {
    uint64_t device_time, host_time;
    uint64_t cooperating;
} remainder;

static bool read_clock(const tw_wire *wire, uint64_t *time)
{
    bool read = tw_context_timestamp(wire->context, 0, time, wire->error);
    tw_queue_finish(wire->context);
    return read;
}

// Of the log's header: the heap's, and the count of stamps.
#define LASTING_BYTES (offsetof(tw_log_header, board) - offsetof(tw_log_header, heap))

static tw_place lasting_part(tw_context *context)
{
    return (tw_place){&context->log, offsetof(tw_log_header, heap)};
}

bool tw_remainder_send(const tw_wire *wire)
{
    tw_context *context = wire->context;
    remainder record = {.cooperating = context->cooperating};
    if (!tw_segment_send(wire, context->heap) ||
        !tw_contents_send(wire, lasting_part(context), LASTING_BYTES) ||
        !read_clock(wire, &record.device_time))
        return false;
    record.host_time = tw_now();
    return TW_SEND(wire, record);
}

bool tw_remainder_receive(const tw_wire *wire)
{
    tw_context *context = wire->context;
    remainder record;
    uint64_t device_time = 0;
    tw_error cause;
    if (!receive_device_segment(wire, &context->heap) ||
        !tw_contents_receive(wire, lasting_part(context), LASTING_BYTES) || !TW_RECEIVE(wire, record) ||
        !read_clock(wire, &device_time))
        return false;
    context->queue.clock_offset = record.device_time + (tw_now() - record.host_time) - device_time;
    if (!tw_check_cooperation(context, record.cooperating, &cause))
        return tw_fail(wire->error, cause.status, "it makes cooperative launches, and %.200s", cause.message);
    context->cooperating = (uint32_t)record.cooperating;
    return true;
}

bool tw_kernel_send(const tw_wire *wire, const tw_kernel *kernel)
{
    bool sent = tw_wire_send_text(wire, kernel->name, strlen(kernel->name));
    for (const tw_variant *variant = kernel->newest; variant && sent; variant = variant->older)
        sent = TW_SEND(wire, variant->shape);
    return sent && TW_SEND(wire, (tw_shape){0});
}

tw_kernel *tw_kernel_receive(const tw_wire *wire, tw_program *program)
{
    tw_text name = {0};
    tw_kernel *kernel =
        tw_wire_receive_text(wire, &name) ? tw_program_kernel(program, name.bytes, wire->error) : NULL;
    free(name.bytes);
    for (tw_shape shape; kernel && TW_RECEIVE(wire, shape);) {
        if (!shape.block[0])
            return kernel;
        tw_launch launch = {.kernel = kernel,
                            .grid = {shape.relaying == TW_RELAYED_ALONE ? 1 : 2, 1, 1},
                            .block = {shape.block[0], shape.block[1], shape.block[2]},
                            .dynamic_shared = shape.dynamic_shared,
                            .stack_limit = shape.stack_limit};
        if (!tw_context_prepare(wire->context, &launch, wire->error))
            break;
    }
    return NULL;
}
