// What a Vulkan device's facts mean for Telewarp.
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/setting.h"
#include "server/device/vulkan/vulkan.h"

enum {
    // NVIDIA's PCI ids rise with each generation.
    FIRST_VOLTA_ID = 0x1d81,
    // Only NVIDIA and AMD tell. Programs use the number to size their grids.
    ASSUMED_COMPUTE_UNITS = 16,
    LAVAPIPE_MAX_THREADS = 32,
};

static uint32_t group_threads(const tw_vk_facts *facts)
{
    const VkPhysicalDeviceLimits *limits = &facts->properties.properties.limits;
    return TW_MIN(TW_MIN(limits->maxComputeWorkGroupInvocations, limits->maxComputeWorkGroupSize[0]),
                  TW_MAX_BLOCK_THREADS);
}

bool tw_vk_can_require_warps(const tw_vk_facts *facts)
{
    const VkPhysicalDeviceSubgroupSizeControlProperties *sizes = &facts->subgroup;
    return facts->subgroup_features.subgroupSizeControl &&
           sizes->requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT &&
           sizes->minSubgroupSize <= TW_WARP_LANES && sizes->maxSubgroupSize >= TW_WARP_LANES &&
           sizes->maxComputeWorkgroupSubgroups >= group_threads(facts) / TW_WARP_LANES;
}

static bool has_warps(const tw_vk_facts *facts)
{
    VkSubgroupFeatureFlags operations = VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_BALLOT_BIT |
                                        VK_SUBGROUP_FEATURE_VOTE_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
    bool always =
        facts->subgroup.minSubgroupSize == TW_WARP_LANES && facts->subgroup.maxSubgroupSize == TW_WARP_LANES;
    return (facts->subgroup_operations.supportedOperations & operations) == operations &&
           (always || tw_vk_can_require_warps(facts));
}

static void find_features(const tw_vk_facts *facts, tw_caps *caps)
{
    const VkPhysicalDeviceShaderFloat16Int8Features *features = &facts->small_types;
    const VkPhysicalDeviceFloatControlsProperties *properties = &facts->floats;
    uint32_t id = facts->properties.properties.deviceID;
    bool f64 = facts->features.features.shaderFloat64;
    bool is_lavapipe = facts->driver.driverID == VK_DRIVER_ID_MESA_LLVMPIPE;
    bool small_integers = features->shaderInt8 && facts->features.features.shaderInt16;
    bool each_width = properties->denormBehaviorIndependence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL;
    const bool present[TW_FEATURE_COUNT] = {
        [TW_HAS_WARP32] = has_warps(facts),
        [TW_HAS_RECONVERGENCE] = facts->reconvergence.present,
        [TW_HAS_INDEPENDENT_LANES] = facts->driver.driverID == VK_DRIVER_ID_NVIDIA_PROPRIETARY &&
                                     id >= FIRST_VOLTA_ID && id <= UINT16_MAX,
        [TW_HAS_PRIVATE_CHIP] = facts->driver.driverID == VK_DRIVER_ID_NVIDIA_PROPRIETARY ||
                                facts->properties.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU,
        [TW_HAS_STEADY_CLOCKS] = facts->driver.driverID != VK_DRIVER_ID_NVIDIA_PROPRIETARY,
        [TW_HAS_SHARED_VIEWS] = small_integers && facts->shared_layout.workgroupMemoryExplicitLayout &&
                                facts->shared_layout.workgroupMemoryExplicitLayout8BitAccess &&
                                facts->shared_layout.workgroupMemoryExplicitLayout16BitAccess,
        [TW_HAS_SMALL_ACCESS] = small_integers && facts->storage8.storageBuffer8BitAccess &&
                                facts->storage16.storageBuffer16BitAccess,
        [TW_HAS_F64] = f64,
        // Lavapipe's depends on the processor, and machines may share their self-tests' results.
        [TW_HAS_ROUND64] = !is_lavapipe,
        [TW_HAS_ATOMIC64] = facts->atomic64.shaderBufferInt64Atomics,
        [TW_HAS_SHARED_ATOMIC64] = facts->atomic64.shaderSharedInt64Atomics,
        [TW_HAS_ATOMIC_ADD_F32] = facts->atomic_float.shaderBufferFloat32AtomicAdd,
        [TW_HAS_SHARED_ATOMIC_ADD_F32] = facts->atomic_float.shaderSharedFloat32AtomicAdd,
        [TW_HAS_ATOMIC_ADD_F64] = f64 && facts->atomic_float.shaderBufferFloat64AtomicAdd,
        [TW_HAS_KEEP_SPECIALS] = properties->shaderSignedZeroInfNanPreserveFloat32 &&
                                 (!f64 || properties->shaderSignedZeroInfNanPreserveFloat64),
        [TW_HAS_DENORM16] = each_width && features->shaderFloat16 &&
                            properties->shaderDenormPreserveFloat16 &&
                            properties->shaderSignedZeroInfNanPreserveFloat16,
        [TW_HAS_DENORM32] =
            properties->denormBehaviorIndependence != VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE &&
            properties->shaderDenormPreserveFloat32,
        [TW_HAS_DENORM64] = each_width && f64 && properties->shaderDenormPreserveFloat64,
        [TW_HAS_NESTED_BARRIERS] = true,
        [TW_HAS_LOOP_RESULTS] = !is_lavapipe,
        [TW_HAS_HOST_WRITES] =
            facts->properties.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU ||
            (facts->driver.driverID == VK_DRIVER_ID_NVIDIA_PROPRIETARY && facts->copy_queues > 1),
        [TW_HAS_CHEAP_BARRIERS] = facts->properties.properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU,
        [TW_HAS_MATRICES] = facts->has_products && features->shaderFloat16 && features->shaderInt8 &&
                            has_warps(facts) && tw_vk_can_require_warps(facts) &&
                            facts->subgroup_features.computeFullSubgroups,
        [TW_HAS_DOT_PRODUCT] = facts->dot_product.shaderIntegerDotProduct,
        [TW_HAS_CLOCK] = facts->clock.shaderDeviceClock,
        [TW_HAS_DIRECT_POINTERS] = true,
        [TW_HAS_ADDRESSES] = facts->addresses.bufferDeviceAddress,
        [TW_HAS_HOST_IMPORT] = facts->has[TW_VK_HOST_MEMORY] &&
                               facts->host_memory.minImportedHostPointerAlignment <= (uint64_t)getpagesize(),
        [TW_HAS_MEMORY_MODEL] =
            facts->memory_model.vulkanMemoryModel && facts->memory_model.vulkanMemoryModelDeviceScope,
        [TW_HAS_VULKAN12] = facts->is_1_2,
    };
    for (tw_feature feature = 0; feature < TW_FEATURE_COUNT; feature++)
        tw_caps_set(caps, feature, present[feature]);
    tw_caps_settle(caps);
}

// The first requirement that is not met, or NULL.
static const char *missing_requirement(const tw_vk_facts *facts)
{
    const struct {
        bool met;
        const char *name;
    } requirements[] = {
        {facts->properties.properties.apiVersion >= VK_API_VERSION_1_1, "Vulkan 1.1"},
        {facts->family.queueCount, "a compute queue with timestamps"},
        {facts->features.features.shaderInt64, "shaderInt64"},
    };
    for (size_t i = 0; i < TW_COUNT(requirements); i++)
        if (!requirements[i].met)
            return requirements[i].name;
    return NULL;
}

// As many as lavapipe starts. A cooperative launch of more blocks would never end.
static uint32_t processor_threads(void)
{
    const char *chosen = tw_environment("LP_NUM_THREADS");
    cpu_set_t allowed;
    long threads = chosen                                           ? strtol(chosen, NULL, 0)
                   : sched_getaffinity(0, sizeof allowed, &allowed) ? 1
                                                                    : CPU_COUNT(&allowed);
    return (uint32_t)TW_MIN(TW_MAX(threads, 1), LAVAPIPE_MAX_THREADS);
}

// 0 when unknown.
static uint32_t compute_units(const tw_vk_facts *facts, bool is_cpu)
{
    const VkPhysicalDeviceShaderCorePropertiesAMD *amd = &facts->amd_cores;
    uint32_t told = facts->nvidia_cores.shaderSMCount + amd->shaderEngineCount *
                                                            amd->shaderArraysPerEngineCount *
                                                            amd->computeUnitsPerShaderArray;
    return is_cpu ? processor_threads() : told;
}

static void find_memory(const tw_vk_facts *facts, tw_device_info *info)
{
    for (uint32_t i = 0; i < facts->memory.memoryHeapCount; i++)
        if (facts->memory.memoryHeaps[i].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
            info->memory_bytes = TW_MAX(info->memory_bytes, facts->memory.memoryHeaps[i].size);
    uint64_t largest = facts->maintenance3.maxMemoryAllocationSize;
    // SPIR-V's indices are signed.
    uint64_t indexable = TW_MIN(facts->properties.properties.limits.maxStorageBufferRange, 2 * TW_GIB);
    info->largest_pool = TW_MIN(largest, indexable);
    if (!info->is_cpu && facts->features.features.sparseBinding &&
        facts->family.queueFlags & VK_QUEUE_SPARSE_BINDING_BIT)
        largest = TW_MAX(largest, facts->properties.properties.limits.sparseAddressSpaceSize);
    if (facts->has[TW_VK_MAINTENANCE4])
        largest = TW_MIN(largest, facts->maintenance4.maxBufferSize);
    info->largest_allocation = TW_MIN(largest, info->memory_bytes) & ~(uint64_t)(TW_PAGE_BYTES - 1);
    info->exports_memory = facts->exports_memory;
    info->overlaps_copies = facts->copy_queues;
    // Programs reserve far more addresses than there is memory.
    info->has_sparse_memory = largest >= TW_WINDOW_BYTES / 2 && facts->has[TW_VK_MAINTENANCE4] &&
                              facts->family.queueFlags & VK_QUEUE_SPARSE_BINDING_BIT &&
                              facts->features.features.sparseResidencyBuffer &&
                              facts->features.features.sparseResidencyAliased;
}

void tw_vk_describe(const tw_vk_facts *facts, tw_device_info *info)
{
    const VkPhysicalDeviceProperties *properties = &facts->properties.properties;
    bool is_cpu = properties->deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    uint32_t units = compute_units(facts, is_cpu);
    *info = (tw_device_info){
        .backend = TW_VULKAN,
        .is_cpu = is_cpu,
        .is_integrated = properties->deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
        .maps_host_memory = true,
        .ignores_wild_accesses = !is_cpu && facts->driver.driverID != VK_DRIVER_ID_NVIDIA_PROPRIETARY,
        .pci_domain = facts->pci.pciDomain,
        .pci_bus = facts->pci.pciBus,
        .pci_device = facts->pci.pciDevice,
        .compute_units = units ? units : ASSUMED_COMPUTE_UNITS,
        .units_are_assumed = !units,
        .caps = {.language = TW_SPIRV,
                 .shared_bytes = properties->limits.maxComputeSharedMemorySize,
                 .group_threads = group_threads(facts),
                 .argument_bytes = TW_MIN(properties->limits.maxPushConstantsSize, TW_MAX_ARGUMENT_BYTES)},
    };
    (void)snprintf(info->name, sizeof info->name, "%s", properties->deviceName);
    if (facts->has[TW_VK_DRIVER])
        (void)snprintf(info->driver, sizeof info->driver, "%.60s %.190s", facts->driver.driverName,
                       facts->driver.driverInfo);
    else
        (void)snprintf(info->driver, sizeof info->driver, "version %#x", properties->driverVersion);
    memcpy(info->uuid, facts->ids.deviceUUID, sizeof info->uuid);
    find_memory(facts, info);
    find_features(facts, &info->caps);
    const char *missing = missing_requirement(facts);
    if (missing)
        (void)snprintf(info->refusal, sizeof info->refusal, "its Vulkan driver lacks %s", missing);
}
