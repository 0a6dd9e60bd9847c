// Records commands, into the open batch or into a tape, which is a secondary command buffer.
#include "server/device/vulkan/vulkan.h"

bool tw_vk_alive(tw_vk_device *vk, VkResult result, const char *call)
{
    if (result >= VK_SUCCESS)
        return true;
    if (!vk->base.fault->status)
        tw_vk_check(result, call, vk->base.fault);
    vk->lost = true;
    return false;
}

void tw_vk_barrier_to(tw_vk_device *vk, bool ends_batch)
{
    const struct tw_vk_slot *slot = tw_vk_open_slot(vk);
    bool has_kernels = vk->open != slot->buffers[1];
    VkPipelineStageFlags stages =
        VK_PIPELINE_STAGE_TRANSFER_BIT | (has_kernels ? VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT : 0);
    VkAccessFlags writes = VK_ACCESS_TRANSFER_WRITE_BIT | (has_kernels ? VK_ACCESS_SHADER_WRITE_BIT : 0);
    VkAccessFlags reads = VK_ACCESS_TRANSFER_READ_BIT | (has_kernels ? VK_ACCESS_SHADER_READ_BIT : 0);
    VkAccessFlags host = ends_batch ? VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT : 0;
    VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, writes, reads | writes | host};
    if (!vk->lost)
        vkCmdPipelineBarrier(vk->open, stages, stages | (ends_batch ? VK_PIPELINE_STAGE_HOST_BIT : 0), 0, 1,
                             &barrier, 0, NULL, 0, NULL);
}

void tw_vk_barrier(tw_device *device)
{
    tw_vk_barrier_to(tw_vk(device), false);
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
    for (uint64_t done = 0; done < size && !tw_vk(device)->lost;) {
        tw_vk_span target = tw_vk_span_at(to, done, size), source = tw_vk_span_at(from, done, size);
        VkBufferCopy region = {source.offset, target.offset, TW_MIN(source.size, target.size)};
        vkCmdCopyBuffer(tw_vk(device)->open, source.buffer, target.buffer, 1, &region);
        done += region.size;
    }
}

void tw_vk_fill(tw_device *device, tw_place to, uint64_t size, uint32_t word)
{
    for (uint64_t done = 0; done < size;) {
        tw_vk_span span = tw_vk_span_at(to, done, size);
        vkCmdFillBuffer(tw_vk(device)->open, span.buffer, span.offset, span.size, word);
        done += span.size;
    }
}

void tw_vk_update(tw_device *device, tw_place to, const void *bytes, uint32_t size)
{
    for (uint64_t done = 0; done < size;) {
        tw_vk_span span = tw_vk_span_at(to, done, size);
        vkCmdUpdateBuffer(tw_vk(device)->open, span.buffer, span.offset, span.size,
                          (const char *)bytes + done);
        done += span.size;
    }
}

void tw_vk_timestamp(tw_device *device, uint32_t index)
{
    if (tw_vk(device)->lost)
        return;
    if (!tw_vk(device)->facts.is_1_2)
        vkCmdResetQueryPool(tw_vk(device)->open, tw_vk(device)->timestamps, index, 1);
    vkCmdWriteTimestamp(tw_vk(device)->open, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, tw_vk(device)->timestamps,
                        index);
}

tw_commands *tw_vk_begin_tape(tw_device *device)
{
    tw_vk_device *vk = tw_vk(device);
    VkCommandBufferAllocateInfo wanted = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL, vk->tapes,
                                          VK_COMMAND_BUFFER_LEVEL_SECONDARY, 1};
    VkCommandBufferBeginInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
        .flags = VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT,
        .pInheritanceInfo =
            &(VkCommandBufferInheritanceInfo){.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_INFO},
    };
    VkCommandBuffer tape;
    if (vkAllocateCommandBuffers(vk->handle, &wanted, &tape))
        return NULL;
    if (vkBeginCommandBuffer(tape, &info)) {
        vkFreeCommandBuffers(vk->handle, vk->tapes, 1, &tape);
        return NULL;
    }
    vk->open = tape;
    vk->bound = VK_NULL_HANDLE;
    return (tw_commands *)tape;
}

void tw_vk_end_tape(tw_device *device)
{
    tw_vk_device *vk = tw_vk(device);
    const struct tw_vk_slot *slot = tw_vk_open_slot(vk);
    TW_VK_MUST(vk, vkEndCommandBuffer, vk->open);
    vk->open = slot->buffers[slot->lane != TW_KERNEL_LANE];
    vk->bound = VK_NULL_HANDLE;
}

void tw_vk_run_tape(tw_device *device, tw_commands *tape)
{
    vkCmdExecuteCommands(tw_vk(device)->open, 1, &(VkCommandBuffer){(VkCommandBuffer)tape});
    tw_vk(device)->bound = VK_NULL_HANDLE;
}

void tw_vk_erase_tape(tw_device *device, tw_commands *tape)
{
    tw_vk_device *vk = tw_vk(device);
    vkFreeCommandBuffers(vk->handle, vk->tapes, 1, &(VkCommandBuffer){(VkCommandBuffer)tape});
}
