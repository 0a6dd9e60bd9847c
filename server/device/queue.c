// Gathers commands into batches, orders them, and follows the batches until they finish.
//
// A submission costs a GPU about three small kernels' time, and waiting to fill one leaves it idle. So the
// open batch goes out as soon as the device is about to run dry, and grows while it is not.
#include <string.h>

#include "common/clock.h"
#include "server/device/internal.h"

enum {
    FEEDING_BATCHES = 2,       // one running and one behind it
    FIRST_BATCH_COMMANDS = 16, // an idle device need not wait for a full batch
    SPIN_NS = 100 * 1000,      // waking from a driver's sleep takes 30 us
    SHARED_SPIN_NS = 5 * 1000 * 1000,
};

static uint32_t open_slot(const tw_queue *queue)
{
    return (queue->submitted + 1) % TW_BATCHES;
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
    if (!tw_in_flight(queue))
        return;
    uint64_t earlier = queue->finished;
    queue->finished = context->backend->finished(context->device, wanted, tw_queue_refresh(context, wait_ns));
    if (queue->finished == earlier)
        return;
    tw_pace_account(context, earlier);
    while (earlier < queue->finished) {
        uint32_t slot = ++earlier % TW_BATCHES;
        tw_batch *batch = &queue->batches[slot];
        for (uint32_t i = 0; i < batch->timestamp_count; i++)
            *batch->timestamps[i] =
                queue->clock_offset +
                context->backend->read_timestamp(context->device, slot * TW_BATCH_TIMESTAMPS + i);
        queue->log_waits = queue->log_waits || (batch->uses_log && log_was_written(context, slot));
        queue->finished_mark = TW_MAX(queue->finished_mark, batch->mark);
        memset(batch, 0, offsetof(tw_batch, timestamps));
    }
}

void tw_queue_wait(tw_context *context, uint64_t deadline)
{
    tw_queue *queue = &context->queue;
    uint64_t wanted = queue->finished + 1, now = tw_now();
    // Spinning would take a core from a CPU device. Others wait for a shared GPU, so there it goes on.
    uint64_t spin_ns = queue->allowance < TW_FULL_ALLOWANCE ? SHARED_SPIN_NS : SPIN_NS;
    uint64_t spin_end = context->info.is_cpu ? 0 : now + spin_ns;
    for (; queue->finished < wanted && now < deadline; now = tw_now())
        retire(context, wanted, now < spin_end ? 0 : TW_MIN(deadline - now, TW_SECOND));
}

static void forget_order(tw_queue *queue)
{
    queue->unordered.needs_barrier = false;
    queue->unordered.count = 0;
}

void tw_queue_submit(tw_context *context)
{
    tw_queue *queue = &context->queue;
    if (!tw_open_batch(queue)->commands)
        return;
    if (tw_open_batch(queue)->uses_log && context->log_headers.size) {
        context->backend->barrier(context->device);
        context->backend->copy(context->device,
                               (tw_place){&context->log_headers, open_slot(queue) * sizeof(tw_log_header)},
                               (tw_place){&context->log, 0}, offsetof(tw_log_header, grid_barrier));
    }
    if (tw_in_flight(queue) == TW_BATCHES - 1)
        tw_queue_wait(context, UINT64_MAX);
    tw_batch *batch = tw_open_batch(queue);
    // A lone kernel is done sooner with no barrier behind it, and mostly nothing follows before it is.
    bool is_closed = batch->may_reach_host || batch->uses_log;
    context->backend->submit(context->device, ++queue->submitted, batch->after, is_closed);
    queue->open_ended = is_closed ? queue->open_ended : queue->submitted;
    batch->submitted_at = tw_now();
    forget_order(queue);
}

void tw_queue_finish(tw_context *context)
{
    tw_queue *queue = &context->queue;
    tw_queue_submit(context);
    while (tw_in_flight(queue))
        tw_queue_wait(context, UINT64_MAX);
    if (queue->log_waits) {
        queue->log_waits = false;
        queue->reads_log = true;
        tw_output_collect(context);
        queue->reads_log = false;
    }
}

static bool is_full(tw_context *context, const tw_step *step)
{
    tw_queue *queue = &context->queue;
    const tw_batch *batch = tw_open_batch(queue);
    if (batch->commands == TW_BATCH_COMMANDS || batch->timestamp_count == TW_BATCH_TIMESTAMPS ||
        batch->staged_bytes + step->staged_bytes > TW_BATCH_STAGING_BYTES || tw_pace_is_full(queue, step) ||
        !tw_lane_suits(queue, step))
        return true;
    if (batch->commands % FIRST_BATCH_COMMANDS)
        return false;
    retire(context, 0, 0);
    return tw_in_flight(queue) < FEEDING_BATCHES;
}

static void order_in_stream(tw_context *context, uint32_t stream, tw_order order)
{
    tw_unordered *since = &context->queue.unordered;
    bool seen = false;
    for (uint32_t i = 0; i < since->count; i++)
        seen |= since->streams[i] == stream;
    if (order == TW_BESIDE && seen)
        return;
    if (since->count && (seen || !stream || since->needs_barrier || since->count == TW_UNORDERED_STREAMS)) {
        context->backend->barrier(context->device);
        forget_order(&context->queue);
    }
    since->streams[since->count++] = stream;
    since->needs_barrier = !stream;
}

static bool enter_batch(tw_context *context, const tw_step *step)
{
    tw_queue *queue = &context->queue;
    if (tw_open_batch(queue)->commands && is_full(context, step))
        tw_queue_submit(context);
    // The log can be emptied only while no kernel runs.
    if (queue->log_waits)
        tw_queue_finish(context);
    if (!tw_open_batch(queue)->commands)
        tw_pace_begin(context, step);
    if (context->progress.fault.status)
        return false;
    if (!tw_open_batch(queue)->commands && step->lane != TW_KERNEL_LANE)
        context->backend->use_lane(context->device, step->lane);
    if (step->lane == TW_KERNEL_LANE && queue->open_ended > queue->finished) {
        context->backend->barrier(context->device);
        queue->open_ended = 0;
    }
    tw_lane_enter(queue, step);
    tw_open_batch(queue)->may_reach_host |= !step->stays_on_device;
    tw_open_batch(queue)->commands++;
    return true;
}

bool tw_queue_add(tw_context *context, const tw_step *step)
{
    if (!context->queue.taping && !enter_batch(context, step))
        return false;
    order_in_stream(context, step->stream, step->order);
    tw_pace_spend(&context->queue, step);
    return true;
}

static tw_place take_staging(tw_context *context, size_t size)
{
    tw_queue *queue = &context->queue;
    if (queue->taping)
        return tw_tape_take_staging(queue->taping, size);
    tw_batch *batch = tw_open_batch(queue);
    uint64_t offset = open_slot(queue) * TW_BATCH_STAGING_BYTES + batch->staged_bytes;
    batch->staged_bytes += (uint32_t)size;
    queue->staged_bytes += size;
    return (tw_place){&context->staging, offset};
}

tw_place tw_queue_stage(tw_context *context, const void *bytes, size_t size, size_t alignment)
{
    tw_place place = take_staging(context, tw_staged_size(size, alignment));
    place.offset = tw_align_up(place.offset, alignment);
    memcpy(place.memory->host + place.offset, bytes, size);
    return place;
}

void tw_queue_use_log(tw_context *context)
{
    if (context->queue.taping)
        tw_tape_use_log(context->queue.taping);
    else
        tw_open_batch(&context->queue)->uses_log = true;
}

void tw_context_order(tw_context *context, uint32_t stream, uint64_t mark)
{
    context->queue.unordered.needs_barrier = true;
    if (!context->queue.taping)
        tw_lane_order(&context->queue, stream, mark);
}

bool tw_context_timestamp(tw_context *context, uint32_t stream, uint64_t *nanoseconds, tw_error *error)
{
    tw_queue *queue = &context->queue;
    queue->unordered.needs_barrier = true;
    if (!tw_context_usable(context, error) ||
        !tw_queue_step(context, stream, .lane = tw_lane_of_stream(queue, stream)))
        return tw_context_usable(context, error);
    tw_batch *batch = tw_open_batch(queue);
    context->backend->timestamp(context->device,
                                open_slot(queue) * TW_BATCH_TIMESTAMPS + batch->timestamp_count);
    batch->timestamps[batch->timestamp_count++] = nanoseconds;
    // It wrote nothing that later work could read.
    forget_order(queue);
    return true;
}

void tw_context_mark(tw_context *context, uint64_t mark)
{
    tw_queue *queue = &context->queue;
    uint64_t *latest = tw_open_batch(queue)->commands ? &tw_open_batch(queue)->mark
                       : tw_in_flight(queue)          ? &queue->batches[queue->submitted % TW_BATCHES].mark
                                                      : &queue->finished_mark;
    *latest = TW_MAX(*latest, mark);
    // Whoever waits for the mark should not wait for later work too, so it ends the batch if it can.
    if (tw_in_flight(queue) == TW_BATCHES - 1)
        retire(context, 0, 0);
    if (tw_in_flight(queue) < TW_BATCHES - 1)
        tw_queue_submit(context);
}

void tw_queue_publish(tw_context *context)
{
    tw_queue *queue = &context->queue;
    tw_progress *progress = &context->progress;
    if (!queue->log_waits && !queue->reads_log && !progress->fault.status)
        progress->done = queue->finished_mark;
    progress->busy = tw_is_busy(queue);
}

static void advance(tw_context *context, uint64_t wait_ns)
{
    tw_queue *queue = &context->queue;
    retire(context, queue->finished + 1, wait_ns);
    // A copy in a lane of its own starts at once, however many kernels wait.
    if (tw_in_flight(queue) < (queue->last_aside > queue->finished ? TW_BATCHES - 1 : FEEDING_BATCHES))
        tw_queue_submit(context);
    if (queue->log_waits && !tw_is_busy(queue))
        tw_queue_finish(context);
    tw_queue_publish(context);
}

tw_progress *tw_context_progress(tw_context *context, uint64_t wait_ns)
{
    tw_progress *progress = &context->progress;
    uint64_t done = progress->done;
    advance(context, 0);
    if (wait_ns && progress->busy && progress->done == done)
        advance(context, wait_ns);
    if (context->spares.count)
        tw_spares_release(context, tw_now());
    progress->has_chores = context->spares.count;
    return progress;
}
