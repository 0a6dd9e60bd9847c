// Keeps the work in flight within the warden's allowance. Nothing can stop a batch once it runs, so each is
// made short, by what the same kernels took before.
//
// A batch's time is from its submission, or the end of the one before, until it is seen to have finished.
#include "server/device/internal.h"

// Work that outlasts this may be waiting for the program, which may be waiting for us.
#define PATIENCE_NS TW_SECOND

void tw_pace_open(tw_queue *queue)
{
    queue->allowance = TW_FULL_ALLOWANCE;
    queue->bus_cost.ns = 50.0 * TW_MICROSECOND;
    queue->memory_cost.ns = 5.0 * TW_MICROSECOND;
}

static uint64_t expected_ns(const tw_step *step)
{
    return step->cost ? (uint64_t)TW_MIN(step->cost->ns * step->units, 1e15) : 0;
}

static uint64_t expected_in_flight(const tw_queue *queue)
{
    uint64_t sum = 0;
    for (uint64_t serial = queue->finished + 1; serial <= queue->submitted; serial++)
        sum += queue->batches[serial % TW_BATCHES].expected_ns;
    return sum;
}

static void ask(tw_context *context, bool wants_more)
{
    tw_queue *queue = &context->queue;
    const tw_warden *warden = &context->warden;
    if (!warden->allowance)
        return;
    tw_demand demand = {queue->device_ns, tw_is_busy(queue), wants_more};
    bool may_sleep = wants_more && !demand.is_running;
    if (may_sleep)
        tw_queue_publish(context);
    queue->allowance = warden->allowance(warden->data, &demand, may_sleep);
}

bool tw_pace_is_full(tw_queue *queue, const tw_step *step)
{
    return tw_open_batch(queue)->expected_ns + expected_ns(step) > queue->allowance / 2;
}

void tw_pace_begin(tw_context *context, const tw_step *step)
{
    tw_queue *queue = &context->queue;
    queue->wants_more = true;
    for (uint64_t deadline = 0; !context->progress.fault.status;) {
        ask(context, true);
        if (!tw_in_flight(queue) && !queue->allowance)
            continue;
        if (!tw_in_flight(queue) ||
            (queue->allowance && expected_in_flight(queue) + expected_ns(step) <= queue->allowance))
            break;
        uint64_t now = tw_now();
        deadline = deadline ? deadline : now + PATIENCE_NS;
        if (queue->allowance && now >= deadline)
            break;
        tw_queue_wait(context, now + PATIENCE_NS);
    }
    queue->wants_more = false;
}

void tw_pace_spend(tw_queue *queue, const tw_step *step)
{
    uint64_t ns = expected_ns(step);
    tw_batch *batch = tw_open_batch(queue);
    queue->expected_ns += ns;
    if (!step->cost || queue->taping)
        return;
    batch->expected_ns += ns;
    if (!batch->expense_count || batch->expenses[batch->expense_count - 1].cost != step->cost)
        batch->expenses[batch->expense_count++] = (struct tw_expense){step->cost, *step->cost};
}

// Batches that were seen to end together are all taken to be off by the same factor, and so is each part of
// a batch. What that overrates soon gets a batch of its own, and is put right.
void tw_pace_account(tw_context *context, uint64_t finished)
{
    tw_queue *queue = &context->queue;
    uint64_t start = TW_MAX(queue->finished_at, queue->batches[(finished + 1) % TW_BATCHES].submitted_at);
    queue->finished_at = tw_now();
    uint64_t taken = queue->finished_at - start, expected = 1;
    queue->device_ns += taken;
    for (uint64_t serial = finished + 1; serial <= queue->finished; serial++)
        expected += queue->batches[serial % TW_BATCHES].expected_ns;
    double factor = (double)taken / (double)expected;
    for (uint64_t serial = finished + 1; serial <= queue->finished; serial++) {
        const tw_batch *batch = &queue->batches[serial % TW_BATCHES];
        for (uint32_t i = 0; i < batch->expense_count; i++)
            batch->expenses[i].cost->ns = TW_MAX(batch->expenses[i].assumed.ns * factor, 1);
    }
    ask(context, queue->wants_more && tw_in_flight(queue));
}

double tw_pace_slice(tw_context *context)
{
    tw_queue *queue = &context->queue;
    if (queue->taping)
        return (double)TW_FULL_ALLOWANCE;
    // The next slice is best sized when the one before the last has been measured.
    if (tw_open_batch(queue)->expected_ns >= queue->allowance / 4)
        tw_queue_submit(context);
    if (!tw_open_batch(queue)->commands)
        tw_pace_begin(context, &(tw_step){.cost = &(tw_cost){(double)queue->allowance}, .units = 0.25});
    return (double)queue->allowance / 2;
}

void tw_pace_yield(tw_context *context)
{
    tw_queue *queue = &context->queue;
    tw_queue_submit(context);
    uint64_t deadline = tw_now() + PATIENCE_NS;
    while (queue->allowance < TW_FULL_ALLOWANCE && tw_in_flight(queue) && tw_now() < deadline)
        tw_queue_wait(context, deadline);
    if (context->warden.will_compile)
        context->warden.will_compile(context->warden.data);
}
