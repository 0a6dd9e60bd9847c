// Compute pipelines from SPIR-V.
#include <spirv-tools/libspirv.h>
#include <stdlib.h>

#include "server/device/vulkan/vulkan.h"

static bool validate(const tw_vk_device *vk, const tw_text *code, tw_error *error)
{
    spv_context tools = spvContextCreate(vk->facts.is_1_2 ? SPV_ENV_VULKAN_1_2 : SPV_ENV_VULKAN_1_1);
    spv_diagnostic diagnostic = NULL;
    bool valid =
        spvValidateBinary(tools, (const uint32_t *)code->bytes, code->size / 4, &diagnostic) == SPV_SUCCESS;
    if (!valid)
        tw_error_set(error, TW_UNKNOWN, "the translator made invalid SPIR-V: %.700s",
                     diagnostic ? diagnostic->error : "");
    spvDiagnosticDestroy(diagnostic);
    spvContextDestroy(tools);
    return valid;
}

static bool create_pipeline(tw_vk_device *vk, const tw_translation *translation, VkPipelineCache cache,
                            VkPipeline *pipeline, tw_error *error)
{
    VkShaderModuleCreateInfo code = {
        .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
        .codeSize = translation->code.size,
        .pCode = (const uint32_t *)translation->code.bytes,
    };
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfo warps = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
        .requiredSubgroupSize = TW_WARP_LANES,
    };
    bool require_warps = translation->needs.flags & TW_NEEDS_WARP32 && tw_vk_can_require_warps(&vk->facts);
    bool full_warps = require_warps && vk->facts.subgroup_features.computeFullSubgroups &&
                      translation->needs.group_threads % TW_WARP_LANES == 0;
    VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .pNext = require_warps ? &warps : NULL,
                  .flags = full_warps ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT : 0,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .pName = TW_ENTRY_NAME},
        .layout = vk->layout,
    };
    if (!TW_VK_CALL(error, vkCreateShaderModule, vk->handle, &code, NULL, &info.stage.module))
        return false;
    bool made = TW_VK_CALL(error, vkCreateComputePipelines, vk->handle, cache, 1, &info, NULL, pipeline);
    vkDestroyShaderModule(vk->handle, info.stage.module, NULL);
    return made;
}

static void save_binary(tw_vk_device *vk, VkPipelineCache cache, tw_text *save)
{
    size_t size = 0;
    char *bytes = vkGetPipelineCacheData(vk->handle, cache, &size, NULL) ? NULL : malloc(size);
    if (bytes && !vkGetPipelineCacheData(vk->handle, cache, &size, bytes))
        tw_text_add(save, bytes, size);
    free(bytes);
}

// Each pipeline has a VkPipelineCache of its own, whose data is then that pipeline's binary.
tw_pipeline *tw_vk_build(tw_device *device, const tw_translation *translation, const tw_text *binary,
                         tw_text *save, tw_error *error)
{
    tw_vk_device *vk = tw_vk(device);
    VkPipelineCacheCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
        .initialDataSize = binary->size,
        .pInitialData = binary->bytes,
    };
    VkPipelineCache cache;
    if ((tw_validating() && !validate(vk, &translation->code, error)) ||
        !TW_VK_CALL(error, vkCreatePipelineCache, vk->handle, &info, NULL, &cache))
        return NULL;
    tw_pipeline *pipeline = tw_device_calloc(sizeof *pipeline, error);
    if (pipeline && create_pipeline(vk, translation, cache, &pipeline->handle, error)) {
        pipeline->argument_bytes = translation->needs.argument_bytes;
        if (save)
            save_binary(vk, cache, save);
    } else {
        free(pipeline);
        pipeline = NULL;
    }
    vkDestroyPipelineCache(vk->handle, cache, NULL);
    return pipeline;
}

void tw_vk_destroy(tw_device *device, tw_pipeline *pipeline)
{
    vkDestroyPipeline(tw_vk(device)->handle, pipeline->handle, NULL);
    free(pipeline);
}
