#include "client_libcuda/batch.h"

#include "client_libcuda/array.h"
#include "client_libcuda/transfer.h"

bool tw_are_runs(const size_t *starts, size_t run_count, size_t count)
{
    if (!starts || !run_count || starts[0])
        return false;
    for (size_t i = 1; i < run_count; i++) {
        if (starts[i] <= starts[i - 1])
            return false;
    }
    return starts[run_count - 1] < count;
}

static CUresult how_to_copy(CUmemcpySrcAccessOrder order, unsigned flags, unsigned *how)
{
    TW_REQUIRE(order && order <= CU_MEMCPY_SRC_ACCESS_ORDER_ANY &&
               flags <= CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE);
    *how = order == CU_MEMCPY_SRC_ACCESS_ORDER_STREAM            ? TW_IN_ORDER
           : order == CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL ? TW_BLOCKING
                                                                 : 0;
    return CUDA_SUCCESS;
}

CUresult tw_copy_batch(const CUdeviceptr *to, const CUdeviceptr *from, const size_t *sizes, size_t count,
                       const CUmemcpyAttributes *attributes, const size_t *starts, size_t run_count,
                       size_t *failed, CUstream stream)
{
    size_t ignored;
    failed = failed ? failed : &ignored;
    *failed = SIZE_MAX;
    TW_REQUIRE(to && from && sizes && attributes && tw_are_runs(starts, run_count, count) &&
               stream != CU_STREAM_LEGACY);
    for (size_t i = 0, run = 0; i < count; i++) {
        run += run + 1 < run_count && starts[run + 1] == i;
        unsigned how = 0;
        *failed = i;
        TW_TRY(how_to_copy(attributes[run].srcAccessOrder, attributes[run].flags, &how));
        TW_TRY(tw_copy_bytes(to[i], from[i], sizes[i], stream, how));
    }
    *failed = SIZE_MAX;
    return CUDA_SUCCESS;
}

// Where an array takes part, the widths count its elements.
static CUresult note_element(const CUmemcpy3DOperand *side, size_t *element_bytes)
{
    TW_REQUIRE(side->type == CU_MEMCPY_OPERAND_TYPE_POINTER || side->type == CU_MEMCPY_OPERAND_TYPE_ARRAY);
    if (side->type == CU_MEMCPY_OPERAND_TYPE_POINTER)
        return CUDA_SUCCESS;
    CUarray array = side->op.array.array;
    TW_TRY(tw_handle_check(array, TW_ARRAY));
    size_t bytes = array->row_bytes / array->shape.Width;
    TW_REQUIRE(!*element_bytes || *element_bytes == bytes);
    *element_bytes = bytes;
    return CUDA_SUCCESS;
}

static CUresult copy_box(const CUDA_MEMCPY3D_BATCH_OP *given, CUstream stream)
{
    size_t element = 0;
    unsigned how = 0;
    const CUextent3D *extent = &given->extent;
    TW_TRY(how_to_copy(given->srcAccessOrder, given->flags, &how));
    TW_TRY(note_element(&given->src, &element));
    TW_TRY(note_element(&given->dst, &element));
    TW_REQUIRE(extent->width && extent->height && extent->depth);
    element = TW_MAX(element, 1);
    CUDA_MEMCPY3D copy = {
        .WidthInBytes = extent->width * element, .Height = extent->height, .Depth = extent->depth};
#define SIDE(side)                                                                        \
    if (given->side.type == CU_MEMCPY_OPERAND_TYPE_ARRAY) {                               \
        copy.side##MemoryType = CU_MEMORYTYPE_ARRAY;                                      \
        copy.side##Array = given->side.op.array.array;                                    \
        copy.side##XInBytes = given->side.op.array.offset.x * element;                    \
        copy.side##Y = given->side.op.array.offset.y;                                     \
        copy.side##Z = given->side.op.array.offset.z;                                     \
    } else {                                                                              \
        size_t row = given->side.op.ptr.rowLength, rows = given->side.op.ptr.layerHeight; \
        copy.side##MemoryType = CU_MEMORYTYPE_UNIFIED;                                    \
        copy.side##Device = given->side.op.ptr.ptr;                                       \
        copy.side##Pitch = (row ? row : extent->width) * element;                         \
        copy.side##Height = rows ? rows : extent->height;                                 \
    }
    SIDE(src)
    SIDE(dst)
#undef SIDE
    return tw_copy_3d(&copy, stream, how);
}

CUresult tw_copy_3d_batch(size_t count, const CUDA_MEMCPY3D_BATCH_OP *copies, size_t *failed,
                          unsigned long long flags, CUstream stream)
{
    size_t ignored;
    failed = failed ? failed : &ignored;
    *failed = SIZE_MAX;
    TW_REQUIRE(count && copies && !flags && stream != CU_STREAM_LEGACY);
    for (*failed = 0; *failed < count; ++*failed)
        TW_TRY(copy_box(&copies[*failed], stream));
    *failed = SIZE_MAX;
    return CUDA_SUCCESS;
}
