// Shows a running kernel what the host writes. NVIDIA's Vulkan keeps host memory in the GPU's cache until
// something is submitted, so while a kernel may be polling, empty batches go to the downloads' lane. Another
// queue for kernels would not do: it stands still once any other context wants the GPU.
#include "common/clock.h"
#include "server/device/internal.h"

enum {
    PERIOD_NS = 200 * TW_MICROSECOND
};

void tw_queue_poll(tw_context *context)
{
    tw_queue *queue = &context->queue;
    if (queue->taping)
        tw_tape_poll(queue->taping);
    else if (context->backend->refresh && context->info.overlaps_copies && context->has_exposed_memory)
        queue->last_polling = queue->submitted + 1;
}

uint64_t tw_queue_refresh(tw_context *context, uint64_t wait_ns)
{
    tw_queue *queue = &context->queue;
    if (queue->last_polling <= queue->finished)
        return wait_ns;
    const uint64_t now = tw_now();
    const bool is_same_batch = queue->refreshed_batch == queue->finished + 1;
    if (is_same_batch && now >= queue->next_refresh)
        context->backend->refresh(context->device);
    if (!is_same_batch || now >= queue->next_refresh)
        queue->next_refresh = now + PERIOD_NS;
    queue->refreshed_batch = queue->finished + 1;
    return TW_MIN(wait_ns, queue->next_refresh - now);
}
