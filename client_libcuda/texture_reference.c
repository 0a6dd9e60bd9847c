// Texture and surface references. Each is a module's variable that holds a tw_texture, which every change
// writes anew.
#include <string.h>

#include "client_libcuda/context.h"
#include "client_libcuda/device.h"
#include "client_libcuda/module.h"

struct CUtexref_st {
    tw_handle handle;
    CUdeviceptr pointer;
    uint64_t serial; // of its module's variables, whose addresses may be reused
    tw_binding binding;
    CUarray_format format; // for linear memory
    unsigned channels;
    SLIST_ENTRY(CUtexref_st) link;
};

static CUtexref reference_at(CUcontext context, CUdeviceptr pointer)
{
    CUtexref reference = SLIST_FIRST(&context->textures.references);
    while (reference && reference->pointer != pointer)
        reference = SLIST_NEXT(reference, link);
    if (!reference && (reference = tw_handle_new(TW_TEXTURE_REFERENCE, sizeof *reference, context)))
        SLIST_INSERT_HEAD(&context->textures.references, reference, link);
    const uint64_t serial = tw_locate(pointer).serial;
    if (reference && reference->serial != serial) {
        reference->pointer = pointer;
        reference->serial = serial;
        reference->binding = (tw_binding){0};
        reference->format = CU_AD_FORMAT_FLOAT;
        reference->channels = 1;
    }
    return reference;
}

TW_CALL(cuModuleGetTexRef, CUtexref *reference, CUmodule module, const char *name)
{
    CUdeviceptr pointer;
    size_t size;
    TW_TRY(cuModuleGetGlobal_v2(&pointer, &size, module, name));
    TW_ENTER(context, module->handle.context);
    TW_REQUIRE(reference);
    if (size != sizeof(tw_texture))
        return CUDA_ERROR_NOT_FOUND;
    pthread_mutex_lock(&tw_texture_lock);
    *reference = reference_at(context, pointer);
    pthread_mutex_unlock(&tw_texture_lock);
    return *reference ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

TW_CALL(cuModuleGetSurfRef, CUsurfref *reference, CUmodule module, const char *name)
{
    CUtexref found;
    TW_REQUIRE(reference);
    TW_TRY(cuModuleGetTexRef(&found, module, name));
    *reference = (CUsurfref)found;
    return CUDA_SUCCESS;
}

static CUresult check(CUtexref reference)
{
    TW_TRY(tw_handle_check(reference, TW_TEXTURE_REFERENCE));
    return tw_locate(reference->pointer).serial == reference->serial ? CUDA_SUCCESS
                                                                     : CUDA_ERROR_INVALID_HANDLE;
}

// While only the sampling changes, the resource may be missing or destroyed. Kernels then read zeros.
static CUresult update(CUtexref reference, tw_binding *binding, bool has_new_resource)
{
    TW_ENTER(context, reference->handle.context);
    TW_TRY(tw_check_sampling(&binding->sampling));
    if (binding->resource.resType == CU_RESOURCE_TYPE_LINEAR) {
        binding->resource.res.linear.format = reference->format;
        binding->resource.res.linear.numChannels = reference->channels;
    }
    tw_texture texture;
    const CUresult failure = tw_describe_texture(context, binding, &texture);
    if (failure && has_new_resource)
        return failure;
    if (failure)
        memset(&texture, 0, sizeof texture);
    reference->binding = *binding;
    // Launches that are still held were given the old binding.
    TW_TRY(tw_pass_backlog(context, NULL));
    return tw_send_texture(context, reference->pointer, &texture);
}

static CUresult bind_resource(CUtexref reference, CUDA_RESOURCE_DESC resource, bool is_surface)
{
    TW_TRY(check(reference));
    tw_binding binding = {resource, reference->binding.sampling, .is_surface = is_surface};
    return update(reference, &binding, true);
}

TW_CALL(cuTexRefSetArray, CUtexref reference, CUarray array, unsigned flags)
{
    TW_REQUIRE(flags <= CU_TRSA_OVERRIDE_FORMAT);
    TW_TRY(
        bind_resource(reference, (CUDA_RESOURCE_DESC){CU_RESOURCE_TYPE_ARRAY, .res.array = {array}}, false));
    reference->format = array->shape.Format;
    reference->channels = array->shape.NumChannels;
    return CUDA_SUCCESS;
}

TW_CALL(cuTexRefSetMipmappedArray, CUtexref reference, CUmipmappedArray mipmap, unsigned flags)
{
    TW_REQUIRE(flags <= CU_TRSA_OVERRIDE_FORMAT);
    return bind_resource(
        reference, (CUDA_RESOURCE_DESC){CU_RESOURCE_TYPE_MIPMAPPED_ARRAY, .res.mipmap = {mipmap}}, false);
}

TW_CALL(cuSurfRefSetArray, CUsurfref reference, CUarray array, unsigned flags)
{
    TW_REQUIRE(!flags);
    return bind_resource((CUtexref)reference,
                         (CUDA_RESOURCE_DESC){CU_RESOURCE_TYPE_ARRAY, .res.array = {array}}, true);
}

// A null pointer unbinds.
TW_CALL(cuTexRefSetAddress_v2, size_t *offset, CUtexref reference, CUdeviceptr pointer, size_t bytes)
{
    const size_t skipped = pointer % TW_ALLOCATION_ALIGNMENT;
    TW_TRY(check(reference));
    TW_REQUIRE(offset || !skipped);
    if (offset)
        *offset = skipped;
    tw_binding binding = {
        {CU_RESOURCE_TYPE_LINEAR, .res.linear = {pointer - skipped, .sizeInBytes = bytes + skipped}},
        .sampling = reference->binding.sampling};
    return update(reference, &binding, pointer != 0);
}

TW_CALL(cuTexRefSetAddress2D_v3, CUtexref reference, const CUDA_ARRAY_DESCRIPTOR *shape, CUdeviceptr pointer,
        size_t pitch)
{
    TW_REQUIRE(shape);
    const CUDA_RESOURCE_DESC resource = {
        CU_RESOURCE_TYPE_PITCH2D,
        .res.pitch2D = {pointer, shape->Format, shape->NumChannels, shape->Width, shape->Height, pitch}};
    return bind_resource(reference, resource, false);
}
TW_ALIAS(cuTexRefSetAddress2D_v2, cuTexRefSetAddress2D_v3);

TW_CALL(cuTexRefSetFormat, CUtexref reference, CUarray_format format, int channels)
{
    TW_TRY(check(reference));
    TW_TRY(tw_texel_format_of(format, (unsigned)channels, &(tw_texel_format){0}));
    reference->format = format;
    reference->channels = (unsigned)channels;
    return update(reference, &reference->binding, false);
}

// `change` alters `sampling` when the arguments are valid.
#define SETTER(name, is_valid, change, ...)              \
    TW_CALL(name, CUtexref reference, __VA_ARGS__)       \
    {                                                    \
        TW_TRY(check(reference));                        \
        TW_REQUIRE(is_valid);                            \
        tw_binding binding = reference->binding;         \
        CUDA_TEXTURE_DESC *sampling = &binding.sampling; \
        change;                                          \
        return update(reference, &binding, false);       \
    }

// `answer` stores a part of `binding`.
#define GETTER(name, is_valid, answer, ...)                          \
    TW_CALL(name, __VA_ARGS__)                                       \
    {                                                                \
        TW_TRY(check((CUtexref)reference));                          \
        const tw_binding *binding = &((CUtexref)reference)->binding; \
        TW_REQUIRE(is_valid);                                        \
        answer;                                                      \
        return CUDA_SUCCESS;                                         \
    }

#define SETTING(name, type, field)                                       \
    SETTER(cuTexRefSet##name, true, sampling->field = value, type value) \
    GETTER(cuTexRefGet##name, value, *value = binding->sampling.field, type * value, CUtexref reference)
#define RESOURCE(name, handle_type, type, kind, field)                                        \
    GETTER(name, value && binding->resource.resType == (kind) && binding->resource.res.field, \
           *value = binding->resource.res.field, type * value, handle_type reference)

// clang-format off
SETTING(FilterMode, CUfilter_mode, filterMode)
SETTING(MipmapFilterMode, CUfilter_mode, mipmapFilterMode)
SETTING(MipmapLevelBias, float, mipmapLevelBias)
SETTING(Flags, unsigned, flags)
SETTER(cuTexRefSetAddressMode, (unsigned)axis < 3, sampling->addressMode[axis] = mode, int axis, CUaddress_mode mode)
GETTER(cuTexRefGetAddressMode, mode && (unsigned)axis < 3, *mode = binding->sampling.addressMode[axis],
       CUaddress_mode *mode, CUtexref reference, int axis)
SETTER(cuTexRefSetMipmapLevelClamp, true,
       sampling->minMipmapLevelClamp = least; sampling->maxMipmapLevelClamp = most, float least, float most)
GETTER(cuTexRefGetMipmapLevelClamp, least && most,
       *least = binding->sampling.minMipmapLevelClamp; *most = binding->sampling.maxMipmapLevelClamp,
       float *least, float *most, CUtexref reference)
SETTER(cuTexRefSetMaxAnisotropy, true, sampling->maxAnisotropy = most, unsigned most)
GETTER(cuTexRefGetMaxAnisotropy, most, *most = (int)binding->sampling.maxAnisotropy, int *most, CUtexref reference)
// NOLINTNEXTLINE(readability-non-const-parameter): CUDA's prototype
SETTER(cuTexRefSetBorderColor, colour, memcpy(sampling->borderColor, colour, sizeof(float[4])), float *colour)
GETTER(cuTexRefGetBorderColor, colour, memcpy(colour, binding->sampling.borderColor, sizeof(float[4])),
       float *colour, CUtexref reference)
RESOURCE(cuTexRefGetAddress_v2, CUtexref, CUdeviceptr, CU_RESOURCE_TYPE_LINEAR, linear.devPtr)
RESOURCE(cuTexRefGetArray, CUtexref, CUarray, CU_RESOURCE_TYPE_ARRAY, array.hArray)
RESOURCE(cuTexRefGetMipmappedArray, CUtexref, CUmipmappedArray, CU_RESOURCE_TYPE_MIPMAPPED_ARRAY, mipmap.hMipmappedArray)
RESOURCE(cuSurfRefGetArray, CUsurfref, CUarray, CU_RESOURCE_TYPE_ARRAY, array.hArray)
// clang-format on

TW_CALL(cuTexRefGetFormat, CUarray_format *format, int *channels, CUtexref reference)
{
    TW_TRY(check(reference));
    if (format)
        *format = reference->format;
    if (channels)
        *channels = (int)reference->channels;
    return CUDA_SUCCESS;
}
