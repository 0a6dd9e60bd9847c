#include "client_libs/blas/lt_descriptors.h"

#include <stdlib.h>
#include <string.h>

#include "client_libs/blas/call.h"

// Where an attribute is in its descriptor. Tables of these are indexed by attribute.
typedef struct field {
    uint16_t offset, size;
} field;

#define FIELD(type, member)                               \
    {                                                     \
        offsetof(type, member), sizeof((type *)0)->member \
    }

#define LAYOUT(name, member) [CUBLASLT_MATRIX_LAYOUT_##name] = FIELD(tw_lt_layout, member)
static const field layout_fields[] = {
    LAYOUT(TYPE, type),
    LAYOUT(ORDER, order),
    LAYOUT(ROWS, rows),
    LAYOUT(COLS, columns),
    LAYOUT(LD, leading),
    LAYOUT(BATCH_COUNT, batches),
    LAYOUT(STRIDED_BATCH_OFFSET, batch_step),
    LAYOUT(PLANE_OFFSET, plane_offset),
    LAYOUT(BATCH_MODE, batch_mode),
};

#define MATMUL(name, member) [CUBLASLT_MATMUL_DESC_##name] = FIELD(tw_lt_matmul, member)
static const field matmul_fields[] = {
    MATMUL(COMPUTE_TYPE, compute),
    MATMUL(SCALE_TYPE, scale_type),
    MATMUL(POINTER_MODE, pointer_mode),
    MATMUL(TRANSA, a_op),
    MATMUL(TRANSB, b_op),
    MATMUL(TRANSC, c_op),
    MATMUL(FILL_MODE, fill),
    MATMUL(EPILOGUE, epilogue),
    MATMUL(BIAS_POINTER, bias),
    MATMUL(BIAS_BATCH_STRIDE, bias_batch_step),
    MATMUL(EPILOGUE_AUX_POINTER, aux),
    MATMUL(EPILOGUE_AUX_LD, aux_leading),
    MATMUL(EPILOGUE_AUX_BATCH_STRIDE, aux_batch_step),
    MATMUL(ALPHA_VECTOR_BATCH_STRIDE, alpha_batch_step),
    MATMUL(SM_COUNT_TARGET, sm_count_target),
    MATMUL(A_SCALE_POINTER, scales[0]),
    MATMUL(B_SCALE_POINTER, scales[1]),
    MATMUL(C_SCALE_POINTER, scales[2]),
    MATMUL(D_SCALE_POINTER, scales[3]),
    MATMUL(AMAX_D_POINTER, scales[4]),
    MATMUL(EPILOGUE_AUX_DATA_TYPE, aux_type),
    MATMUL(EPILOGUE_AUX_SCALE_POINTER, scales[5]),
    MATMUL(EPILOGUE_AUX_AMAX_POINTER, scales[6]),
    MATMUL(FAST_ACCUM, accumulates_fast),
    MATMUL(BIAS_DATA_TYPE, bias_type),
    MATMUL(A_SCALE_MODE, scale_modes[0]),
    MATMUL(B_SCALE_MODE, scale_modes[1]),
    MATMUL(C_SCALE_MODE, scale_modes[2]),
    MATMUL(D_SCALE_MODE, scale_modes[3]),
};

#define TRANSFORM(name, member) [CUBLASLT_MATRIX_TRANSFORM_DESC_##name] = FIELD(tw_lt_transform, member)
static const field transform_fields[] = {
    TRANSFORM(SCALE_TYPE, scale_type),
    TRANSFORM(POINTER_MODE, pointer_mode),
    TRANSFORM(TRANSA, a_op),
    TRANSFORM(TRANSB, b_op),
};

#define PREFERENCE(name, member) [CUBLASLT_MATMUL_PREF_##name] = FIELD(tw_lt_preference, member)
static const field preference_fields[] = {
    PREFERENCE(SEARCH_MODE, search_mode),
    PREFERENCE(MAX_WORKSPACE_BYTES, workspace_bytes),
    PREFERENCE(REDUCTION_SCHEME_MASK, reductions),
    PREFERENCE(MIN_ALIGNMENT_A_BYTES, alignments[0]),
    PREFERENCE(MIN_ALIGNMENT_B_BYTES, alignments[1]),
    PREFERENCE(MIN_ALIGNMENT_C_BYTES, alignments[2]),
    PREFERENCE(MIN_ALIGNMENT_D_BYTES, alignments[3]),
    PREFERENCE(MAX_WAVES_COUNT, most_waves),
    PREFERENCE(IMPL_MASK, implementations),
};

static cublasStatus_t set(char *descriptor, field place, const void *value, size_t size)
{
    if (!descriptor || !value || size != place.size)
        return CUBLAS_STATUS_INVALID_VALUE;
    memcpy(descriptor + place.offset, value, size);
    return CUBLAS_STATUS_SUCCESS;
}

// With no size, this only tells the size.
static cublasStatus_t get(const char *descriptor, field place, void *value, size_t size, size_t *written)
{
    if (!descriptor || (size ? !value || size != place.size : !written))
        return CUBLAS_STATUS_INVALID_VALUE;
    if (size)
        memcpy(value, descriptor + place.offset, size);
    if (written)
        *written = place.size;
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t find(const char *name, const field *fields, size_t count, unsigned attribute,
                           field *place)
{
    if (attribute < count && fields[attribute].size) {
        *place = fields[attribute];
        return CUBLAS_STATUS_SUCCESS;
    }
    tw_say("%s is not implemented for attribute %u", name, attribute);
    return CUBLAS_STATUS_NOT_SUPPORTED;
}

static cublasStatus_t initialise(void *descriptor, size_t room, const void *initial, size_t size)
{
    if (!descriptor || room < size)
        return descriptor ? CUBLAS_STATUS_ALLOC_FAILED : CUBLAS_STATUS_INVALID_VALUE;
    memcpy(descriptor, initial, size);
    return CUBLAS_STATUS_SUCCESS;
}

// Programs may copy a descriptor by NVIDIA's size for it.
static cublasStatus_t create(void **descriptor, size_t room, const void *initial, size_t size)
{
    if (!descriptor)
        return CUBLAS_STATUS_INVALID_VALUE;
    return (*descriptor = calloc(1, room)) ? initialise(*descriptor, room, initial, size)
                                           : CUBLAS_STATUS_ALLOC_FAILED;
}

#define UNWRAP(...) __VA_ARGS__
// `parameters` are in brackets, each after a comma. What follows them initialises the descriptor.
#define DESCRIPTOR(Name, kind, bytes, parameters, ...)                                                  \
    TW_ENTRY(cublasStatus_t, cublasLt##Name##Create, void **made UNWRAP parameters)                     \
    {                                                                                                   \
        _Static_assert(sizeof(tw_lt_##kind) <= bytes, "it fits the room that programs make");           \
        return create(made, bytes, &(tw_lt_##kind){__VA_ARGS__}, sizeof(tw_lt_##kind));                 \
    }                                                                                                   \
    TW_ENTRY(cublasStatus_t, cublasLt##Name##Init_internal, void *own, size_t room UNWRAP parameters)   \
    {                                                                                                   \
        return initialise(own, room, &(tw_lt_##kind){__VA_ARGS__}, sizeof(tw_lt_##kind));               \
    }                                                                                                   \
    TW_ENTRY(cublasStatus_t, cublasLt##Name##Destroy, void *made)                                       \
    {                                                                                                   \
        free(made);                                                                                     \
        return CUBLAS_STATUS_SUCCESS;                                                                   \
    }                                                                                                   \
    TW_ENTRY(cublasStatus_t, cublasLt##Name##SetAttribute, void *of, unsigned which, const void *value, \
             size_t size)                                                                               \
    {                                                                                                   \
        field place;                                                                                    \
        TW_PASS(find(__func__, kind##_fields, TW_COUNT(kind##_fields), which, &place));                 \
        return set(of, place, value, size);                                                             \
    }                                                                                                   \
    TW_ENTRY(cublasStatus_t, cublasLt##Name##GetAttribute, void *of, unsigned which, void *value,       \
             size_t size, size_t *written)                                                              \
    {                                                                                                   \
        field place;                                                                                    \
        TW_PASS(find(__func__, kind##_fields, TW_COUNT(kind##_fields), which, &place));                 \
        return get(of, place, value, size, written);                                                    \
    }

DESCRIPTOR(MatrixLayout, layout, 64, (, unsigned type, int64_t rows, int64_t columns, int64_t leading), type,
           CUBLASLT_ORDER_COL, rows, columns, leading, .batches = 1)
DESCRIPTOR(MatmulDesc, matmul, 256, (, unsigned compute, unsigned scale_type), compute, scale_type,
           .fill = CUBLAS_FILL_MODE_FULL, .epilogue = CUBLASLT_EPILOGUE_DEFAULT,
           .bias_type = TW_LT_DEFAULT_TYPE, .aux_type = TW_LT_DEFAULT_TYPE)
DESCRIPTOR(MatrixTransformDesc, transform, 64, (, unsigned scale_type), .scale_type = scale_type)
DESCRIPTOR(MatmulPreference, preference, 64, (), .reductions = CUBLASLT_REDUCTION_SCHEME_MASK,
           .alignments = {256, 256, 256, 256}, .implementations = UINT64_MAX)
