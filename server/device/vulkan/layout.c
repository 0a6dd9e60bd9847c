// What every pipeline takes: push constants and, without addresses, the pool.
#include "server/device/vulkan/vulkan.h"

static bool create_set(tw_vk_device *vk, tw_error *error)
{
    VkDescriptorSetLayoutCreateInfo layout = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
        .bindingCount = 1,
        .pBindings = &(VkDescriptorSetLayoutBinding){0, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                                     VK_SHADER_STAGE_COMPUTE_BIT, NULL},
    };
    VkDescriptorPoolCreateInfo descriptors = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
        .maxSets = 1,
        .poolSizeCount = 1,
        .pPoolSizes = &(VkDescriptorPoolSize){VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1},
    };
    if (!TW_VK_CALL(error, vkCreateDescriptorSetLayout, vk->handle, &layout, NULL, &vk->set_layout) ||
        !TW_VK_CALL(error, vkCreateDescriptorPool, vk->handle, &descriptors, NULL, &vk->descriptors))
        return false;
    VkDescriptorSetAllocateInfo set = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
        .descriptorPool = vk->descriptors,
        .descriptorSetCount = 1,
        .pSetLayouts = &vk->set_layout,
    };
    return TW_VK_CALL(error, vkAllocateDescriptorSets, vk->handle, &set, &vk->set);
}

bool tw_vk_layout_open(tw_vk_device *vk, const tw_caps *caps, tw_error *error)
{
    if (tw_has(caps, TW_HAS_ADDRESSES))
        vk->get_address = (PFN_vkGetBufferDeviceAddress)vkGetDeviceProcAddr(
            vk->handle, vk->facts.is_1_2 ? "vkGetBufferDeviceAddress" : "vkGetBufferDeviceAddressKHR");
    else if (!create_set(vk, error))
        return false;
    VkPipelineLayoutCreateInfo layout = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
        .setLayoutCount = vk->set != VK_NULL_HANDLE,
        .pSetLayouts = &vk->set_layout,
        .pushConstantRangeCount = 1,
        .pPushConstantRanges = &(VkPushConstantRange){VK_SHADER_STAGE_COMPUTE_BIT, 0, caps->argument_bytes},
    };
    return TW_VK_CALL(error, vkCreatePipelineLayout, vk->handle, &layout, NULL, &vk->layout);
}

void tw_vk_layout_close(tw_vk_device *vk)
{
    vkDestroyPipelineLayout(vk->handle, vk->layout, NULL);
    vkDestroyDescriptorPool(vk->handle, vk->descriptors, NULL);
    vkDestroyDescriptorSetLayout(vk->handle, vk->set_layout, NULL);
}

void tw_vk_use_pool(tw_device *device, const tw_memory *pool)
{
    VkWriteDescriptorSet write = {
        .sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
        .dstSet = tw_vk(device)->set,
        .descriptorCount = 1,
        .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
        .pBufferInfo = &(VkDescriptorBufferInfo){tw_vk_buffer((tw_place){pool, 0}), 0, pool->size},
    };
    vkUpdateDescriptorSets(tw_vk(device)->handle, 1, &write, 0, NULL);
}
