// The segments that clients see, their places in the window, and the way from a pointer to its bytes.
//
// A segment's position is its device address less the window's lowest, wherever that can be arranged. Memory
// that comes back from another device, or from the host, must keep its pointer instead.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "server/device/internal.h"

uint32_t tw_segments_up_to(const tw_context *context, uint64_t position)
{
    uint32_t low = 0;
    for (uint32_t high = context->segments.count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (context->segments.at[middle]->position <= position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint64_t tw_pointer_find(const tw_context *context, uint64_t pointer, tw_place *place)
{
    uint64_t position = pointer - context->window;
    uint32_t count = tw_segments_up_to(context, position);
    if (!count)
        return 0;
    const tw_segment *segment = context->segments.at[count - 1];
    uint64_t offset = position - segment->position;
    *place = tw_place_add(tw_segment_place(segment), offset);
    return offset < segment->size ? segment->size - offset : 0;
}

uint64_t tw_segment_pointer(const tw_context *context, const tw_segment *segment)
{
    return context->window + segment->position;
}

// The end of something that overlaps the positions, or 0.
static uint64_t overlap(const tw_context *context, uint64_t position, uint64_t size)
{
    uint32_t count = tw_segments_up_to(context, position + size - 1);
    const tw_segment *below = count ? context->segments.at[count - 1] : NULL;
    return below && below->position + below->size > position ? below->position + below->size
                                                             : tw_virtual_overlap(context, position, size);
}

static bool is_vacant(const tw_context *context, uint64_t position, uint64_t size)
{
    return position % TW_PAGE_BYTES == 0 && position <= TW_WINDOW_BYTES - size &&
           !overlap(context, position, size);
}

// Takes whole granules of the table.
static bool find_gap(const tw_context *context, uint64_t from, uint64_t size, uint64_t *position)
{
    size = tw_align_up(size, TW_GRANULE_BYTES);
    for (uint64_t end; from <= TW_WINDOW_BYTES - size; from = tw_align_up(end, TW_GRANULE_BYTES)) {
        if (!(end = overlap(context, from, size))) {
            *position = from;
            return true;
        }
    }
    return false;
}

bool tw_position_choose(tw_context *context, uint64_t address, uint64_t size, uint64_t *position,
                        tw_error *error)
{
    if (*position != TW_ANY_POSITION)
        return is_vacant(context, *position, size) ||
               tw_fail(error, TW_INVALID_VALUE, "the memory would overlap some that the context has");
    if (address && !context->is_relocated && is_vacant(context, address - context->lowest_address, size)) {
        *position = address - context->lowest_address;
        return true;
    }
    return find_gap(context, context->spare_positions, size, position) ||
           find_gap(context, 0, size, position) ||
           tw_fail(error, TW_OUT_OF_MEMORY, "the context has no room for %" PRIu64 " more addresses", size);
}

void tw_segment_settle(tw_context *context, const tw_segment *segment)
{
    if (!tw_kernels_reach(context, &segment->memory))
        return;
    if (context->is_relocated) {
        tw_table_enter(context, segment);
    } else if (!segment->is_for_copies &&
               tw_place_address(tw_segment_place(segment)) != context->lowest_address + segment->position) {
        tw_queue_finish(context);
        context->epoch++;
        context->is_relocated = context->table_is_stale = true;
    }
}

static bool insert(tw_context *context, tw_segment *segment, tw_error *error)
{
    if (!segment->memory.size && !tw_memory_supply(context, segment, error))
        return false;
    // Without an address it gets a spare position, where the device has nothing.
    uint64_t address = segment->is_for_copies ? 0 : tw_place_address(tw_segment_place(segment));
    // A part of a reservation has its position from that.
    if (!segment->is_reserved &&
        !tw_position_choose(context, address, segment->size, &segment->position, error))
        return false;
    uint32_t index = tw_segments_up_to(context, segment->position);
    tw_push(&context->arena, context->segments, segment);
    tw_segment **at = context->segments.at + index;
    memmove(at + 1, at, (context->segments.count - 1 - index) * sizeof *at);
    *at = segment;
    tw_segment_settle(context, segment);
    return true;
}

// With `pages`, those become its memory.
static tw_segment *make(tw_context *context, tw_segment *model, void *pages, tw_error *error)
{
    tw_segment *segment = tw_device_calloc(sizeof *segment, error);
    if (!segment || !tw_context_charge(context, model->charge, model->size, error)) {
        tw_memory_release(context, &model->memory);
        free(segment);
        return NULL;
    }
    *segment = *model;
    // What is imported before the context is bound is the worker's own staging space.
    context->has_exposed_memory |= model->is_imported && context->bound && !model->is_for_copies;
    segment->serial = ++context->segments_made;
    if ((!segment->is_imported || tw_memory_import(context, pages, segment->size, &segment->memory, error)) &&
        insert(context, segment, error))
        return segment;
    tw_memory_release(context, &segment->memory);
    tw_context_refund(context, segment->charge, segment->size);
    free(segment);
    return NULL;
}

tw_segment *tw_segment_add(tw_context *context, tw_segment model, tw_error *error)
{
    if (!model.size)
        tw_error_set(error, TW_INVALID_VALUE, "cannot allocate 0 bytes");
    else if (!model.memory.size && model.size > context->info.largest_allocation)
        tw_error_set(error, TW_OUT_OF_MEMORY,
                     "cannot allocate %" PRIu64 " bytes: the device gives at most %" PRIu64 " at once",
                     model.size, context->info.largest_allocation);
    else
        return make(context, &model, NULL, error);
    return NULL;
}

tw_segment *tw_segment_import(tw_context *context, tw_segment model, void *pages, tw_error *error)
{
    model.is_imported = true;
    return make(context, &model, pages, error);
}

static tw_segment *reuse(tw_context *context, const tw_spare *spare, tw_error *error)
{
    tw_segment model = {spare->memory, spare->offset, spare->size, TW_ANY_POSITION,
                        .charge = TW_FREE_OF_CHARGE};
    tw_segment *segment = tw_segment_add(context, model, error);
    if (!segment) {
        tw_context_refund(context, TW_DEVICE_CHARGE, spare->size);
        return NULL;
    }
    segment->charge = TW_DEVICE_CHARGE;
    tw_fill_bytes(context, 0, TW_AFTER, (tw_place){&segment->memory, 0}, segment->memory.size, 0);
    return segment;
}

tw_segment *tw_context_allocate(tw_context *context, uint64_t size, tw_error *error)
{
    tw_segment model = {.size = size, .position = TW_ANY_POSITION, .charge = TW_DEVICE_CHARGE};
    tw_spare spare;
    if (!tw_context_usable(context, error))
        return NULL;
    return tw_spare_take(context, size, &spare) ? reuse(context, &spare, error)
                                                : tw_segment_add(context, model, error);
}

tw_segment *tw_context_import(tw_context *context, void *pages, uint64_t size, tw_error *error)
{
    tw_segment model = {.size = size, .position = TW_ANY_POSITION, .charge = TW_HOST_CHARGE};
    return tw_segment_import(context, model, pages, error);
}

tw_segment *tw_context_import_hidden(tw_context *context, void *pages, uint64_t size, tw_error *error)
{
    tw_segment model = {
        .size = size, .position = TW_ANY_POSITION, .charge = TW_HOST_CHARGE, .is_for_copies = true};
    return tw_segment_import(context, model, pages, error);
}

void tw_context_reveal(tw_context *context, tw_segment *segment)
{
    if (!segment->is_for_copies)
        return;
    segment->is_for_copies = false;
    context->has_exposed_memory = true;
    tw_segment_settle(context, segment);
}

bool tw_context_surcharge(tw_context *context, tw_segment *segment, uint64_t bytes, tw_error *error)
{
    if (segment->surcharge || !bytes)
        return true;
    if (!tw_context_charge(context, TW_HOST_CHARGE, bytes, error))
        return false;
    segment->surcharge = bytes;
    tw_signals_change(context);
    return true;
}

void tw_context_release(tw_context *context, tw_segment *segment)
{
    if (!segment)
        return;
    // Output that is still in the log may point to text in the segment.
    tw_queue_finish(context);
    uint32_t count = tw_segments_up_to(context, segment->position);
    tw_segment **at = context->segments.at + count;
    memmove(at - 1, at, (context->segments.count-- - count) * sizeof *at);
    tw_sharing_end(context, &segment->sharing);
    tw_context_refund(context, TW_HOST_CHARGE, segment->surcharge);
    if (segment->surcharge)
        tw_signals_change(context);
    if (segment->evicted) {
        tw_eviction_end(context, segment);
    } else if (!tw_spare_keep(context, segment)) {
        tw_memory_release(context, &segment->memory);
        tw_context_refund(context, segment->charge, segment->size);
    }
    free(segment);
}
