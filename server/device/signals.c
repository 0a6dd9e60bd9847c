// A worker's side of common/board.h: it tells kernels which memory the relays carry, and stamps the flags
// that commands write.
#include <stdlib.h>

#include "server/device/internal.h"

enum {
    WATCHED_BYTES = TW_GRANULES / 8
};

void tw_context_set_board(tw_context *context, tw_board *board)
{
    context->signals.board = board;
}

void tw_signals_change(tw_context *context)
{
    tw_signals *signals = &context->signals;
    signals->is_stale = true;
    if (signals->is_relayed || !signals->board || !context->info.maps_host_memory)
        return;
    // Tapes hold kernels that are not relayed.
    tw_queue_finish(context);
    context->epoch++;
    signals->is_relayed = true;
}

tw_relaying tw_relaying_of(const tw_context *context, const tw_launch *launch)
{
    if (!context->signals.is_relayed || launch->kernel->program->takes_addresses)
        return TW_DIRECT;
    const uint32_t *grid = launch->grid, *block = launch->block;
    if ((grid[0] | grid[1] | grid[2] | block[0] | block[1] | block[2]) == 1)
        return TW_RELAYED_ALONE;
    return launch->kernel->info.may_signal ? TW_RELAYED : TW_DIRECT;
}

static bool provide(tw_context *context, tw_error *error)
{
    tw_signals *signals = &context->signals;
    if (signals->watched.size)
        return true;
    if ((!signals->imported.size &&
         !tw_memory_import(context, signals->board, TW_BOARD_BYTES, &signals->imported, error)) ||
        !tw_memory_allocate(context, TW_DEVICE_MEMORY, WATCHED_BYTES, &signals->watched, error))
        return false;
    const uint64_t addresses[] = {signals->imported.address, signals->watched.address};
    tw_write_bytes(context, 0, (tw_place){&context->log, offsetof(tw_log_header, board)}, addresses,
                   sizeof addresses);
    signals->board->is_used = true;
    return true;
}

bool tw_signals_refresh(tw_context *context, tw_error *error)
{
    if (!context->signals.is_stale)
        return true;
    uint8_t *bits = provide(context, error) ? tw_device_calloc(WATCHED_BYTES, error) : NULL;
    if (!bits)
        return false;
    tw_each (i, context->segments) {
        const tw_segment *segment = context->segments.at[i];
        const uint64_t pointer = tw_segment_pointer(context, segment);
        for (uint64_t granule = pointer / TW_GRANULE_BYTES;
             segment->surcharge && granule * TW_GRANULE_BYTES < pointer + segment->size; granule++)
            bits[granule % TW_GRANULES / 8] |= (uint8_t)(1 << granule % 8);
    }
    tw_write_bytes(context, 0, (tw_place){&context->signals.watched, 0}, bits, WATCHED_BYTES);
    free(bits);
    context->signals.is_stale = false;
    return true;
}

bool tw_signals_stamp(tw_context *context, uint32_t stream, uint64_t pointer, uint64_t size, tw_error *error)
{
    if (!context->signals.is_relayed || size > sizeof(uint64_t) || pointer % size ||
        !context->segments.at[tw_segments_up_to(context, pointer - context->window) - 1]->surcharge)
        return true;
    const size_t entry = offsetof(tw_board, stamps[TW_RELEASED]) + tw_stamp_slot(pointer) * sizeof(uint64_t);
    return provide(context, error) &&
           tw_move_stamp(context, stream, context->log.address + offsetof(tw_log_header, stamps),
                         context->signals.imported.address + entry, tw_stamp_tag(pointer, size), error);
}
