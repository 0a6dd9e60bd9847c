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
    [TW_VK_STORAGE8] = {"VK_KHR_8bit_storage", AT(storage8, 8BIT_STORAGE_FEATURES), {0}},
    [TW_VK_SMALL_TYPES] = {"VK_KHR_shader_float16_int8", AT(small_types, SHADER_FLOAT16_INT8_FEATURES), {0}},
    [TW_VK_ATOMIC64] = {"VK_KHR_shader_atomic_int64", AT(atomic64, SHADER_ATOMIC_INT64_FEATURES), {0}},
    [TW_VK_FLOAT_CONTROLS] = {"VK_KHR_shader_float_controls", {0}, AT(floats, FLOAT_CONTROLS_PROPERTIES)},
    [TW_VK_DRIVER] = {"VK_KHR_driver_properties", {0}, AT(driver, DRIVER_PROPERTIES)},
    [TW_VK_ADDRESSES] = {"VK_KHR_buffer_device_address", AT(addresses, BUFFER_DEVICE_ADDRESS_FEATURES), {0}},
    [TW_VK_MEMORY_MODEL] = {"VK_KHR_vulkan_memory_model",
                            AT(memory_model, VULKAN_MEMORY_MODEL_FEATURES),
                            {0}},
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
    [TW_VK_DOT_PRODUCT] = {"VK_KHR_shader_integer_dot_product",
                           AT(dot_product, SHADER_INTEGER_DOT_PRODUCT_FEATURES),
                           {0}},
    [TW_VK_CLOCK] = {"VK_KHR_shader_clock", AT(clock, SHADER_CLOCK_FEATURES_KHR), {0}},
    [TW_VK_RECONVERGENCE] = {"VK_KHR_shader_maximal_reconvergence",
                             {offsetof(tw_vk_facts, reconvergence), 1000434000},
                             {0}},
    [TW_VK_MATRICES] = {"VK_KHR_cooperative_matrix", {offsetof(tw_vk_facts, matrices), 1000506000}, {0}},
    [TW_VK_MAINTENANCE4] = {"VK_KHR_maintenance4", {0}, AT(maintenance4, MAINTENANCE_4_PROPERTIES)},
    [TW_VK_BUDGET] = {"VK_EXT_memory_budget", {0}, {0}},
    [TW_VK_EXTERNAL_MEMORY] = {"VK_KHR_external_memory_fd", {0}, {0}},
    // With it, timestamps of different queues can be compared.
    [TW_VK_ONE_CLOCK] = {"VK_EXT_calibrated_timestamps", {0}, {0}},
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
    add_to_chain(facts, (structure)AT(storage16, 16BIT_STORAGE_FEATURES), &facts->features.pNext);
    // Every driver of Vulkan 1.2 has these two.
    if (facts->is_1_2) {
        add_to_chain(facts, (structure)AT(timeline, TIMELINE_SEMAPHORE_FEATURES), &facts->features.pNext);
        add_to_chain(facts, (structure)AT(query_reset, HOST_QUERY_RESET_FEATURES), &facts->features.pNext);
    }
    for (size_t i = 0; i < TW_VK_EXTENSION_COUNT; i++)
        if (facts->has[i])
            add_to_chain(facts, extensions[i].features, &facts->features.pNext);
}

static void chain_properties(tw_vk_facts *facts)
{
    facts->properties.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2;
    add_to_chain(facts, (structure)AT(ids, ID_PROPERTIES), &facts->properties.pNext);
    add_to_chain(facts, (structure)AT(subgroup_operations, SUBGROUP_PROPERTIES), &facts->properties.pNext);
    add_to_chain(facts, (structure)AT(maintenance3, MAINTENANCE_3_PROPERTIES), &facts->properties.pNext);
    for (size_t i = 0; i < TW_VK_EXTENSION_COUNT; i++)
        if (facts->has[i])
            add_to_chain(facts, extensions[i].properties, &facts->properties.pNext);
}

static bool is_core(const tw_vk_facts *facts, size_t extension)
{
    return facts->is_1_2 && extension <= TW_VK_LAST_PROMOTED;
}

static void find_extensions(tw_vk_facts *facts)
{
    tw_arena arena = {0};
    uint32_t count = 0;
    vkEnumerateDeviceExtensionProperties(facts->physical, NULL, &count, NULL);
    VkExtensionProperties *present = tw_new(&arena, VkExtensionProperties, count);
    vkEnumerateDeviceExtensionProperties(facts->physical, NULL, &count, present);
    for (size_t i = 0; i < TW_VK_EXTENSION_COUNT; i++) {
        facts->has[i] = is_core(facts, i);
        for (uint32_t j = 0; j < count; j++)
            facts->has[i] |= !strcmp(present[j].extensionName, extensions[i].name);
    }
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
    facts->copy_family_index = facts->family_index;
    for (uint32_t i = 0; i < count && !facts->copy_queues && facts->is_1_2 && facts->has[TW_VK_ONE_CLOCK];
         i++) {
        VkQueueFlags flags =
            families[i].queueFlags & ~(VkQueueFlags)(VK_QUEUE_SPARSE_BINDING_BIT | VK_QUEUE_PROTECTED_BIT);
        if (flags == VK_QUEUE_TRANSFER_BIT &&
            families[i].timestampValidBits == facts->family.timestampValidBits) {
            facts->copy_family_index = i;
            facts->copy_queues = TW_MIN(families[i].queueCount, 2);
        }
    }
}

void tw_vk_query(const tw_vk_instance *instance, VkPhysicalDevice physical, tw_vk_facts *facts)
{
    *facts = (tw_vk_facts){.physical = physical};
    vkGetPhysicalDeviceProperties(physical, &facts->properties.properties);
    vkGetPhysicalDeviceMemoryProperties(physical, &facts->memory);
    uint32_t version = TW_MIN(facts->properties.properties.apiVersion, instance->version);
    if (version < VK_API_VERSION_1_1)
        return;
    facts->is_1_2 = version >= VK_API_VERSION_1_2;
    find_extensions(facts);
    chain_features(facts);
    chain_properties(facts);
    vkGetPhysicalDeviceFeatures2(physical, &facts->features);
    vkGetPhysicalDeviceProperties2(physical, &facts->properties);
    choose_family(facts);
    facts->exports_memory = facts->has[TW_VK_EXTERNAL_MEMORY] && tw_vk_can_export(facts);
    facts->has_products = facts->matrices.present && tw_vk_has_products(instance, physical);
}

// Some of the other core features, such as robust access, cost speed.
static void keep_used_features(const tw_vk_facts *facts, const tw_caps *caps, tw_vk_facts *used)
{
#define KEEP(group, feature) .feature = facts->group.feature
    used->features.features = (VkPhysicalDeviceFeatures){
        KEEP(features.features, shaderFloat64),         KEEP(features.features, shaderInt64),
        KEEP(features.features, shaderInt16),           KEEP(features.features, sparseBinding),
        KEEP(features.features, sparseResidencyBuffer), KEEP(features.features, sparseResidencyAliased),
    };
    used->storage16 = (VkPhysicalDevice16BitStorageFeatures){KEEP(storage16, storageBuffer16BitAccess)};
    used->storage8 = (VkPhysicalDevice8BitStorageFeatures){KEEP(storage8, storageBuffer8BitAccess)};
    used->addresses = (VkPhysicalDeviceBufferDeviceAddressFeatures){KEEP(addresses, bufferDeviceAddress)};
    used->memory_model.vulkanMemoryModelAvailabilityVisibilityChains = VK_FALSE;
    // It keeps a wild offset inside the pool.
    if (!tw_has(caps, TW_HAS_ADDRESSES))
        used->features.features.robustBufferAccess = facts->features.features.robustBufferAccess;
#undef KEEP
    used->matrices.robust_access = VK_FALSE;
}

bool tw_vk_create_device(const tw_vk_facts *facts, const tw_caps *caps, VkDevice *device, tw_error *error)
{
    tw_vk_facts used = *facts;
    used.has[TW_VK_RECONVERGENCE] &= tw_has(caps, TW_HAS_RECONVERGENCE);
    used.has[TW_VK_MATRICES] &= tw_has(caps, TW_HAS_MATRICES);
    used.has[TW_VK_ADDRESSES] &= tw_has(caps, TW_HAS_ADDRESSES);
    used.has[TW_VK_MEMORY_MODEL] &= tw_has(caps, TW_HAS_MEMORY_MODEL);
    used.has[TW_VK_HOST_MEMORY] &= tw_has(caps, TW_HAS_HOST_IMPORT);
    used.has[TW_VK_SHARED_LAYOUT] &= facts->is_1_2;
    keep_used_features(facts, caps, &used);
    chain_features(&used);

    const char *names[TW_VK_EXTENSION_COUNT];
    uint32_t count = 0;
    for (size_t i = 0; i < TW_VK_EXTENSION_COUNT; i++)
        if (used.has[i] && !is_core(facts, i))
            names[count++] = extensions[i].name;
    const float priorities[] = {1, 1};
    VkDeviceQueueCreateInfo queues[] = {
        {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, NULL, 0, facts->family_index, 1, priorities},
        {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, NULL, 0, facts->copy_family_index, facts->copy_queues,
         priorities},
    };
    VkDeviceCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        .pNext = &used.features,
        .queueCreateInfoCount = facts->copy_queues ? 2 : 1,
        .pQueueCreateInfos = queues,
        .enabledExtensionCount = count,
        .ppEnabledExtensionNames = names,
    };
    return TW_VK_CALL(error, vkCreateDevice, facts->physical, &info, NULL, device);
}
