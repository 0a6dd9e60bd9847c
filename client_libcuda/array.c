#include "client_libcuda/array.h"

#include "client_libcuda/context.h"

enum {
    // A surface of any format may be read 16 bytes at a time.
    ROW_ALIGNMENT = 16
};

CUresult tw_texel_format_of(CUarray_format format, unsigned channels, tw_texel_format *texel)
{
    TW_REQUIRE(channels == 1 || channels == 2 || channels == 4);
    const bool is_signed = format >= CU_AD_FORMAT_SIGNED_INT8;
    const unsigned width = format - (is_signed ? CU_AD_FORMAT_SIGNED_INT8 : CU_AD_FORMAT_UNSIGNED_INT8);
    // These go by sign, then by width, then by their three numbers of channels.
    const unsigned place = format - CU_AD_FORMAT_UNORM_INT8X1;
    if (width < 3) {
        *texel = (tw_texel_format){channels, 1U << width, TW_ENCODING_INTEGER, is_signed};
    } else if (format == CU_AD_FORMAT_HALF) {
        *texel = (tw_texel_format){channels, 2, TW_ENCODING_HALF, false};
    } else if (format == CU_AD_FORMAT_FLOAT) {
        *texel = (tw_texel_format){channels, 4, TW_ENCODING_FLOAT, false};
    } else if (format >= CU_AD_FORMAT_UNORM_INT8X1 && format <= CU_AD_FORMAT_SNORM_INT16X4) {
        TW_REQUIRE(channels == 1U << place % 3);
        *texel = (tw_texel_format){channels, place / 3 % 2 + 1, TW_ENCODING_NORMALIZED, place >= 6};
    } else {
        TW_REQUIRE(format == CU_AD_FORMAT_UNORM_INT_101010_2 ||
                   (format >= CU_AD_FORMAT_BC1_UNORM && format <= CU_AD_FORMAT_YUV444_16bit_SemiPlanar));
        return tw_unsupported("a block-compressed, packed or video format of texels");
    }
    return CUDA_SUCCESS;
}

static bool is_within(const CUDA_ARRAY3D_DESCRIPTOR *shape, size_t width, size_t height, size_t depth)
{
    return shape->Width <= width && shape->Height <= height && shape->Depth <= depth;
}

static bool has_allowed_size(const CUDA_ARRAY3D_DESCRIPTOR *shape, bool is_mipmapped)
{
    const bool is_layered = shape->Flags & CUDA_ARRAY3D_LAYERED;
    if (shape->Flags & CUDA_ARRAY3D_TEXTURE_GATHER)
        return shape->Height && !tw_is_stack(shape) && is_within(shape, TW_MAX_SIDE, TW_MAX_SIDE, 0);
    if (shape->Flags & CUDA_ARRAY3D_CUBEMAP)
        return shape->Height == shape->Width && shape->Depth && shape->Depth % TW_CUBE_FACES == 0 &&
               is_within(shape, TW_MAX_SIDE, TW_MAX_SIDE, is_layered ? TW_MAX_CUBE_LAYERS : TW_CUBE_FACES);
    if (is_layered)
        return shape->Depth && is_within(shape, TW_MAX_SIDE, TW_MAX_SIDE, TW_MAX_LAYERS);
    if (shape->Depth)
        return shape->Height &&
               (is_within(shape, TW_MAX_VOLUME_SIDE, TW_MAX_VOLUME_SIDE, TW_MAX_VOLUME_SIDE) ||
                is_within(shape, TW_MAX_DEEP_VOLUME_SIDE, TW_MAX_DEEP_VOLUME_SIDE, TW_MAX_SIDE));
    if (is_mipmapped || (!shape->Height && shape->Flags & CUDA_ARRAY3D_SURFACE_LDST))
        return is_within(shape, TW_MAX_SIDE, TW_MAX_SIDE, 0);
    return is_within(shape, TW_MAX_WIDTH, TW_MAX_HEIGHT, 0);
}

static CUresult check_shape(const CUDA_ARRAY3D_DESCRIPTOR *shape, bool is_mipmapped)
{
    TW_REQUIRE(shape && shape->Width && has_allowed_size(shape, is_mipmapped));
    if (shape->Flags &
        (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING | CUDA_ARRAY3D_VIDEO_ENCODE_DECODE))
        return tw_unsupported("an array that is sparse, mapped later or for video");
    TW_REQUIRE(shape->Flags < 2 * CUDA_ARRAY3D_TEXTURE_GATHER);
    return CUDA_SUCCESS;
}

static CUresult new_array(CUcontext context, const CUDA_ARRAY3D_DESCRIPTOR *shape, CUarray *result)
{
    tw_texel_format texel = {0};
    TW_TRY(tw_texel_format_of(shape->Format, shape->NumChannels, &texel));
    CUarray array = tw_handle_new(TW_ARRAY, sizeof *array, context);
    if (!array)
        return CUDA_ERROR_OUT_OF_MEMORY;
    array->shape = *shape;
    array->row_bytes = (uint32_t)shape->Width * texel.channels * texel.channel_bytes;
    array->pitch = (uint32_t)tw_align_up(array->row_bytes, ROW_ALIGNMENT);
    CUresult failure =
        cuMemAlloc_v2(&array->pointer, array->pitch * TW_MAX(shape->Height, 1) * TW_MAX(shape->Depth, 1));
    if (failure)
        tw_handle_free(array);
    else
        *result = array;
    return failure;
}

static CUresult free_array(CUarray array)
{
    CUresult result = cuMemFree_v2(array->pointer);
    tw_handle_free(array);
    return result;
}

TW_CALL(cuArray3DCreate_v2, CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    TW_ENTER(context, NULL);
    TW_REQUIRE(array);
    TW_TRY(check_shape(shape, false));
    return new_array(context, shape, array);
}

TW_CALL(cuArrayCreate_v2, CUarray *array, const CUDA_ARRAY_DESCRIPTOR *shape)
{
    TW_REQUIRE(shape);
    return cuArray3DCreate_v2(array, &(CUDA_ARRAY3D_DESCRIPTOR){shape->Width, shape->Height, 0, shape->Format,
                                                                shape->NumChannels, 0});
}

TW_CALL(cuArrayDestroy, CUarray array)
{
    TW_TRY(tw_handle_check(array, TW_ARRAY));
    return array->is_level ? CUDA_SUCCESS : free_array(array);
}

TW_CALL(cuArray3DGetDescriptor_v2, CUDA_ARRAY3D_DESCRIPTOR *shape, CUarray array)
{
    TW_TRY(tw_handle_check(array, TW_ARRAY));
    TW_REQUIRE(shape);
    *shape = array->shape;
    return CUDA_SUCCESS;
}

TW_CALL(cuArrayGetDescriptor_v2, CUDA_ARRAY_DESCRIPTOR *shape, CUarray array)
{
    TW_TRY(tw_handle_check(array, TW_ARRAY));
    const CUDA_ARRAY3D_DESCRIPTOR *whole = &array->shape;
    TW_REQUIRE(shape && !whole->Depth);
    *shape = (CUDA_ARRAY_DESCRIPTOR){whole->Width, whole->Height, whole->Format, whole->NumChannels};
    return CUDA_SUCCESS;
}

TW_CALL(cuMipmappedArrayDestroy, CUmipmappedArray mipmap)
{
    TW_TRY(tw_handle_check(mipmap, TW_MIPMAP));
    CUresult result = CUDA_SUCCESS;
    for (unsigned i = 0; i < mipmap->level_count; i++)
        result = free_array(mipmap->levels[i]);
    tw_handle_free(mipmap);
    return result;
}

// False when it is one texel already.
static bool halve(CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    size_t *const sides[] = {&shape->Width, &shape->Height, &shape->Depth};
    bool shrank = false;
    for (unsigned axis = 0; axis < (tw_is_stack(shape) ? 2 : 3); axis++) {
        shrank |= *sides[axis] > 1;
        *sides[axis] >>= *sides[axis] > 1;
    }
    return shrank;
}

TW_CALL(cuMipmappedArrayCreate, CUmipmappedArray *result, const CUDA_ARRAY3D_DESCRIPTOR *shape,
        unsigned levels)
{
    TW_ENTER(context, NULL);
    TW_REQUIRE(result);
    TW_TRY(check_shape(shape, true));
    CUmipmappedArray mipmap = tw_handle_new(TW_MIPMAP, sizeof *mipmap, context);
    if (!mipmap)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUDA_ARRAY3D_DESCRIPTOR next = *shape;
    do {
        CUresult failure = new_array(context, &next, &mipmap->levels[mipmap->level_count]);
        if (failure) {
            (void)cuMipmappedArrayDestroy(mipmap);
            return failure;
        }
        mipmap->levels[mipmap->level_count++]->is_level = true;
    } while (mipmap->level_count < levels && halve(&next));
    *result = mipmap;
    return CUDA_SUCCESS;
}

TW_CALL(cuMipmappedArrayGetLevel, CUarray *array, CUmipmappedArray mipmap, unsigned level)
{
    TW_TRY(tw_handle_check(mipmap, TW_MIPMAP));
    TW_REQUIRE(array && level < mipmap->level_count);
    *array = mipmap->levels[level];
    return CUDA_SUCCESS;
}

TW_CALL(cuDeviceGetTexture1DLinearMaxWidth, size_t *width, CUarray_format format, unsigned channels,
        CUdevice device)
{
    TW_TRY(tw_device_ready(device));
    TW_REQUIRE(width);
    TW_TRY(tw_texel_format_of(format, channels, &(tw_texel_format){0}));
    *width = TW_MAX_LINEAR_WIDTH;
    return CUDA_SUCCESS;
}

static bool fits(size_t start, size_t count, size_t size)
{
    size = TW_MAX(size, 1);
    return start <= size && count <= size - start;
}

static CUresult check_side(const CUDA_MEMCPY3D *copy, CUarray array, size_t x, size_t y, size_t z)
{
    TW_TRY(tw_handle_check(array, TW_ARRAY));
    TW_REQUIRE(fits(x, copy->WidthInBytes, array->row_bytes) && fits(y, copy->Height, array->shape.Height) &&
               fits(z, copy->Depth, array->shape.Depth));
    return CUDA_SUCCESS;
}

CUresult tw_replace_arrays(CUDA_MEMCPY3D *copy)
{
#define REPLACE(side)                                                                                    \
    if (copy->side##MemoryType == CU_MEMORYTYPE_ARRAY) {                                                 \
        TW_TRY(check_side(copy, copy->side##Array, copy->side##XInBytes, copy->side##Y, copy->side##Z)); \
        copy->side##MemoryType = CU_MEMORYTYPE_DEVICE;                                                   \
        copy->side##Device = copy->side##Array->pointer;                                                 \
        copy->side##Pitch = copy->side##Array->pitch;                                                    \
        copy->side##Height = TW_MAX(copy->side##Array->shape.Height, 1);                                 \
    }
    REPLACE(src)
    REPLACE(dst)
#undef REPLACE
    return CUDA_SUCCESS;
}
