// Shows a running kernel what the host writes. NVIDIA's GPUs keep host memory in their cache, which no access
// that Vulkan offers goes past. A submission to any queue drops those lines, so while a kernel may be
// waiting, empty ones go to a queue that nothing else can hold up.
#include "common/clock.h"
#include "server/device/vulkan/vulkan.h"

enum {
    PERIOD_NS = 200000
};

bool tw_vk_refresh_open(tw_vk_device *vk, tw_error *error)
{
    if (!tw_vk_can_refresh(&vk->facts))
        return true;
    vkGetDeviceQueue(vk->handle, vk->facts.family_index, 1, &vk->refresh.queue);
    VkFenceCreateInfo info = {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO, NULL, VK_FENCE_CREATE_SIGNALED_BIT};
    return TW_VK_CALL(error, vkCreateFence, vk->handle, &info, NULL, &vk->refresh.fence);
}

uint64_t tw_vk_refresh(tw_vk_device *vk, uint64_t wait_ns)
{
    struct tw_vk_refresh *refresh = &vk->refresh;
    if (!refresh->queue || vk->finished >= refresh->last_batch)
        return wait_ns;
    const uint64_t now = tw_now();
    if (refresh->stalled_batch != vk->finished + 1) {
        refresh->stalled_batch = vk->finished + 1;
        refresh->due = now + PERIOD_NS;
    } else if (now >= refresh->due) {
        refresh->due = now + PERIOD_NS;
        if (vkGetFenceStatus(vk->handle, refresh->fence) == VK_SUCCESS &&
            TW_VK_MUST(vk, vkResetFences, vk->handle, 1, &refresh->fence))
            TW_VK_MUST(vk, vkQueueSubmit, refresh->queue, 1,
                       &(VkSubmitInfo){.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO}, refresh->fence);
    }
    return TW_MIN(wait_ns, refresh->due - now);
}
