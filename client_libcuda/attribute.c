#include "client_libcuda/attribute.h"

#include "client_libcuda/context.h"

enum {
    OF_KERNEL = TW_OF_LAUNCH | TW_OF_NODE,
    OF_ALL = OF_KERNEL | TW_OF_STREAM,
};

static const uint8_t bearers[] = {
    [CU_LAUNCH_ATTRIBUTE_IGNORE] = TW_OF_LAUNCH,
    [CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW] = OF_ALL,
    [CU_LAUNCH_ATTRIBUTE_COOPERATIVE] = OF_KERNEL,
    [CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY] = TW_OF_STREAM,
    [CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION] = OF_KERNEL,
    [CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE] = OF_KERNEL,
    [CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION] = TW_OF_LAUNCH,
    [CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT] = TW_OF_LAUNCH,
    [CU_LAUNCH_ATTRIBUTE_PRIORITY] = OF_ALL,
    [CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP] = OF_ALL,
    [CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN] = OF_ALL,
    [CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION] = OF_KERNEL,
    [CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT] = TW_OF_LAUNCH,
    [CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE] = OF_KERNEL,
    [CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT] = OF_KERNEL,
    [CU_LAUNCH_ATTRIBUTE_NVLINK_UTIL_CENTRIC_SCHEDULING] = OF_ALL,
};

bool tw_attribute_suits(CUlaunchAttributeID id, tw_bearer bearer)
{
    return (unsigned)id < TW_COUNT(bearers) && bearers[id] & bearer;
}

static bool names_event(CUlaunchAttributeID id)
{
    return id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT || id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT;
}

CUevent tw_attribute_event(const CUlaunchAttribute *attribute)
{
    return names_event(attribute->id) ? attribute->value.programmaticEvent.event : NULL;
}

CUresult tw_attribute_check(const CUlaunchAttribute *attribute, tw_bearer bearer)
{
    const CUlaunchAttributeValue *value = &attribute->value;
    TW_REQUIRE(tw_attribute_suits(attribute->id, bearer));
    CUevent event = tw_attribute_event(attribute);
    if (event) {
        TW_TRY(tw_handle_check(event, TW_EVENT));
        TW_REQUIRE(!value->programmaticEvent.flags);
        if (!(event->flags & CU_EVENT_DISABLE_TIMING))
            return tw_unsupported("a timed event as a launch's attribute");
    }
    switch (attribute->id) {
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
        return (value->clusterDim.x | value->clusterDim.y | value->clusterDim.z) > 1
                   ? CUDA_ERROR_INVALID_CLUSTER_SIZE
                   : CUDA_SUCCESS;
    case CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY:
        TW_REQUIRE(value->syncPolicy >= CU_SYNC_POLICY_AUTO &&
                   value->syncPolicy <= CU_SYNC_POLICY_BLOCKING_SYNC);
        return CUDA_SUCCESS;
    case CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE:
        return value->cooperative ? tw_unsupported("a node that kernels can update") : CUDA_SUCCESS;
    default:
        return CUDA_SUCCESS;
    }
}

CUresult tw_attributes_check(const CUlaunchConfig *config)
{
    TW_REQUIRE(config->attrs || !config->numAttrs);
    for (unsigned i = 0; i < config->numAttrs; i++)
        TW_TRY(tw_attribute_check(&config->attrs[i], TW_OF_LAUNCH));
    return CUDA_SUCCESS;
}

CUlaunchAttributeValue tw_attribute_find(const CUlaunchAttribute *attributes, unsigned count,
                                         CUlaunchAttributeID id)
{
    for (unsigned i = count; i-- > 0;) {
        if (attributes[i].id == id)
            return attributes[i].value;
    }
    return (CUlaunchAttributeValue){0};
}

int tw_clamp_priority(int priority)
{
    return TW_MAX(TW_MIN(priority, 0), TW_GREATEST_PRIORITY);
}

CUresult tw_stream_get_attribute(CUstream stream, CUlaunchAttributeID id, CUlaunchAttributeValue *value)
{
    TW_ENTER_STREAM(context, stream);
    TW_REQUIRE(value && tw_attribute_suits(id, TW_OF_STREAM));
    *value = tw_attribute_find(stream->hints, TW_STREAM_HINTS, id);
    if (id == CU_LAUNCH_ATTRIBUTE_PRIORITY)
        value->priority = stream->priority;
    else if (id == CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY && !value->syncPolicy)
        value->syncPolicy = (CUsynchronizationPolicy)-1; // CUDA's word for that of the context
    return CUDA_SUCCESS;
}

CUresult tw_stream_set_attribute(CUstream stream, CUlaunchAttributeID id, const CUlaunchAttributeValue *value)
{
    TW_ENTER_STREAM(context, stream);
    TW_REQUIRE(value);
    const CUlaunchAttribute attribute = {id, *value};
    TW_TRY(tw_attribute_check(&attribute, TW_OF_STREAM));
    if (id == CU_LAUNCH_ATTRIBUTE_PRIORITY) {
        stream->priority = tw_clamp_priority(value->priority);
        return CUDA_SUCCESS;
    }
    size_t i = 0;
    while (i + 1 < TW_STREAM_HINTS && stream->hints[i].id && stream->hints[i].id != id)
        i++;
    stream->hints[i] = attribute;
    return CUDA_SUCCESS;
}

CUresult tw_stream_copy_attributes(CUstream to, CUstream from)
{
    TW_ENTER_STREAM(context, to);
    TW_ENTER_STREAM(other, from);
    TW_REQUIRE(context == other);
    to->priority = from->priority;
    for (size_t i = 0; i < TW_STREAM_HINTS; i++)
        to->hints[i] = from->hints[i];
    return CUDA_SUCCESS;
}
