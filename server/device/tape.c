// Work that is replayed many times, kept as the driver's own commands.
//
// The first replay runs as plain commands, which also compiles and allocates all that they need. The second
// records them. They name memory and pipelines, so they last only until the context gives up any of those.
#include <stdlib.h>

#include "server/device/internal.h"

struct tw_tape {
    LIST_ENTRY(tw_tape) link;
    uint64_t epoch; // the context's when it was last played as plain commands, or 0
    uint64_t last_serial;
    tw_cost cost;
    tw_commands *commands; // NULL until recorded
    tw_memory staging;
    uint64_t staged_bytes;
    bool uses_log, polls;
};

static void erase(tw_context *context, tw_tape *tape)
{
    if (tape->commands)
        context->backend->erase_tape(context->device, tape->commands);
    if (tape->staging.size)
        context->backend->release(context->device, &tape->staging);
    tw_context_refund(context, TW_DEVICE_CHARGE, tape->staging.size);
    tape->commands = NULL;
    tape->staging = (tw_memory){0};
}

static void free_tape(tw_context *context, tw_tape *tape)
{
    erase(context, tape);
    LIST_REMOVE(tape, link);
    free(tape);
}

void tw_tapes_collect(tw_context *context, bool all)
{
    for (tw_tape *tape = LIST_FIRST(&context->forgotten_tapes), *next; tape; tape = next) {
        next = LIST_NEXT(tape, link);
        if (all || tape->last_serial <= context->queue.finished)
            free_tape(context, tape);
    }
    while (all && !LIST_EMPTY(&context->tapes))
        free_tape(context, LIST_FIRST(&context->tapes));
}

void tw_context_forget(tw_context *context, tw_tape *tape)
{
    if (!tape)
        return;
    LIST_REMOVE(tape, link);
    LIST_INSERT_HEAD(&context->forgotten_tapes, tape, link);
    tw_tapes_collect(context, false);
}

tw_place tw_tape_take_staging(tw_tape *tape, size_t size)
{
    tw_place place = {&tape->staging, tape->staged_bytes};
    tape->staged_bytes += size;
    return place;
}

void tw_tape_use_log(tw_tape *tape)
{
    tape->uses_log = true;
}

void tw_tape_poll(tw_tape *tape)
{
    tape->polls = true;
}

static bool play_plainly(tw_context *context, tw_tape *tape, const tw_player *player, tw_error *error)
{
    const tw_queue *queue = &context->queue;
    uint64_t expected_ns = queue->expected_ns, staged_bytes = queue->staged_bytes, epoch = context->epoch;
    if (!player->play(player->data, error))
        return false;
    tape->cost.ns = (double)(queue->expected_ns - expected_ns);
    if (!tape->commands)
        tape->staged_bytes = queue->staged_bytes - staged_bytes;
    tape->epoch = epoch;
    return true;
}

static bool provide_staging(tw_context *context, tw_tape *tape)
{
    tw_memory staging = {.size = tw_align_up(tape->staged_bytes, TW_PAGE_BYTES)};
    tw_error ignored;
    if (!staging.size)
        return true;
    if (staging.size > tw_context_free_memory(context) ||
        !tw_context_charge(context, TW_DEVICE_CHARGE, staging.size, &ignored))
        return false;
    if (context->backend->allocate_mapped(context->device, &staging, &ignored)) {
        tape->staging = staging;
        return true;
    }
    tw_context_refund(context, TW_DEVICE_CHARGE, staging.size);
    return false;
}

// A tape that the driver or the quota has no room for is left unrecorded.
static bool record(tw_context *context, tw_tape *tape, const tw_player *player, tw_error *error)
{
    const tw_backend *backend = context->backend;
    tw_queue *queue = &context->queue;
    if (!provide_staging(context, tape))
        return true;
    if (!(tape->commands = backend->begin_tape(context->device))) {
        erase(context, tape);
        return true;
    }
    tw_unordered outside = queue->unordered;
    queue->unordered = (tw_unordered){0};
    queue->taping = tape;
    tape->staged_bytes = 0;
    bool played = player->play(player->data, error);
    queue->taping = NULL;
    queue->unordered = outside;
    backend->end_tape(context->device);
    if (!played)
        erase(context, tape);
    return played;
}

// Its commands may use the scratch memory, so no other kernel runs beside them.
static void run(tw_context *context, uint32_t stream, tw_tape *tape)
{
    tw_queue *queue = &context->queue;
    queue->unordered.needs_barrier = true;
    if (!tw_queue_step(context, stream, .cost = &tape->cost, .units = 1))
        return;
    context->backend->run_tape(context->device, tape->commands);
    queue->unordered.needs_barrier = true;
    if (tape->uses_log)
        tw_queue_use_log(context);
    if (tape->polls)
        tw_queue_poll(context);
    tape->last_serial = queue->submitted + 1;
}

bool tw_context_replay(tw_context *context, uint32_t stream, tw_tape **kept, const tw_player *player,
                       tw_error *error)
{
    if (!tw_context_usable(context, error))
        return false;
    // Without imports, a copy to or from the host is partly the worker's own work.
    if (!context->backend->begin_tape || !tw_has(&context->info.caps, TW_HAS_HOST_IMPORT))
        return player->play(player->data, error);
    if (!*kept && (*kept = tw_device_calloc(sizeof **kept, error)))
        LIST_INSERT_HEAD(&context->tapes, *kept, link);
    tw_tape *tape = *kept;
    if (!tape || !tw_table_refresh(context, error) ||
        (context->signals.watched.size && !tw_signals_refresh(context, error)))
        return false;
    // The device was idle when the epoch changed.
    if (tape->epoch != context->epoch)
        erase(context, tape);
    if (tape->epoch != context->epoch || tape->cost.ns > tw_pace_slice(context))
        return play_plainly(context, tape, player, error);
    if (!tape->commands && !record(context, tape, player, error))
        return false;
    if (!tape->commands)
        return play_plainly(context, tape, player, error);
    run(context, stream, tape);
    return tw_context_usable(context, error);
}
