// Gathers commands into batches, orders them, and follows the batches until they finish.
//
// A submission costs a GPU about three small kernels' time, and waiting to fill one leaves it idle. So the
// open batch goes out as soon as the device is about to run dry, and grows while it is not.
#include <string.h>

#include "common/clock.h"
#include "server/device/internal.h"

enum {
    FEEDING_BATCHES = 2, // one running and one behind it
    BATCH_COMMANDS = 128,
    FIRST_BATCH_COMMANDS = 16, // an idle device need not wait for a full batch
    SPIN_NS = 100 * 1000,      // waking from a driver's sleep takes 30 us
};

static uint32_t open_slot(const tw_queue *queue)
{
    return (queue->submitted + 1) % TW_BATCHES;
}

static tw_batch *open_batch(tw_queue *queue)
{
    return &queue->batches[open_slot(queue)];
}

static uint64_t in_flight(const tw_queue *queue)
{
    return queue->submitted - queue->finished;
}

static bool is_busy(tw_queue *queue)
{
    return in_flight(queue) || open_batch(queue)->commands;
}

static bool log_was_written(const tw_context *context, uint32_t slot)
{
    const volatile tw_log_header *header = context->log_headers.size
                                               ? (tw_log_header *)context->log_headers.host + slot
                                               : (tw_log_header *)context->log.host;
    return header->used || header->fault;
}

// Takes note of finished batches, after waiting up to `wait_ns` for the one with serial `wanted`.
static void retire(tw_context *context, uint64_t wanted, uint64_t wait_ns)
{
    tw_queue *queue = &context->queue;
    if (!in_flight(queue))
        return;
    uint64_t finished = context->backend->finished(context->device, wanted, wait_ns);
    while (queue->finished < finished) {
        uint32_t slot = ++queue->finished % TW_BATCHES;
        tw_batch *batch = &queue->batches[slot];
        for (uint32_t i = 0; i < batch->timestamp_count; i++)
            *batch->timestamps[i] =
                context->backend->read_timestamp(context->device, slot * TW_BATCH_TIMESTAMPS + i);
        queue->log_waits = queue->log_waits || (batch->uses_log && log_was_written(context, slot));
        queue->finished_mark = TW_MAX(queue->finished_mark, batch->mark);
        *batch = (tw_batch){0};
    }
}

static void wait_for(tw_context *context, uint64_t serial)
{
    if (context->queue.finished >= serial)
        return;
    // Spinning would take a core from a CPU device.
    uint64_t spin_end = context->info.is_cpu ? 0 : tw_now() + SPIN_NS;
    while (context->queue.finished < serial)
        retire(context, serial, tw_now() < spin_end ? 0 : TW_SECOND);
}

static void forget_order(tw_queue *queue)
{
    queue->needs_barrier = false;
    queue->stream_count = 0;
}

// Waits if every slot is taken.
static void submit(tw_context *context)
{
    tw_queue *queue = &context->queue;
    if (!open_batch(queue)->commands)
        return;
    if (open_batch(queue)->uses_log && context->log_headers.size) {
        context->backend->barrier(context->device);
        context->backend->copy(context->device,
                               (tw_place){&context->log_headers, open_slot(queue) * sizeof(tw_log_header)},
                               (tw_place){&context->log, 0}, offsetof(tw_log_header, grid_barrier));
    }
    if (in_flight(queue) == TW_BATCHES - 1)
        wait_for(context, queue->finished + 1);
    context->backend->submit(context->device, ++queue->submitted);
    forget_order(queue);
}

void tw_queue_finish(tw_context *context)
{
    tw_queue *queue = &context->queue;
    submit(context);
    wait_for(context, queue->submitted);
    if (queue->log_waits) {
        queue->log_waits = false;
        tw_output_collect(context);
    }
}

static bool is_full(tw_context *context, size_t staged_bytes)
{
    tw_queue *queue = &context->queue;
    const tw_batch *batch = open_batch(queue);
    if (batch->commands == BATCH_COMMANDS || batch->timestamp_count == TW_BATCH_TIMESTAMPS ||
        batch->staged_bytes + staged_bytes > TW_STAGING_BYTES)
        return true;
    if (!batch->commands || batch->commands % FIRST_BATCH_COMMANDS)
        return false;
    retire(context, 0, 0);
    return in_flight(queue) < FEEDING_BATCHES;
}

static void order_in_stream(tw_context *context, uint32_t stream, tw_order order)
{
    tw_queue *queue = &context->queue;
    bool seen = false;
    for (uint32_t i = 0; i < queue->stream_count; i++)
        seen |= queue->streams[i] == stream;
    if (order == TW_BESIDE && seen)
        return;
    if (queue->stream_count &&
        (seen || !stream || queue->needs_barrier || queue->stream_count == TW_UNORDERED_STREAMS)) {
        context->backend->barrier(context->device);
        forget_order(queue);
    }
    queue->streams[queue->stream_count++] = stream;
    queue->needs_barrier = !stream;
}

bool tw_queue_step(tw_context *context, uint32_t stream, tw_order order, size_t staged_bytes)
{
    if (is_full(context, staged_bytes))
        submit(context);
    // The log can be emptied only while no kernel runs.
    if (context->queue.log_waits)
        tw_queue_finish(context);
    if (context->progress.fault.status)
        return false;
    order_in_stream(context, stream, order);
    open_batch(&context->queue)->commands++;
    return true;
}

tw_place tw_queue_stage(tw_context *context, const void *bytes, size_t size)
{
    tw_batch *batch = open_batch(&context->queue);
    uint64_t offset = open_slot(&context->queue) * TW_STAGING_BYTES + batch->staged_bytes;
    memcpy(context->staging.host + offset, bytes, size);
    batch->staged_bytes += (uint32_t)tw_align_up(size, 16);
    return (tw_place){&context->staging, offset};
}

void tw_queue_use_log(tw_context *context)
{
    open_batch(&context->queue)->uses_log = true;
}

void tw_context_order(tw_context *context)
{
    context->queue.needs_barrier = true;
}

bool tw_context_timestamp(tw_context *context, uint64_t *nanoseconds, tw_error *error)
{
    if (!tw_context_usable(context, error) || !tw_queue_step(context, 0, TW_AFTER, 0))
        return tw_context_usable(context, error);
    tw_batch *batch = open_batch(&context->queue);
    context->backend->timestamp(context->device,
                                open_slot(&context->queue) * TW_BATCH_TIMESTAMPS + batch->timestamp_count);
    batch->timestamps[batch->timestamp_count++] = nanoseconds;
    // It wrote nothing that later work could read.
    forget_order(&context->queue);
    return true;
}

void tw_context_mark(tw_context *context, uint64_t mark)
{
    tw_queue *queue = &context->queue;
    uint64_t *latest = open_batch(queue)->commands ? &open_batch(queue)->mark
                       : in_flight(queue)          ? &queue->batches[queue->submitted % TW_BATCHES].mark
                                                   : &queue->finished_mark;
    *latest = TW_MAX(*latest, mark);
    // Whoever waits for the mark should not wait for later work too, so it ends the batch if it can.
    if (in_flight(queue) == TW_BATCHES - 1)
        retire(context, 0, 0);
    if (in_flight(queue) < TW_BATCHES - 1)
        submit(context);
}

static void advance(tw_context *context, uint64_t wait_ns)
{
    tw_queue *queue = &context->queue;
    tw_progress *progress = &context->progress;
    retire(context, queue->finished + 1, wait_ns);
    if (in_flight(queue) < FEEDING_BATCHES)
        submit(context);
    if (queue->log_waits && !is_busy(queue))
        tw_queue_finish(context);
    if (!queue->log_waits && !progress->fault.status)
        progress->done = queue->finished_mark;
    progress->busy = is_busy(queue);
}

tw_progress *tw_context_progress(tw_context *context, uint64_t wait_ns)
{
    tw_progress *progress = &context->progress;
    uint64_t done = progress->done;
    advance(context, 0);
    if (wait_ns && progress->busy && progress->done == done)
        advance(context, wait_ns);
    return progress;
}
