// Finds OpenCL devices, and what their answers mean for Telewarp.
#include <stdio.h>
#include <string.h>

#include "server/device/opencl/opencl.h"

enum {
    VOLTA_MAJOR = 7,
    AMPERE_MAJOR = 8,
    // The answer to CL_DEVICE_TOPOLOGY_AMD: a kind, padding, and then bus, device and function.
    TOPOLOGY_BYTES = 24,
    TOPOLOGY_BUS = 21,
};

bool tw_cl_check(cl_int result, const char *call, tw_error *error)
{
    switch (result) {
    case CL_SUCCESS:
        return true;
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_OUT_OF_HOST_MEMORY:
        return tw_fail(error, TW_OUT_OF_MEMORY, "out of memory (%s)", call);
    case CL_OUT_OF_RESOURCES:
    case CL_INVALID_WORK_GROUP_SIZE:
        return tw_fail(error, TW_OUT_OF_RESOURCES, "the device is out of resources (%s, OpenCL error %d)",
                       call, result);
    default:
        return tw_fail(error, TW_UNKNOWN, "%s failed with OpenCL error %d", call, result);
    }
}

size_t tw_cl_devices(cl_device_id ids[TW_MAX_DEVICES])
{
    cl_platform_id platforms[16];
    cl_uint platform_count = 0, count = 0;
    if (clGetPlatformIDs(TW_COUNT(platforms), platforms, &platform_count))
        return 0;
    for (size_t i = 0; i < TW_MIN(platform_count, TW_COUNT(platforms)) && count < TW_MAX_DEVICES; i++) {
        cl_uint found;
        if (!clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, TW_MAX_DEVICES - count, ids + count, &found))
            count = TW_MIN(count + found, TW_MAX_DEVICES);
    }
    return count;
}

// An answer of 4 or 8 bytes, or 0 when the driver does not know the question.
static uint64_t number(cl_device_id id, cl_device_info name)
{
    uint64_t value = 0;
    size_t size = 0;
    if (clGetDeviceInfo(id, name, 0, NULL, &size) || size > sizeof value ||
        clGetDeviceInfo(id, name, size, &value, NULL))
        return 0;
    return value;
}

// An answer of any length, with a NUL after it.
static void *answer(tw_arena *arena, cl_device_id id, cl_device_info name, size_t least_size)
{
    size_t size = 0;
    clGetDeviceInfo(id, name, 0, NULL, &size);
    void *bytes = tw_arena_alloc(arena, TW_MAX(size, least_size) + 1);
    clGetDeviceInfo(id, name, size, bytes, NULL);
    return bytes;
}

const char *tw_cl_build_options(cl_device_id id)
{
    return number(id, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT
               ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt"
               : "-cl-std=CL1.2 -w";
}

bool tw_cl_is_pocl(const tw_device_info *info)
{
    return strstr(info->driver, "Portable Computing Language");
}

static bool names_nvidia(const char *extensions)
{
    return strstr(extensions, "cl_nv_device_attribute_query");
}

static void find_features(cl_device_id id, const char *extensions, tw_device_info *info)
{
    tw_caps *caps = &info->caps;
    uint64_t f32 = number(id, CL_DEVICE_SINGLE_FP_CONFIG);
    bool f64 = strstr(extensions, "cl_khr_fp64");
    bool atomic64 = strstr(extensions, "cl_khr_int64_base_atomics") &&
                    strstr(extensions, "cl_khr_int64_extended_atomics");
    bool is_nvidia = names_nvidia(extensions);
    uint64_t generation = is_nvidia ? number(id, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV) : 0;
    static const tw_feature from_volta[] = {TW_HAS_INDEPENDENT_LANES, TW_HAS_WARP32,
                                            TW_HAS_ATOMIC_ADD_F32,    TW_HAS_ATOMIC_ADD_F64,
                                            TW_HAS_DOT_PRODUCT,       TW_HAS_CLOCK};
    for (size_t i = 0; i < TW_COUNT(from_volta); i++)
        tw_caps_set(caps, from_volta[i], generation >= VOLTA_MAJOR);
    tw_caps_set(caps, TW_HAS_MATRICES, generation >= AMPERE_MAJOR);
    tw_caps_set(caps, TW_HAS_PRIVATE_CHIP, is_nvidia || number(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU);
    tw_caps_set(caps, TW_HAS_HOST_WRITES, is_nvidia || number(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU);
    tw_caps_set(caps, TW_HAS_STEADY_CLOCKS, true);
    tw_caps_set(caps, TW_HAS_SHARED_VIEWS, true);
    tw_caps_set(caps, TW_HAS_SMALL_ACCESS, true);
    tw_caps_set(caps, TW_HAS_F64, f64);
    tw_caps_set(caps, TW_HAS_ROUND64, true);
    tw_caps_set(caps, TW_HAS_ATOMIC64, atomic64);
    tw_caps_set(caps, TW_HAS_SHARED_ATOMIC64, atomic64);
    tw_caps_set(caps, TW_HAS_KEEP_SPECIALS, f32 & CL_FP_INF_NAN);
    tw_caps_set(caps, TW_HAS_DENORM32, f32 & CL_FP_DENORM);
    tw_caps_set(caps, TW_HAS_DENORM64, f64);
    tw_caps_set(caps, TW_HAS_NESTED_BARRIERS, !tw_cl_is_pocl(info));
    tw_caps_set(caps, TW_HAS_CHEAP_BARRIERS, number(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU);
    tw_caps_set(caps, TW_HAS_DIRECT_POINTERS, true);
    tw_caps_set(caps, TW_HAS_LARGE_FUNCTIONS, true);
    tw_caps_set(caps, TW_HAS_LOOP_RESULTS, true);
    tw_caps_set(caps, TW_HAS_ADDRESSES,
                number(id, CL_DEVICE_ADDRESS_BITS) == 64 &&
                    number(id, CL_DEVICE_SVM_CAPABILITIES) & CL_DEVICE_SVM_COARSE_GRAIN_BUFFER);
    tw_caps_set(caps, TW_HAS_HOST_IMPORT, true);
}

// The first requirement that is not met, or NULL.
static const char *missing_requirement(tw_arena *arena, cl_device_id id)
{
    const char *version = answer(arena, id, CL_DEVICE_VERSION, 0);
    if (strstr(version, "OpenCL 1.0 ") == version || strstr(version, "OpenCL 1.1 ") == version)
        return "OpenCL 1.2";
    if (!number(id, CL_DEVICE_AVAILABLE) || !number(id, CL_DEVICE_COMPILER_AVAILABLE))
        return "a working compiler";
    if (!number(id, CL_DEVICE_ENDIAN_LITTLE))
        return "little-endian memory";
    return number(id, CL_DEVICE_MAX_PARAMETER_SIZE) < 256 ? "room for 256 bytes of arguments" : NULL;
}

static void find_identity(tw_arena *arena, cl_device_id id, const char *extensions, tw_device_info *info)
{
    if (strstr(extensions, "cl_khr_device_uuid"))
        memcpy(info->uuid, answer(arena, id, CL_DEVICE_UUID_KHR, sizeof info->uuid), sizeof info->uuid);
    if (strstr(extensions, "cl_khr_pci_bus_info")) {
        const cl_device_pci_bus_info_khr *pci = answer(arena, id, CL_DEVICE_PCI_BUS_INFO_KHR, sizeof *pci);
        info->pci_domain = pci->pci_domain;
        info->pci_bus = pci->pci_bus;
        info->pci_device = pci->pci_device;
    } else if (strstr(extensions, "cl_amd_device_attribute_query")) {
        const uint8_t *topology = answer(arena, id, CL_DEVICE_TOPOLOGY_AMD, TOPOLOGY_BYTES);
        info->pci_bus = topology[TOPOLOGY_BUS];
        info->pci_device = topology[TOPOLOGY_BUS + 1];
    }
    (void)snprintf(info->name, sizeof info->name, "%s", (char *)answer(arena, id, CL_DEVICE_NAME, 0));
}

void tw_cl_describe(cl_device_id id, tw_device_info *info)
{
    tw_arena arena = {0};
    const char *extensions = answer(&arena, id, CL_DEVICE_EXTENSIONS, 0);
    const size_t *group_sizes = answer(&arena, id, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof *group_sizes);
    uint64_t group_threads = number(id, CL_DEVICE_MAX_WORK_GROUP_SIZE);
    // The pool may be an argument too.
    uint64_t argument_bytes = number(id, CL_DEVICE_MAX_PARAMETER_SIZE) - sizeof(uint64_t);
    bool is_cpu = number(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU;
    *info = (tw_device_info){
        .backend = TW_OPENCL,
        .is_cpu = is_cpu,
        .is_integrated = !is_cpu && number(id, CL_DEVICE_HOST_UNIFIED_MEMORY),
        .maps_host_memory = is_cpu || names_nvidia(extensions),
        .compute_units = (uint32_t)number(id, CL_DEVICE_MAX_COMPUTE_UNITS),
        .clock_khz = (uint32_t)number(id, CL_DEVICE_MAX_CLOCK_FREQUENCY) * 1000,
        .memory_bytes = number(id, CL_DEVICE_GLOBAL_MEM_SIZE),
        .largest_allocation = number(id, is_cpu ? CL_DEVICE_GLOBAL_MEM_SIZE : CL_DEVICE_MAX_MEM_ALLOC_SIZE) &
                              ~(uint64_t)(TW_PAGE_BYTES - 1),
        .largest_pool = number(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
        .caps = {.language = TW_OPENCL_C,
                 .shared_bytes = (uint32_t)number(id, CL_DEVICE_LOCAL_MEM_SIZE),
                 .group_threads =
                     (uint32_t)TW_MIN(TW_MIN(group_threads, group_sizes[0]), TW_MAX_BLOCK_THREADS),
                 .argument_bytes = (uint32_t)TW_MIN(argument_bytes, TW_MAX_ARGUMENT_BYTES)},
    };
    char platform[128] = "";
    clGetPlatformInfo((cl_platform_id)number(id, CL_DEVICE_PLATFORM), CL_PLATFORM_NAME, sizeof platform,
                      platform, NULL);
    (void)snprintf(info->driver, sizeof info->driver, "%s %.120s", platform,
                   (char *)answer(&arena, id, CL_DRIVER_VERSION, 0));
    find_identity(&arena, id, extensions, info);
    find_features(id, extensions, info);
    const char *missing = missing_requirement(&arena, id);
    if (missing)
        (void)snprintf(info->refusal, sizeof info->refusal, "its OpenCL driver lacks %s", missing);
    tw_arena_free(&arena);
}
