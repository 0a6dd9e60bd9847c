// Whether a device has cooperative matrices for all of the translator's products.
#include "translate/matrices.h"

#include "common/arena.h"
#include "server/device/vulkan/vulkan.h"

// VK_KHR_cooperative_matrix is newer than the headers of Debian 12. Its enumerations are those of NVIDIA's.
enum {
    TYPE_MATRIX_PROPERTIES = 1000506001
};

typedef struct offer {
    VkStructureType sType;
    void *pNext;
    uint32_t m, n, k;
    VkComponentTypeNV a, b, c, result;
    VkBool32 saturates;
    VkScopeNV scope;
} offer;

typedef VkResult(VKAPI_PTR *offer_lister)(VkPhysicalDevice physical, uint32_t *count, offer *offers);

static VkComponentTypeNV component(char kind, unsigned bits)
{
    if (kind == 'f')
        return bits == 16 ? VK_COMPONENT_TYPE_FLOAT16_NV : VK_COMPONENT_TYPE_FLOAT32_NV;
    if (kind == 's')
        return bits == 8 ? VK_COMPONENT_TYPE_SINT8_NV : VK_COMPONENT_TYPE_SINT32_NV;
    return bits == 8 ? VK_COMPONENT_TYPE_UINT8_NV : VK_COMPONENT_TYPE_UINT32_NV;
}

static bool is_offered(const tw_native_product *product, const offer *offers, uint32_t count)
{
    const VkComponentTypeNV factor = component(product->kind, product->factor_bits);
    const VkComponentTypeNV sum = component(product->kind, product->sum_bits);
    for (const offer *o = offers; o < offers + count; o++)
        if (o->m == TW_NATIVE_ROWS && o->n == TW_NATIVE_COLUMNS &&
            o->k * product->factor_bits == TW_NATIVE_LINE_BITS && o->a == factor && o->b == factor &&
            o->c == sum && o->result == sum && !o->saturates && o->scope == VK_SCOPE_SUBGROUP_NV)
            return true;
    return false;
}

bool tw_vk_has_products(const tw_vk_instance *instance, VkPhysicalDevice physical)
{
    const offer_lister list = (offer_lister)vkGetInstanceProcAddr(
        instance->handle, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    uint32_t count = 0;
    if (!list || list(physical, &count, NULL))
        return false;
    tw_arena arena = {0};
    offer *offers = tw_new(&arena, offer, count);
    for (uint32_t i = 0; i < count; i++)
        offers[i].sType = (VkStructureType)TYPE_MATRIX_PROPERTIES;
    bool has_all = !list(physical, &count, offers);
    for (size_t i = 0; i < TW_COUNT(tw_native_products); i++)
        has_all &= is_offered(&tw_native_products[i], offers, count);
    tw_arena_free(&arena);
    return has_all;
}
