// Asks a physical device what it has, and turns on the part of it that we use.
#include <string.h>

#include "common/arena.h"
#include "server/device/vulkan/vulkan.h"

// Where a structure stands in tw_vk_facts. An offset of 0 means that there is none.
typedef struct structure {
    size_t offset;
    VkStructureType type;
} structure;

#define AT(member, type)                                                        \
    {                                                                           \
        offsetof(tw_vk_facts, member), VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##type \
    }

static const struct extension {
    const char *name;
    structure features, properties;
} extensions[TW_VK_EXTENSION_COUNT] = {
    [TW_VK_HOST_MEMORY] = {"VK_EXT_external_memory_host",
                           {0},
                           AT(host_memory, EXTERNAL_MEMORY_HOST_PROPERTIES_EXT)},
    [TW_VK_SUBGROUP_SIZE] = {"VK_EXT_subgroup_size_control",
                             AT(subgroup_features, SUBGROUP_SIZE_CONTROL_FEATURES),
                             AT(subgroup, SUBGROUP_SIZE_CONTROL_PROPERTIES)},
    [TW_VK_SHARED_LAYOUT] = {"VK_KHR_workgroup_memory_explicit_layout",
                             AT(shared_layout, WORKGROUP_MEMORY_EXPLICIT_LAYOUT_FEATURES_KHR),
                             {0}},
    [TW_VK_ATOMIC_FLOAT] = {"VK_EXT_shader_atomic_float",
                            AT(atomic_float, SHADER_ATOMIC_FLOAT_FEATURES_EXT),
                            {0}},
    [TW_VK_CLOCK] = {"VK_KHR_shader_clock", AT(clock, SHADER_CLOCK_FEATURES_KHR), {0}},
    [TW_VK_RECONVERGENCE] = {"VK_KHR_shader_maximal_reconvergence",
                             {offsetof(tw_vk_facts, reconvergence), 1000434000},
                             {0}},
    [TW_VK_MATRICES] = {"VK_KHR_cooperative_matrix", {offsetof(tw_vk_facts, matrices), 1000506000}, {0}},
    [TW_VK_MAINTENANCE4] = {"VK_KHR_maintenance4", {0}, AT(maintenance4, MAINTENANCE_4_PROPERTIES)},
    [TW_VK_PCI] = {"VK_EXT_pci_bus_info", {0}, AT(pci, PCI_BUS_INFO_PROPERTIES_EXT)},
    [TW_VK_NVIDIA_CORES] = {"VK_NV_shader_sm_builtins",
                            {0},
                            AT(nvidia_cores, SHADER_SM_BUILTINS_PROPERTIES_NV)},
    [TW_VK_AMD_CORES] = {"VK_AMD_shader_core_properties", {0}, AT(amd_cores, SHADER_CORE_PROPERTIES_AMD)},
};

static void add_to_chain(tw_vk_facts *facts, structure which, void **chain)
{
    if (!which.offset)
        return;
    VkBaseOutStructure link = {which.type, *chain};
    *chain = memcpy((char *)facts + which.offset, &link, sizeof link);
}

static void chain_features(tw_vk_facts *facts)
{
    facts->features.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2;
    facts->features.pNext = NULL;
    add_to_chain(facts, (structure)AT(features11, VULKAN_1_1_FEATURES), &facts->features.pNext);
    add_to_chain(facts, (structure)AT(features12, VULKAN_1_2_FEATURES), &facts->features.pNext);
    for (size_t i = 0; i < TW_VK_EXTENSION_COUNT; i++)
        if (facts->has[i])
            add_to_chain(facts, extensions[i].features, &facts->features.pNext);
}

static void chain_properties(tw_vk_facts *facts)
{
    facts->properties.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2;
    add_to_chain(facts, (structure)AT(properties11, VULKAN_1_1_PROPERTIES), &facts->properties.pNext);
    add_to_chain(facts, (structure)AT(properties12, VULKAN_1_2_PROPERTIES), &facts->properties.pNext);
    for (size_t i = 0; i < TW_VK_EXTENSION_COUNT; i++)
        if (facts->has[i])
            add_to_chain(facts, extensions[i].properties, &facts->properties.pNext);
}

static void find_extensions(tw_vk_facts *facts)
{
    tw_arena arena = {0};
    uint32_t count = 0;
    vkEnumerateDeviceExtensionProperties(facts->physical, NULL, &count, NULL);
    VkExtensionProperties *present = tw_new(&arena, VkExtensionProperties, count);
    vkEnumerateDeviceExtensionProperties(facts->physical, NULL, &count, present);
    for (size_t i = 0; i < TW_VK_EXTENSION_COUNT; i++)
        for (uint32_t j = 0; j < count; j++)
            facts->has[i] |= !strcmp(present[j].extensionName, extensions[i].name);
    tw_arena_free(&arena);
}

// A queue without graphics answers sooner: by 2 us on an H100.
static void choose_family(tw_vk_facts *facts)
{
    VkQueueFamilyProperties families[32];
    uint32_t count = TW_COUNT(families);
    vkGetPhysicalDeviceQueueFamilyProperties(facts->physical, &count, families);
    for (uint32_t i = 0; i < count; i++) {
        VkQueueFlags flags = families[i].queueFlags;
        bool better =
            !facts->family.queueCount || (facts->family.queueFlags & ~flags & VK_QUEUE_GRAPHICS_BIT);
        if (flags & VK_QUEUE_COMPUTE_BIT && families[i].timestampValidBits && better) {
            facts->family_index = i;
            facts->family = families[i];
        }
    }
}

void tw_vk_query(const tw_vk_instance *instance, VkPhysicalDevice physical, tw_vk_facts *facts)
{
    *facts = (tw_vk_facts){.physical = physical};
    vkGetPhysicalDeviceProperties(physical, &facts->properties.properties);
    vkGetPhysicalDeviceMemoryProperties(physical, &facts->memory);
    if (facts->properties.properties.apiVersion < VK_API_VERSION_1_2)
        return;
    find_extensions(facts);
    chain_features(facts);
    chain_properties(facts);
    vkGetPhysicalDeviceFeatures2(physical, &facts->features);
    vkGetPhysicalDeviceProperties2(physical, &facts->properties);
    choose_family(facts);
    facts->has_products = facts->matrices.present && tw_vk_has_products(instance, physical);
}

// Some of the other core features, such as robust access, cost speed.
static void keep_used_features(const tw_vk_facts *facts, tw_vk_facts *used)
{
#define KEEP(group, feature) .feature = facts->group.feature
    used->features.features = (VkPhysicalDeviceFeatures){
        KEEP(features.features, shaderFloat64),
        KEEP(features.features, shaderInt64),
        KEEP(features.features, shaderInt16),
        KEEP(features.features, sparseBinding),
    };
    used->features11 = (VkPhysicalDeviceVulkan11Features){
        KEEP(features11, storageBuffer16BitAccess),
    };
    used->features12 = (VkPhysicalDeviceVulkan12Features){
        KEEP(features12, storageBuffer8BitAccess),
        KEEP(features12, shaderBufferInt64Atomics),
        KEEP(features12, shaderSharedInt64Atomics),
        KEEP(features12, shaderFloat16),
        KEEP(features12, shaderInt8),
        KEEP(features12, shaderSubgroupExtendedTypes),
        KEEP(features12, subgroupBroadcastDynamicId),
        KEEP(features12, hostQueryReset),
        KEEP(features12, timelineSemaphore),
        KEEP(features12, bufferDeviceAddress),
        KEEP(features12, vulkanMemoryModel),
        KEEP(features12, vulkanMemoryModelDeviceScope),
    };
#undef KEEP
    used->matrices.robust_access = VK_FALSE;
}

bool tw_vk_create_device(const tw_vk_facts *facts, const tw_caps *caps, VkDevice *device, tw_error *error)
{
    tw_vk_facts used = *facts;
    used.has[TW_VK_RECONVERGENCE] &= tw_has(caps, TW_HAS_RECONVERGENCE);
    used.has[TW_VK_MATRICES] &= tw_has(caps, TW_HAS_MATRICES);
    keep_used_features(facts, &used);
    chain_features(&used);

    const char *names[TW_VK_EXTENSION_COUNT];
    uint32_t count = 0;
    for (size_t i = 0; i < TW_VK_EXTENSION_COUNT; i++)
        if (used.has[i])
            names[count++] = extensions[i].name;
    VkDeviceQueueCreateInfo queue = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
        .queueFamilyIndex = facts->family_index,
        .queueCount = 1,
        .pQueuePriorities = &(float){1},
    };
    VkDeviceCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        .pNext = &used.features,
        .queueCreateInfoCount = 1,
        .pQueueCreateInfos = &queue,
        .enabledExtensionCount = count,
        .ppEnabledExtensionNames = names,
    };
    return TW_VK_CALL(error, vkCreateDevice, facts->physical, &info, NULL, device);
}
