// The Vulkan back end, as its files see each other.
#ifndef TW_SERVER_DEVICE_VULKAN_VULKAN_H
#define TW_SERVER_DEVICE_VULKAN_VULKAN_H

#include <vulkan/vulkan.h>

#include "server/device/backend.h"

typedef enum tw_vk_extension {
    // Vulkan 1.2 has these of its own.
    TW_VK_STORAGE8,
    TW_VK_SMALL_TYPES,
    TW_VK_ATOMIC64,
    TW_VK_FLOAT_CONTROLS,
    TW_VK_DRIVER,
    TW_VK_ADDRESSES,
    TW_VK_MEMORY_MODEL,
    TW_VK_LAST_PROMOTED = TW_VK_MEMORY_MODEL,

    TW_VK_HOST_MEMORY,
    TW_VK_SUBGROUP_SIZE,
    TW_VK_SHARED_LAYOUT,
    TW_VK_ATOMIC_FLOAT,
    TW_VK_DOT_PRODUCT,
    TW_VK_CLOCK,
    TW_VK_RECONVERGENCE,
    TW_VK_MATRICES,
    TW_VK_MAINTENANCE4,
    TW_VK_BUDGET,
    TW_VK_EXTERNAL_MEMORY,
    TW_VK_ONE_CLOCK,
    TW_VK_PCI,
    TW_VK_NVIDIA_CORES,
    TW_VK_AMD_CORES,
    TW_VK_EXTENSION_COUNT
} tw_vk_extension;

// The features of an extension that has only one, and is newer than the headers of Debian 12.
typedef struct tw_vk_one_feature {
    VkStructureType sType;
    void *pNext;
    VkBool32 present;
} tw_vk_one_feature;

// All that a physical device says of itself. What belongs to an absent extension is zero.
typedef struct tw_vk_facts {
    VkPhysicalDevice physical;
    bool is_1_2; // and used as such
    bool has[TW_VK_EXTENSION_COUNT];

    VkPhysicalDeviceFeatures2 features;
    VkPhysicalDevice16BitStorageFeatures storage16;
    VkPhysicalDevice8BitStorageFeatures storage8;
    VkPhysicalDeviceShaderFloat16Int8Features small_types;
    VkPhysicalDeviceShaderAtomicInt64Features atomic64;
    VkPhysicalDeviceBufferDeviceAddressFeatures addresses;
    VkPhysicalDeviceVulkanMemoryModelFeatures memory_model;
    VkPhysicalDeviceTimelineSemaphoreFeatures timeline;
    VkPhysicalDeviceHostQueryResetFeatures query_reset;
    VkPhysicalDeviceSubgroupSizeControlFeatures subgroup_features;
    VkPhysicalDeviceWorkgroupMemoryExplicitLayoutFeaturesKHR shared_layout;
    VkPhysicalDeviceShaderAtomicFloatFeaturesEXT atomic_float;
    VkPhysicalDeviceShaderIntegerDotProductFeatures dot_product;
    VkPhysicalDeviceShaderClockFeaturesKHR clock;
    tw_vk_one_feature reconvergence;
    struct {
        VkStructureType sType;
        void *pNext;
        VkBool32 present, robust_access;
    } matrices;
    bool has_products; // all of translate/matrices.h

    VkPhysicalDeviceProperties2 properties;
    VkPhysicalDeviceIDProperties ids;
    VkPhysicalDeviceSubgroupProperties subgroup_operations;
    VkPhysicalDeviceMaintenance3Properties maintenance3;
    VkPhysicalDeviceFloatControlsProperties floats;
    VkPhysicalDeviceDriverProperties driver;
    VkPhysicalDeviceExternalMemoryHostPropertiesEXT host_memory;
    VkPhysicalDeviceSubgroupSizeControlProperties subgroup;
    VkPhysicalDeviceMaintenance4Properties maintenance4;
    VkPhysicalDevicePCIBusInfoPropertiesEXT pci;
    VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia_cores;
    VkPhysicalDeviceShaderCorePropertiesAMD amd_cores;

    VkPhysicalDeviceMemoryProperties memory;
    uint32_t family_index;
    VkQueueFamilyProperties family; // zeros when none can compute
    uint32_t copy_family_index;     // the same where none is only for copies
    uint32_t copy_queues;           // 0 then, and else 1 or 2
    bool exports_memory;
} tw_vk_facts;

typedef struct tw_vk_instance {
    VkInstance handle;
    uint32_t version; // the highest that it may use
    VkDebugUtilsMessengerEXT messenger;
} tw_vk_instance;

typedef struct tw_vk_device {
    tw_device base;
    tw_vk_instance instance;
    tw_vk_facts facts;
    VkDevice handle;
    VkQueue queues[TW_LANES];
    VkPipelineLayout layout;
    uint32_t allocations;
    // With addresses.
    PFN_vkGetBufferDeviceAddress get_address;
    // Without.
    VkDescriptorSetLayout set_layout;
    VkDescriptorPool descriptors;
    VkDescriptorSet set;

    VkSemaphore timelines[TW_LANES]; // each has the serial of its lane's last finished batch
    VkFence fences[TW_BATCHES];      // in their place on Vulkan 1.1
    VkFence refreshed;
    VkQueryPool timestamps;
    uint64_t
        clock_lead; // in ticks, over the host's clock, of the earliest time that a timestamp can stand for
    struct tw_vk_slot {
        VkCommandPool pools[2]; // for the kernels' lane, and for the others
        VkCommandBuffer buffers[2];
        tw_lane lane;
    } slots[TW_BATCHES];
    VkCommandPool tapes;
    VkCommandBuffer open; // of the open batch, or a tape
    VkPipeline bound;     // in `open`
    uint64_t submitted, finished;
    // While a batch is overdue, submissions that signal this find out whether the device is lost.
    VkSemaphore pulse;
    uint64_t pulses, stalled_since, next_pulse;
    bool lost;
} tw_vk_device;

struct tw_pipeline {
    VkPipeline handle;
    uint32_t argument_bytes;
};

static inline tw_vk_device *tw_vk(tw_device *device)
{
    return (tw_vk_device *)device;
}

// instance.c

// True on success, else an error that names the call.
bool tw_vk_check(VkResult result, const char *call, tw_error *error);
#define TW_VK_CALL(error, function, ...) tw_vk_check(function(__VA_ARGS__), #function, error)
// When validating, the layer's errors become faults of `device`. It and `caps` are NULL for a mere listing.
bool tw_vk_instance_open(tw_vk_instance *instance, tw_device *device, const tw_caps *caps, tw_error *error);
void tw_vk_instance_close(tw_vk_instance *instance);
uint32_t tw_vk_physical_devices(const tw_vk_instance *instance, VkPhysicalDevice devices[TW_MAX_DEVICES]);

// facts.c

void tw_vk_query(const tw_vk_instance *instance, VkPhysicalDevice physical, tw_vk_facts *facts);
// Creates a device with what translated kernels may use. `caps` can rule out some of it.
bool tw_vk_create_device(const tw_vk_facts *facts, const tw_caps *caps, VkDevice *device, tw_error *error);

// describe.c

void tw_vk_describe(const tw_vk_facts *facts, tw_device_info *info);
bool tw_vk_can_require_warps(const tw_vk_facts *facts);

// layout.c

bool tw_vk_layout_open(tw_vk_device *vk, const tw_caps *caps, tw_error *error);
void tw_vk_layout_close(tw_vk_device *vk);
void tw_vk_use_pool(tw_device *device, const tw_memory *pool);

// matrices.c

bool tw_vk_has_products(const tw_vk_instance *instance, VkPhysicalDevice physical);

// memory.c

bool tw_vk_allocate(tw_device *device, tw_memory *memory, tw_error *error);
bool tw_vk_allocate_mapped(tw_device *device, tw_memory *memory, tw_error *error);
bool tw_vk_import(tw_device *device, tw_memory *memory, tw_error *error);
bool tw_vk_allocate_sparse(tw_device *device, tw_memory *memory, bool is_backing, tw_error *error);
bool tw_vk_bind_sparse(tw_device *device, tw_place at, uint64_t size, const tw_memory *backing,
                       tw_error *error);
int tw_vk_share(tw_device *device, const tw_memory *memory, tw_error *error);
bool tw_vk_join(tw_device *device, tw_memory *memory, bool is_backing, int descriptor, tw_error *error);
// Whether the memory of plain buffers, and of sparse ones if there are any, can go to another process.
bool tw_vk_can_export(const tw_vk_facts *facts);
uint64_t tw_vk_free_memory(tw_device *device);
void tw_vk_release(tw_device *device, tw_memory *memory);
VkBuffer tw_vk_buffer(tw_place place);

typedef struct tw_vk_span {
    VkBuffer buffer;
    uint64_t offset, size;
} tw_vk_span;

// As many of the `size` bytes at the place as one command can take, after the first `skip`.
tw_vk_span tw_vk_span_at(tw_place place, uint64_t skip, uint64_t size);

// pipeline.c

tw_pipeline *tw_vk_build(tw_device *device, const tw_translation *translation, const tw_text *binary,
                         tw_text *save, tw_error *error);
void tw_vk_destroy(tw_device *device, tw_pipeline *pipeline);

// commands.c

// After a failure the state of the queues is unknown, so the device counts as lost.
bool tw_vk_alive(tw_vk_device *vk, VkResult result, const char *call);
#define TW_VK_MUST(vk, function, ...) tw_vk_alive(vk, function(__VA_ARGS__), #function)

static inline struct tw_vk_slot *tw_vk_open_slot(tw_vk_device *vk)
{
    return &vk->slots[(vk->submitted + 1) % TW_BATCHES];
}

// Also for the host, when it ends a batch.
void tw_vk_barrier_to(tw_vk_device *vk, bool ends_batch);
void tw_vk_barrier(tw_device *device);
void tw_vk_dispatch(tw_device *device, tw_pipeline *pipeline, const void *arguments,
                    const uint32_t groups[3]);
void tw_vk_copy(tw_device *device, tw_place to, tw_place from, uint64_t size);
void tw_vk_fill(tw_device *device, tw_place to, uint64_t size, uint32_t word);
void tw_vk_update(tw_device *device, tw_place to, const void *bytes, uint32_t size);
void tw_vk_timestamp(tw_device *device, uint32_t index);
tw_commands *tw_vk_begin_tape(tw_device *device);
void tw_vk_end_tape(tw_device *device);
void tw_vk_run_tape(tw_device *device, tw_commands *tape);
void tw_vk_erase_tape(tw_device *device, tw_commands *tape);

// batches.c

bool tw_vk_batches_open(tw_vk_device *vk, tw_error *error);
void tw_vk_batches_close(tw_vk_device *vk);
void tw_vk_use_lane(tw_device *device, tw_lane lane);
void tw_vk_refresh(tw_device *device);
void tw_vk_submit(tw_device *device, uint64_t serial, const uint64_t after[TW_LANES], bool is_closed);
uint64_t tw_vk_finished(tw_device *device, uint64_t wanted, uint64_t wait_ns);
uint64_t tw_vk_read_timestamp(tw_device *device, uint32_t index);

#endif
