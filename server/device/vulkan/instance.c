// The Vulkan instance, its validation layer, and Vulkan's errors as ours.
#include "common/log.h"
#include "server/device/vulkan/vulkan.h"

// That part of the layer leaks, which would hide leaks of our own.
#ifdef __SANITIZE_ADDRESS__
#define CHECK_BARRIERS 0
#else
#define CHECK_BARRIERS 1
#endif

bool tw_vk_check(VkResult result, const char *call, tw_error *error)
{
    switch (result) {
    case VK_SUCCESS:
        return true;
    case VK_ERROR_OUT_OF_HOST_MEMORY:
        return tw_fail(error, TW_OUT_OF_MEMORY, "the host is out of memory (%s)", call);
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    case VK_ERROR_TOO_MANY_OBJECTS:
        return tw_fail(error, TW_OUT_OF_MEMORY, "the device is out of memory (%s)", call);
    case VK_ERROR_DEVICE_LOST:
        return tw_fail(
            error, TW_ILLEGAL_ADDRESS,
            "the device was lost: a kernel used an illegal address, or ran too long for the driver");
    case VK_ERROR_INVALID_EXTERNAL_HANDLE:
        return tw_fail(error, TW_NOT_SUPPORTED, "the driver cannot import this host memory (%s)", call);
    case VK_ERROR_LAYER_NOT_PRESENT:
        return tw_fail(error, TW_NO_DEVICE,
                       "TELEWARP_VALIDATE needs the Vulkan validation layer, which is not installed");
    case VK_ERROR_INCOMPATIBLE_DRIVER:
        return tw_fail(error, TW_NO_DEVICE, "no Vulkan driver is installed");
    default:
        return tw_fail(error, TW_UNKNOWN, "%s failed with VkResult %d", call, result);
    }
}

static VkBool32 on_validation_error(VkDebugUtilsMessageSeverityFlagBitsEXT severity,
                                    VkDebugUtilsMessageTypeFlagsEXT types,
                                    const VkDebugUtilsMessengerCallbackDataEXT *data, void *user)
{
    (void)severity;
    (void)types;
    tw_log("Vulkan: %s", data->pMessage);
    tw_device_fault((tw_device *)user, TW_UNKNOWN, "Vulkan: %.1000s", data->pMessage);
    return VK_FALSE;
}

static bool listen_to_validation(tw_vk_instance *instance, tw_device *device, tw_error *error)
{
    VkDebugUtilsMessengerCreateInfoEXT info = {
        .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
        .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
        .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
        .pfnUserCallback = on_validation_error,
        .pUserData = device,
    };
    PFN_vkCreateDebugUtilsMessengerEXT create_messenger =
        (PFN_vkCreateDebugUtilsMessengerEXT)vkGetInstanceProcAddr(instance->handle,
                                                                  "vkCreateDebugUtilsMessengerEXT");
    return TW_VK_CALL(error, create_messenger, instance->handle, &info, NULL, &instance->messenger);
}

bool tw_vk_instance_open(tw_vk_instance *instance, tw_device *device, const tw_caps *caps, tw_error *error)
{
    bool validate = device && tw_validating();
    // To the layer, any two kernels that overlap race for the pool.
    bool check_barriers = CHECK_BARRIERS && validate && tw_has(caps, TW_HAS_ADDRESSES);
    VkValidationFeaturesEXT checks = {
        .sType = VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT,
        .enabledValidationFeatureCount = check_barriers,
        .pEnabledValidationFeatures =
            &(VkValidationFeatureEnableEXT){VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT},
        // That is a file in the user's home.
        .disabledValidationFeatureCount = 1,
        .pDisabledValidationFeatures =
            &(VkValidationFeatureDisableEXT){VK_VALIDATION_FEATURE_DISABLE_SHADER_VALIDATION_CACHE_EXT},
    };
    const char *extensions[] = {VK_EXT_DEBUG_UTILS_EXTENSION_NAME, VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME};
    VkApplicationInfo application = {
        .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
        .pApplicationName = "Telewarp",
        .apiVersion = !caps || tw_has(caps, TW_HAS_VULKAN12) ? VK_API_VERSION_1_2 : VK_API_VERSION_1_1,
    };
    VkInstanceCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
        .pNext = validate ? &checks : NULL,
        .pApplicationInfo = &application,
        .enabledLayerCount = validate,
        .ppEnabledLayerNames = &(const char *){"VK_LAYER_KHRONOS_validation"},
        .enabledExtensionCount = validate ? TW_COUNT(extensions) : 0,
        .ppEnabledExtensionNames = extensions,
    };
    VkInstance handle;
    *instance = (tw_vk_instance){.version = application.apiVersion};
    if (!TW_VK_CALL(error, vkCreateInstance, &info, NULL, &handle))
        return false;
    instance->handle = handle;
    return !validate || listen_to_validation(instance, device, error);
}

void tw_vk_instance_close(tw_vk_instance *instance)
{
    if (instance->messenger)
        ((PFN_vkDestroyDebugUtilsMessengerEXT)vkGetInstanceProcAddr(
            instance->handle, "vkDestroyDebugUtilsMessengerEXT"))(instance->handle, instance->messenger,
                                                                  NULL);
    if (instance->handle)
        vkDestroyInstance(instance->handle, NULL);
}

uint32_t tw_vk_physical_devices(const tw_vk_instance *instance, VkPhysicalDevice devices[TW_MAX_DEVICES])
{
    uint32_t count = TW_MAX_DEVICES;
    return vkEnumeratePhysicalDevices(instance->handle, &count, devices) < 0 ? 0 : count;
}
