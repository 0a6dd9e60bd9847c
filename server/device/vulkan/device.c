// Lists, opens and closes Vulkan devices.
#include <stdlib.h>
#include <string.h>

#include "server/device/vulkan/vulkan.h"

static size_t describe_all(const tw_vk_instance *instance, VkPhysicalDevice physical[TW_MAX_DEVICES],
                           tw_device_info devices[TW_MAX_DEVICES])
{
    tw_vk_facts facts;
    size_t count = tw_vk_physical_devices(instance, physical);
    for (size_t i = 0; i < count; i++) {
        tw_vk_query(instance, physical[i], &facts);
        tw_vk_describe(&facts, &devices[i]);
        tw_ensure_uuid(devices, i);
    }
    return count;
}

static size_t list_devices(tw_device_info devices[TW_MAX_DEVICES])
{
    // This one stays, and with it the drivers: NVIDIA's fails to load after some 25 rounds of unloading.
    static tw_vk_instance instance;
    tw_error no_driver;
    if (!instance.handle && !tw_vk_instance_open(&instance, NULL, NULL, &no_driver))
        return 0;
    VkPhysicalDevice physical[TW_MAX_DEVICES];
    return describe_all(&instance, physical, devices);
}

static bool find_device(tw_vk_device *vk, const tw_device_info *wanted, tw_error *error)
{
    VkPhysicalDevice physical[TW_MAX_DEVICES];
    tw_device_info devices[TW_MAX_DEVICES];
    size_t count = describe_all(&vk->instance, physical, devices),
           index = tw_find_device(devices, count, wanted);
    if (index == count)
        return tw_fail(error, TW_NO_DEVICE, "Vulkan no longer lists %s with %s", wanted->name,
                       wanted->driver);
    tw_vk_query(&vk->instance, physical[index], &vk->facts);
    return true;
}

static bool create_objects(tw_vk_device *vk, const tw_caps *caps, tw_error *error)
{
    VkDevice handle;
    if (!tw_vk_create_device(&vk->facts, caps, &handle, error))
        return false;
    vk->handle = handle;
    return tw_vk_layout_open(vk, caps, error) && tw_vk_batches_open(vk, error);
}

static void close_device(tw_device *device)
{
    tw_vk_device *vk = tw_vk(device);
    if (vk->handle) {
        tw_vk_batches_close(vk);
        tw_vk_layout_close(vk);
        vkDestroyDevice(vk->handle, NULL);
    }
    tw_vk_instance_close(&vk->instance);
    free(vk);
}

static tw_device *open_device(const tw_device_info *info, tw_error *fault, tw_error *error)
{
    tw_vk_device *vk = tw_device_calloc(sizeof *vk, error);
    if (!vk)
        return NULL;
    vk->base.fault = fault;
    if (!tw_vk_instance_open(&vk->instance, &vk->base, &info->caps, error) || !find_device(vk, info, error) ||
        !create_objects(vk, &info->caps, error)) {
        close_device(&vk->base);
        return NULL;
    }
    memcpy(vk->base.max_groups, vk->facts.properties.properties.limits.maxComputeWorkGroupCount,
           sizeof vk->base.max_groups);
    // A GPU's copy engines are built for the bus: 400 GB/s on an H100, and slow to start.
    vk->base.slow_copies = !info->is_cpu;
    return &vk->base;
}

const tw_backend tw_vulkan_backend = {
    .list = list_devices,
    .open = open_device,
    .close = close_device,
    .allocate = tw_vk_allocate,
    .allocate_mapped = tw_vk_allocate_mapped,
    .import = tw_vk_import,
    .release = tw_vk_release,
    .use_pool = tw_vk_use_pool,
    .allocate_sparse = tw_vk_allocate_sparse,
    .bind_sparse = tw_vk_bind_sparse,
    .share = tw_vk_share,
    .join = tw_vk_join,
    .free_memory = tw_vk_free_memory,
    .build = tw_vk_build,
    .destroy = tw_vk_destroy,
    .barrier = tw_vk_barrier,
    .dispatch = tw_vk_dispatch,
    .copy = tw_vk_copy,
    .fill = tw_vk_fill,
    .update = tw_vk_update,
    .timestamp = tw_vk_timestamp,
    .begin_tape = tw_vk_begin_tape,
    .end_tape = tw_vk_end_tape,
    .run_tape = tw_vk_run_tape,
    .erase_tape = tw_vk_erase_tape,
    .use_lane = tw_vk_use_lane,
    .refresh = tw_vk_refresh,
    .submit = tw_vk_submit,
    .finished = tw_vk_finished,
    .read_timestamp = tw_vk_read_timestamp,
};
