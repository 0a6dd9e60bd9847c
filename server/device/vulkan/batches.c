// Submits batches: one command buffer each, followed through a timeline semaphore for each lane.
//
// On an H100, polling the semaphore learns of a finished batch as early as a word that the GPU writes to
// host memory does, and 1 us before a fence. Vulkan 1.1 has only fences, one for each batch, and one lane.
#include "common/clock.h"
#include "server/device/vulkan/vulkan.h"

static bool create_pool(tw_vk_device *vk, uint32_t family, VkCommandPoolCreateFlags flags,
                        VkCommandPool *pool, tw_error *error)
{
    VkCommandPoolCreateInfo info = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, NULL, flags, family};
    return TW_VK_CALL(error, vkCreateCommandPool, vk->handle, &info, NULL, pool);
}

static bool create_buffer(tw_vk_device *vk, struct tw_vk_slot *slot, bool for_copies, tw_error *error)
{
    if (!create_pool(vk, for_copies ? vk->facts.copy_family_index : vk->facts.family_index,
                     VK_COMMAND_POOL_CREATE_TRANSIENT_BIT, &slot->pools[for_copies], error))
        return false;
    VkCommandBufferAllocateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = slot->pools[for_copies],
        .commandBufferCount = 1,
    };
    return TW_VK_CALL(error, vkAllocateCommandBuffers, vk->handle, &info, &slot->buffers[for_copies]);
}

void tw_vk_use_lane(tw_device *device, tw_lane lane)
{
    tw_vk_device *vk = tw_vk(device);
    struct tw_vk_slot *slot = tw_vk_open_slot(vk);
    bool for_copies = lane != TW_KERNEL_LANE;
    tw_error error;
    if (!vk->lost && !slot->buffers[for_copies] && !create_buffer(vk, slot, for_copies, &error)) {
        tw_device_fault(device, error.status, "%s", error.message);
        vk->lost = true;
    }
    if (vk->lost)
        return;
    VkCommandBufferBeginInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
        .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT,
    };
    slot->lane = lane;
    vk->open = slot->buffers[for_copies];
    vk->bound = VK_NULL_HANDLE;
    if (TW_VK_MUST(vk, vkResetCommandPool, vk->handle, slot->pools[for_copies], 0))
        TW_VK_MUST(vk, vkBeginCommandBuffer, vk->open, &info);
}

static bool create_signals(tw_vk_device *vk, tw_error *error)
{
    VkSemaphoreTypeCreateInfo timeline = {
        .sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
        .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE,
    };
    VkSemaphoreCreateInfo semaphore = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, .pNext = &timeline};
    VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    for (size_t i = 0; vk->facts.is_1_2 && i < TW_LANES; i++)
        if (!TW_VK_CALL(error, vkCreateSemaphore, vk->handle, &semaphore, NULL, &vk->timelines[i]))
            return false;
    if (vk->facts.is_1_2 && !TW_VK_CALL(error, vkCreateSemaphore, vk->handle, &semaphore, NULL, &vk->pulse))
        return false;
    for (size_t i = 0; !vk->facts.is_1_2 && i < TW_BATCHES; i++)
        if (!TW_VK_CALL(error, vkCreateFence, vk->handle, &fence, NULL, &vk->fences[i]))
            return false;
    fence.flags = VK_FENCE_CREATE_SIGNALED_BIT;
    return TW_VK_CALL(error, vkCreateFence, vk->handle, &fence, NULL, &vk->refreshed);
}

bool tw_vk_batches_open(tw_vk_device *vk, tw_error *error)
{
    const tw_vk_facts *facts = &vk->facts;
    vkGetDeviceQueue(vk->handle, facts->family_index, 0, &vk->queues[TW_KERNEL_LANE]);
    vkGetDeviceQueue(vk->handle, facts->copy_family_index, 0, &vk->queues[TW_UPLOAD_LANE]);
    vkGetDeviceQueue(vk->handle, facts->copy_family_index, facts->copy_queues > 1,
                     &vk->queues[TW_DOWNLOAD_LANE]);
    VkQueryPoolCreateInfo queries = {
        .sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
        .queryType = VK_QUERY_TYPE_TIMESTAMP,
        .queryCount = TW_BATCHES * TW_BATCH_TIMESTAMPS,
    };
    if (!create_signals(vk, error) || !create_pool(vk, facts->family_index, 0, &vk->tapes, error) ||
        !TW_VK_CALL(error, vkCreateQueryPool, vk->handle, &queries, NULL, &vk->timestamps))
        return false;
    if (facts->is_1_2)
        vkResetQueryPool(vk->handle, vk->timestamps, 0, queries.queryCount);
    for (size_t i = 0; i < TW_BATCHES; i++)
        if (!create_buffer(vk, &vk->slots[i], false, error))
            return false;
    tw_vk_use_lane(&vk->base, TW_KERNEL_LANE);
    if (vk->lost)
        *error = *vk->base.fault;
    return !vk->lost;
}

void tw_vk_batches_close(tw_vk_device *vk)
{
    vkDeviceWaitIdle(vk->handle);
    for (size_t i = 0; i < TW_BATCHES; i++) {
        vkDestroyCommandPool(vk->handle, vk->slots[i].pools[0], NULL);
        vkDestroyCommandPool(vk->handle, vk->slots[i].pools[1], NULL);
        vkDestroyFence(vk->handle, vk->fences[i], NULL);
    }
    for (size_t i = 0; i < TW_LANES; i++)
        vkDestroySemaphore(vk->handle, vk->timelines[i], NULL);
    vkDestroySemaphore(vk->handle, vk->pulse, NULL);
    vkDestroyFence(vk->handle, vk->refreshed, NULL);
    vkDestroyCommandPool(vk->handle, vk->tapes, NULL);
    vkDestroyQueryPool(vk->handle, vk->timestamps, NULL);
}

void tw_vk_submit(tw_device *device, uint64_t serial, const uint64_t after[TW_LANES], bool is_closed)
{
    tw_vk_device *vk = tw_vk(device);
    tw_lane lane = tw_vk_open_slot(vk)->lane;
    VkFence fence = vk->fences[serial % TW_BATCHES];
    VkSemaphore awaited[TW_LANES];
    VkPipelineStageFlags stages[TW_LANES];
    uint64_t values[TW_LANES];
    uint32_t count = 0;
    for (size_t i = 0; i < TW_LANES; i++) {
        awaited[count] = vk->timelines[i];
        stages[count] = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
        values[count] = after[i];
        count += after[i] != 0;
    }
    VkTimelineSemaphoreSubmitInfo timeline = {
        VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO, NULL, count, values, 1, &serial};
    VkSubmitInfo info = {
        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
        .pNext = fence ? NULL : &timeline,
        .waitSemaphoreCount = count,
        .pWaitSemaphores = awaited,
        .pWaitDstStageMask = stages,
        .commandBufferCount = 1,
        .pCommandBuffers = &vk->open,
        .signalSemaphoreCount = !fence,
        .pSignalSemaphores = &vk->timelines[lane],
    };
    if (is_closed)
        tw_vk_barrier_to(vk, true);
    vk->submitted = serial;
    // The next batch is begun while this one runs, rather than when a launch waits for it.
    if (!vk->lost && TW_VK_MUST(vk, vkEndCommandBuffer, vk->open) &&
        (!fence || TW_VK_MUST(vk, vkResetFences, vk->handle, 1, &fence)) &&
        TW_VK_MUST(vk, vkQueueSubmit, vk->queues[lane], 1, &info, fence))
        tw_vk_use_lane(device, TW_KERNEL_LANE);
}

void tw_vk_refresh(tw_device *device)
{
    tw_vk_device *vk = tw_vk(device);
    const VkSubmitInfo nothing = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO};
    if (!vk->lost && vkGetFenceStatus(vk->handle, vk->refreshed) == VK_SUCCESS &&
        TW_VK_MUST(vk, vkResetFences, vk->handle, 1, &vk->refreshed))
        TW_VK_MUST(vk, vkQueueSubmit, vk->queues[TW_DOWNLOAD_LANE], 1, &nothing, vk->refreshed);
}

static void follow_fences(tw_vk_device *vk, uint64_t wanted, uint64_t wait_ns)
{
    if (wait_ns)
        TW_VK_MUST(vk, vkWaitForFences, vk->handle, 1, &vk->fences[wanted % TW_BATCHES], VK_TRUE, wait_ns);
    for (; !vk->lost && vk->finished < vk->submitted; vk->finished++) {
        VkResult status = vkGetFenceStatus(vk->handle, vk->fences[(vk->finished + 1) % TW_BATCHES]);
        if (!tw_vk_alive(vk, status, "vkGetFenceStatus") || status == VK_NOT_READY)
            break;
    }
}

// NVIDIA's waits on a timeline just time out once the device is lost. The pauses grow, so that a long kernel
// does not fill the queue with these.
static void take_pulse(tw_vk_device *vk)
{
    uint64_t now = tw_now();
    bool is_due = vk->stalled_since && now >= vk->next_pulse;
    if (vk->stalled_since && !is_due)
        return;
    vk->stalled_since = is_due ? vk->stalled_since : now;
    vk->next_pulse = now + TW_SECOND / 2 + (now - vk->stalled_since) / 4;
    if (!is_due)
        return;
    vk->pulses++;
    VkTimelineSemaphoreSubmitInfo timeline = {.sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                              .signalSemaphoreValueCount = 1,
                                              .pSignalSemaphoreValues = &vk->pulses};
    VkSubmitInfo info = {VK_STRUCTURE_TYPE_SUBMIT_INFO, &timeline, .signalSemaphoreCount = 1,
                         .pSignalSemaphores = &vk->pulse};
    TW_VK_MUST(vk, vkQueueSubmit, vk->queues[TW_KERNEL_LANE], 1, &info, VK_NULL_HANDLE);
}

static void follow_timelines(tw_vk_device *vk, uint64_t wanted, uint64_t wait_ns)
{
    VkSemaphoreWaitInfo wait = {
        .sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
        .semaphoreCount = 1,
        .pSemaphores = &vk->timelines[vk->slots[wanted % TW_BATCHES].lane],
        .pValues = &wanted,
    };
    if (wait_ns)
        TW_VK_MUST(vk, vkWaitSemaphores, vk->handle, &wait, wait_ns);
    uint64_t reached[TW_LANES] = {0};
    bool is_known[TW_LANES] = {0};
    for (; !vk->lost && vk->finished < vk->submitted; vk->finished++) {
        tw_lane lane = vk->slots[(vk->finished + 1) % TW_BATCHES].lane;
        if (!is_known[lane])
            is_known[lane] =
                TW_VK_MUST(vk, vkGetSemaphoreCounterValue, vk->handle, vk->timelines[lane], &reached[lane]);
        // A driver may release all waiters on a lost device by signalling the largest value.
        if (reached[lane] > vk->submitted)
            tw_vk_alive(vk, VK_ERROR_DEVICE_LOST, "");
        if (reached[lane] <= vk->finished)
            break;
        vk->stalled_since = 0;
    }
    if (wait_ns && !vk->lost && vk->finished < wanted)
        take_pulse(vk);
}

uint64_t tw_vk_finished(tw_device *device, uint64_t wanted, uint64_t wait_ns)
{
    tw_vk_device *vk = tw_vk(device);
    if (!vk->lost)
        (vk->facts.is_1_2 ? follow_timelines : follow_fences)(vk, wanted,
                                                              wanted > vk->finished ? wait_ns : 0);
    return vk->lost ? vk->submitted : vk->finished;
}

// A counter may have only 36 bits, which last about an hour on Intel's GPUs. The host's clock tells how often
// it has gone round.
static uint64_t unwrapped(tw_vk_device *vk, uint64_t ticks, long double period)
{
    if (vk->facts.family.timestampValidBits == 64)
        return ticks;
    uint64_t half = (uint64_t)1 << (vk->facts.family.timestampValidBits - 1);
    uint64_t host = (uint64_t)(tw_now() / period), earliest = host + vk->clock_lead;
    ticks = earliest + ((ticks - earliest) & (2 * half - 1));
    vk->clock_lead = ticks - half - host;
    return ticks;
}

uint64_t tw_vk_read_timestamp(tw_device *device, uint32_t index)
{
    tw_vk_device *vk = tw_vk(device);
    uint64_t ticks = 0;
    if (!vk->lost &&
        TW_VK_MUST(vk, vkGetQueryPoolResults, vk->handle, vk->timestamps, index, 1, sizeof ticks, &ticks,
                   sizeof ticks, VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT) &&
        vk->facts.is_1_2)
        vkResetQueryPool(vk->handle, vk->timestamps, index, 1);
    // A double has too few bits for nanoseconds since 1970.
    long double period = vk->facts.properties.properties.limits.timestampPeriod;
    return (uint64_t)(unwrapped(vk, ticks, period) * period);
}
