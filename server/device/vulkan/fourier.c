// VkFFT on Vulkan. It would rewrite its descriptor sets while earlier commands still use them, so each pass
// of each run gets a set of its own.
#include <glslang/Public/resource_limits_c.h>
#include <stdlib.h>

#include "server/device/vulkan/vulkan.h"

static void write_descriptor(VkDevice device, const VkWriteDescriptorSet *write);
static void bind_descriptors(VkCommandBuffer commands, VkPipelineLayout layout, const VkDescriptorSet *own);

#define VKFFT_BACKEND 0
#define vkUpdateDescriptorSets(device, count, write, ...) write_descriptor(device, write)
#define vkCmdBindDescriptorSets(commands, point, layout, first, count, set, ...) \
    bind_descriptors(commands, layout, set)
#include "server/device/vkfft.h"
#undef vkUpdateDescriptorSets
#undef vkCmdBindDescriptorSets

enum {
    SETS_IN_POOL = 1024,
    MOST_SETS_IN_RUN = 32, // three axes, of up to seven passes
    MOST_BINDINGS = 6,
    DATA_BINDINGS = 2, // they come first
};

typedef struct pool {
    VkDescriptorPool handle;
    uint32_t used;
    struct pool *older;
} pool;

typedef struct own_plan {
    tw_vkfft fft;
    // VkFFT keeps pointers to these, and uses them to fill its tables.
    VkCommandPool commands;
    VkFence fence;
    pool *pools;
} own_plan;

// The run that is being recorded. While there is none, VkFFT is working on buffers of its own.
static struct recording {
    tw_vk_device *vk;
    tw_fourier_plan *plan;
    const tw_place *places;
} now;

static void write_descriptor(VkDevice device, const VkWriteDescriptorSet *write)
{
    if (!now.plan || write->dstBinding >= DATA_BINDINGS)
        vkUpdateDescriptorSets(device, 1, write, 0, NULL);
}

static VkDescriptorSet fresh_set(own_plan *own, const VkFFTAxis *pass)
{
    VkDescriptorSet set;
    const VkDescriptorSetAllocateInfo wanted = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, NULL,
                                                own->pools->handle, 1, &pass->descriptorSetLayout};
    own->pools->used++;
    if (!TW_VK_MUST(now.vk, vkAllocateDescriptorSets, now.vk->handle, &wanted, &set))
        return VK_NULL_HANDLE;
    for (uint32_t binding = 0; binding < pass->numBindings; binding++) {
        if (binding >= DATA_BINDINGS) {
            const VkCopyDescriptorSet copy = {VK_STRUCTURE_TYPE_COPY_DESCRIPTOR_SET,
                                              NULL,
                                              pass->descriptorSet,
                                              binding,
                                              0,
                                              set,
                                              binding,
                                              0,
                                              1};
            vkUpdateDescriptorSets(now.vk->handle, 0, NULL, 1, &copy);
            continue;
        }
        const tw_fourier_role role =
            tw_vkfft_role(&own->fft, *(binding ? pass->outputBuffer : pass->inputBuffer));
        const tw_vk_span start = tw_vk_span_at(now.places[role], 0, 1);
        const VkDescriptorBufferInfo range = {start.buffer, start.offset, now.plan->sizes[role]};
        const VkWriteDescriptorSet write = {VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                            NULL,
                                            set,
                                            binding,
                                            0,
                                            1,
                                            VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                            .pBufferInfo = &range};
        vkUpdateDescriptorSets(now.vk->handle, 1, &write, 0, NULL);
    }
    return set;
}

static void bind_descriptors(VkCommandBuffer commands, VkPipelineLayout layout, const VkDescriptorSet *own)
{
    const VkFFTAxis *pass = (const VkFFTAxis *)((const char *)own - offsetof(VkFFTAxis, descriptorSet));
    VkDescriptorSet set = now.plan ? fresh_set(now.plan->own, pass) : *own;
    // Without one the device counts as lost, and the commands never run.
    if (set)
        vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &set, 0, NULL);
}

static uint64_t largest(tw_device *device)
{
    return tw_vk(device)->facts.properties.properties.limits.maxStorageBufferRange;
}

static bool make(tw_device *device, tw_fourier_plan *plan, tw_error *error)
{
    static bool has_compiler;
    tw_vk_device *vk = tw_vk(device);
    own_plan *own = plan->own = tw_device_calloc(sizeof *own, error);
    const VkCommandPoolCreateInfo commands = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                              .queueFamilyIndex = vk->facts.family_index};
    const VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    if (!own || !TW_VK_CALL(error, vkCreateCommandPool, vk->handle, &commands, NULL, &own->commands) ||
        !TW_VK_CALL(error, vkCreateFence, vk->handle, &fence, NULL, &own->fence))
        return false;
    // Starting glslang for each plan would take longer than the compiling.
    if (!has_compiler && !(has_compiler = glslang_initialize_process()))
        return tw_fail(error, TW_UNKNOWN, "glslang cannot start");
    const VkFFTConfiguration wish = {.physicalDevice = &vk->facts.physical,
                                     .device = &vk->handle,
                                     .queue = &vk->queues[TW_KERNEL_LANE],
                                     .commandPool = &own->commands,
                                     .fence = &own->fence,
                                     .isCompilerInitialized = true};
    return tw_vkfft_make(&own->fft, plan, wish, error);
}

static bool add_pool(const tw_vk_device *vk, own_plan *own, tw_error *error)
{
    const VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, SETS_IN_POOL * MOST_BINDINGS};
    const VkDescriptorPoolCreateInfo wanted = {
        VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, NULL, 0, SETS_IN_POOL, 1, &size};
    pool *added = tw_device_calloc(sizeof *added, error);
    if (!added || !TW_VK_CALL(error, vkCreateDescriptorPool, vk->handle, &wanted, NULL, &added->handle)) {
        free(added);
        return false;
    }
    added->older = own->pools;
    own->pools = added;
    return true;
}

static bool is_full(const pool *sets)
{
    return !sets || sets->used > SETS_IN_POOL - MOST_SETS_IN_RUN;
}

static bool append(tw_device *device, tw_fourier_plan *plan, const tw_place places[TW_FOURIER_ROLES],
                   tw_error *error)
{
    tw_vk_device *vk = tw_vk(device);
    own_plan *own = plan->own;
    for (size_t role = 0; role < TW_FOURIER_ROLES; role++) {
        const uint64_t size = plan->sizes[role];
        if (size &&
            tw_vk_span_at(places[role], 0, size).buffer != tw_vk_span_at(places[role], size - 1, size).buffer)
            return tw_fail(error, TW_INVALID_VALUE,
                           "a Fourier transform's data lies in two of the driver's buffers");
    }
    if (is_full(own->pools) && !add_pool(vk, own, error))
        return false;
    now = (struct recording){vk, plan, places};
    const bool is_done =
        tw_vkfft_append(&own->fft, plan, (VkFFTLaunchParams){.commandBuffer = &vk->open}, error);
    now = (struct recording){0};
    vk->bound = VK_NULL_HANDLE;
    plan->is_cluttered |= is_full(own->pools);
    return is_done;
}

static void destroy_pools(const tw_vk_device *vk, pool **first)
{
    for (pool *each; (each = *first); free(each)) {
        *first = each->older;
        vkDestroyDescriptorPool(vk->handle, each->handle, NULL);
    }
}

static void tidy(tw_device *device, tw_fourier_plan *plan)
{
    pool *newest = ((own_plan *)plan->own)->pools;
    destroy_pools(tw_vk(device), &newest->older);
    vkResetDescriptorPool(tw_vk(device)->handle, newest->handle, 0);
    newest->used = 0;
}

static void drop(tw_device *device, tw_fourier_plan *plan)
{
    own_plan *own = plan->own;
    if (!own)
        return;
    destroy_pools(tw_vk(device), &own->pools);
    tw_vkfft_drop(&own->fft);
    vkDestroyFence(tw_vk(device)->handle, own->fence, NULL);
    vkDestroyCommandPool(tw_vk(device)->handle, own->commands, NULL);
    free(own);
}

const tw_fourier_backend tw_vulkan_fourier = {largest, make, append, tidy, drop};
