// Records and submits batches: one command buffer each, followed through one timeline semaphore.
//
// On an H100, polling the semaphore learns of a finished batch as early as a word that the GPU writes to
// host memory does, and 1 us before a fence. Vulkan 1.1 has only fences, one for each batch.
#include "server/device/vulkan/vulkan.h"

// Some drivers keep a copy's or a fill's size in 32 bits.
#define MAX_COMMAND_BYTES TW_GIB
#define WORK_STAGES (VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT)
#define WRITES (VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT)
#define READS (VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT)

// After a failure the state of the queue is unknown, so the device counts as lost.
static bool alive(tw_vk_device *vk, VkResult result, const char *call)
{
    if (result >= VK_SUCCESS)
        return true;
    if (!vk->base.fault->status)
        tw_vk_check(result, call, vk->base.fault);
    vk->lost = true;
    return false;
}

#define MUST(vk, function, ...) alive(vk, function(__VA_ARGS__), #function)

static void begin_batch(tw_vk_device *vk)
{
    uint32_t slot = (vk->submitted + 1) % TW_BATCHES;
    VkCommandBufferBeginInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
        .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT,
    };
    vk->open = vk->buffers[slot];
    vk->bound = VK_NULL_HANDLE;
    if (MUST(vk, vkResetCommandPool, vk->handle, vk->pools[slot], 0))
        MUST(vk, vkBeginCommandBuffer, vk->open, &info);
}

static bool create_slot(tw_vk_device *vk, uint32_t slot, tw_error *error)
{
    VkCommandPoolCreateInfo pool = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
        .flags = VK_COMMAND_POOL_CREATE_TRANSIENT_BIT,
        .queueFamilyIndex = vk->facts.family_index,
    };
    VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    if (!vk->timeline && !TW_VK_CALL(error, vkCreateFence, vk->handle, &fence, NULL, &vk->fences[slot]))
        return false;
    if (!TW_VK_CALL(error, vkCreateCommandPool, vk->handle, &pool, NULL, &vk->pools[slot]))
        return false;
    VkCommandBufferAllocateInfo buffer = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = vk->pools[slot],
        .commandBufferCount = 1,
    };
    return TW_VK_CALL(error, vkAllocateCommandBuffers, vk->handle, &buffer, &vk->buffers[slot]);
}

bool tw_vk_commands_open(tw_vk_device *vk, tw_error *error)
{
    VkSemaphoreTypeCreateInfo timeline = {
        .sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
        .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE,
    };
    VkSemaphoreCreateInfo semaphore = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, .pNext = &timeline};
    VkQueryPoolCreateInfo queries = {
        .sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
        .queryType = VK_QUERY_TYPE_TIMESTAMP,
        .queryCount = TW_BATCHES * TW_BATCH_TIMESTAMPS,
    };
    if ((vk->facts.is_1_2 &&
         !TW_VK_CALL(error, vkCreateSemaphore, vk->handle, &semaphore, NULL, &vk->timeline)) ||
        !TW_VK_CALL(error, vkCreateQueryPool, vk->handle, &queries, NULL, &vk->timestamps))
        return false;
    if (vk->facts.is_1_2)
        vkResetQueryPool(vk->handle, vk->timestamps, 0, queries.queryCount);
    for (uint32_t slot = 0; slot < TW_BATCHES; slot++)
        if (!create_slot(vk, slot, error))
            return false;
    begin_batch(vk);
    if (vk->lost)
        *error = *vk->base.fault;
    return !vk->lost;
}

void tw_vk_commands_close(tw_vk_device *vk)
{
    vkDeviceWaitIdle(vk->handle);
    for (uint32_t slot = 0; slot < TW_BATCHES; slot++) {
        vkDestroyCommandPool(vk->handle, vk->pools[slot], NULL);
        vkDestroyFence(vk->handle, vk->fences[slot], NULL);
    }
    vkDestroyQueryPool(vk->handle, vk->timestamps, NULL);
    vkDestroySemaphore(vk->handle, vk->timeline, NULL);
}

static void barrier_to(tw_vk_device *vk, VkPipelineStageFlags stages, VkAccessFlags access)
{
    VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, WRITES, access};
    if (!vk->lost)
        vkCmdPipelineBarrier(vk->open, WORK_STAGES, stages, 0, 1, &barrier, 0, NULL, 0, NULL);
}

void tw_vk_barrier(tw_device *device)
{
    barrier_to(tw_vk(device), WORK_STAGES, READS | WRITES);
}

void tw_vk_dispatch(tw_device *device, tw_pipeline *pipeline, const void *arguments, const uint32_t groups[3])
{
    tw_vk_device *vk = tw_vk(device);
    if (vk->set && !vk->bound)
        vkCmdBindDescriptorSets(vk->open, VK_PIPELINE_BIND_POINT_COMPUTE, vk->layout, 0, 1, &vk->set, 0,
                                NULL);
    if (vk->bound != pipeline->handle)
        vkCmdBindPipeline(vk->open, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->handle);
    vk->bound = pipeline->handle;
    vkCmdPushConstants(vk->open, vk->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, pipeline->argument_bytes,
                       arguments);
    vkCmdDispatch(vk->open, groups[0], groups[1], groups[2]);
}

void tw_vk_copy(tw_device *device, tw_place to, tw_place from, uint64_t size)
{
    to = tw_place_resolve(to);
    from = tw_place_resolve(from);
    for (uint64_t done = 0; done < size && !tw_vk(device)->lost; done += MAX_COMMAND_BYTES) {
        VkBufferCopy region = {from.offset + done, to.offset + done, TW_MIN(size - done, MAX_COMMAND_BYTES)};
        vkCmdCopyBuffer(tw_vk(device)->open, tw_vk_buffer(from), tw_vk_buffer(to), 1, &region);
    }
}

void tw_vk_fill(tw_device *device, tw_place to, uint64_t size, uint32_t word)
{
    to = tw_place_resolve(to);
    for (uint64_t done = 0; done < size; done += MAX_COMMAND_BYTES)
        vkCmdFillBuffer(tw_vk(device)->open, tw_vk_buffer(to), to.offset + done,
                        TW_MIN(size - done, MAX_COMMAND_BYTES), word);
}

void tw_vk_update(tw_device *device, tw_place to, const void *bytes, uint32_t size)
{
    to = tw_place_resolve(to);
    vkCmdUpdateBuffer(tw_vk(device)->open, tw_vk_buffer(to), to.offset, size, bytes);
}

void tw_vk_timestamp(tw_device *device, uint32_t index)
{
    if (!tw_vk(device)->facts.is_1_2)
        vkCmdResetQueryPool(tw_vk(device)->open, tw_vk(device)->timestamps, index, 1);
    vkCmdWriteTimestamp(tw_vk(device)->open, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, tw_vk(device)->timestamps,
                        index);
}

void tw_vk_submit(tw_device *device, uint64_t serial)
{
    tw_vk_device *vk = tw_vk(device);
    VkFence fence = vk->fences[serial % TW_BATCHES];
    VkTimelineSemaphoreSubmitInfo value = {
        .sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
        .signalSemaphoreValueCount = 1,
        .pSignalSemaphoreValues = &serial,
    };
    VkSubmitInfo info = {
        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
        .pNext = fence ? NULL : &value,
        .commandBufferCount = 1,
        .pCommandBuffers = &vk->open,
        .signalSemaphoreCount = !fence,
        .pSignalSemaphores = &vk->timeline,
    };
    vk->submitted = serial;
    barrier_to(vk, WORK_STAGES | VK_PIPELINE_STAGE_HOST_BIT,
               READS | WRITES | VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT);
    // The next batch is begun while this one runs, rather than when a launch waits for it.
    if (!vk->lost && MUST(vk, vkEndCommandBuffer, vk->open) &&
        (!fence || MUST(vk, vkResetFences, vk->handle, 1, &fence)) &&
        MUST(vk, vkQueueSubmit, vk->queue, 1, &info, fence))
        begin_batch(vk);
}

static uint64_t finished_by_fences(tw_vk_device *vk, uint64_t wanted, uint64_t wait_ns)
{
    if (wait_ns && wanted > vk->fences_seen && !vk->lost)
        MUST(vk, vkWaitForFences, vk->handle, 1, &vk->fences[wanted % TW_BATCHES], VK_TRUE, wait_ns);
    for (; !vk->lost && vk->fences_seen < vk->submitted; vk->fences_seen++) {
        VkResult status = vkGetFenceStatus(vk->handle, vk->fences[(vk->fences_seen + 1) % TW_BATCHES]);
        if (!alive(vk, status, "vkGetFenceStatus") || status == VK_NOT_READY)
            break;
    }
    return vk->fences_seen;
}

static uint64_t finished_by_timeline(tw_vk_device *vk, uint64_t wanted, uint64_t wait_ns)
{
    VkSemaphoreWaitInfo wait = {
        .sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
        .semaphoreCount = 1,
        .pSemaphores = &vk->timeline,
        .pValues = &wanted,
    };
    uint64_t finished = 0;
    if (wait_ns && !vk->lost)
        MUST(vk, vkWaitSemaphores, vk->handle, &wait, wait_ns);
    if (!vk->lost)
        MUST(vk, vkGetSemaphoreCounterValue, vk->handle, vk->timeline, &finished);
    // A driver may release all waiters on a lost device by signalling the largest value.
    if (finished > vk->submitted)
        alive(vk, VK_ERROR_DEVICE_LOST, "");
    return finished;
}

uint64_t tw_vk_finished(tw_device *device, uint64_t wanted, uint64_t wait_ns)
{
    tw_vk_device *vk = tw_vk(device);
    uint64_t finished = (vk->timeline ? finished_by_timeline : finished_by_fences)(vk, wanted, wait_ns);
    return vk->lost ? vk->submitted : finished;
}

uint64_t tw_vk_read_timestamp(tw_device *device, uint32_t index)
{
    tw_vk_device *vk = tw_vk(device);
    uint64_t ticks = 0;
    if (!vk->lost &&
        MUST(vk, vkGetQueryPoolResults, vk->handle, vk->timestamps, index, 1, sizeof ticks, &ticks,
             sizeof ticks, VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT) &&
        vk->facts.is_1_2)
        vkResetQueryPool(vk->handle, vk->timestamps, index, 1);
    // A double has too few bits for nanoseconds since 1970.
    return (uint64_t)((long double)ticks * vk->facts.properties.properties.limits.timestampPeriod);
}
