#include "client_libs/blas/view.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static tw_view faulty_if(tw_view view, bool is_faulty, const char *fault)
{
    if (is_faulty && !view.fault)
        view.fault = fault;
    return view;
}

static tw_view general(tw_element type, uint64_t address, int64_t rows, int64_t columns, int64_t row_step,
                       int64_t column_step)
{
    const tw_view view = {address,     rows,         columns,       row_step,
                          column_step, .type = type, .below = rows, .above = columns};
    return faulty_if(view, rows < 0 || columns < 0, "a size is negative");
}

tw_view tw_matrix(tw_element type, const void *address, int64_t leading, unsigned op, int64_t rows,
                  int64_t columns)
{
    const tw_view stored =
        general(type, (uint64_t)address, op ? columns : rows, op ? rows : columns, 1, leading);
    return tw_with_op(faulty_if(stored, leading < TW_MAX(stored.rows, 1),
                                "a leading dimension is less than its matrix's rows"),
                      op);
}

tw_view tw_vector(tw_element type, const void *address, int64_t step, int64_t length)
{
    tw_view view = general(type, (uint64_t)address, length, 1, step, 0);
    if (step < 0 && length > 0 && address)
        view.address -= (uint64_t)(length - 1) * (uint64_t)step * (uint64_t)tw_size_of(type);
    return view;
}

tw_view tw_spread_vector(tw_element type, const void *address, int64_t step, int64_t length)
{
    return faulty_if(tw_vector(type, address, step, length), !step, "an increment is 0");
}

tw_view tw_band(tw_element type, const void *address, int64_t leading, int64_t rows, int64_t columns,
                int64_t below, int64_t above)
{
    const bool fits = below >= 0 && above >= 0 && leading > below && leading - below > above;
    const uint64_t diagonal = address ? (uint64_t)address + (uint64_t)above * (uint64_t)tw_size_of(type) : 0;
    tw_view view = general(type, diagonal, rows, columns, 1, fits ? leading - 1 : 0);
    view.structure = TW_BANDED;
    view.below = below;
    view.above = above;
    return faulty_if(view, !fits, "the band does not fit its leading dimension");
}

tw_view tw_transposed(tw_view view)
{
    tw_view turned = view;
    turned.rows = view.columns;
    turned.columns = view.rows;
    turned.row_step = view.column_step;
    turned.column_step = view.row_step;
    turned.below = view.above;
    turned.above = view.below;
    return turned;
}

tw_view tw_conjugated(tw_view view)
{
    view.is_conjugated = !view.is_conjugated && tw_real_of(view.type) != view.type;
    return view;
}

tw_view tw_with_op(tw_view view, unsigned op)
{
    view = faulty_if(view, op > CUBLAS_OP_C, "an operation is not N, T or C");
    return op == CUBLAS_OP_N ? view : tw_transposed(op == CUBLAS_OP_C ? tw_conjugated(view) : view);
}

tw_view tw_one_sided(tw_view view, tw_structure structure, unsigned fill)
{
    view.structure = structure;
    *(fill == CUBLAS_FILL_MODE_LOWER ? &view.above : &view.below) = 0;
    return faulty_if(view, fill > CUBLAS_FILL_MODE_UPPER, "the fill mode is neither lower nor upper");
}

tw_view tw_triangle(tw_view view, unsigned fill, unsigned diagonal, unsigned op)
{
    view.has_unit_diagonal = diagonal == CUBLAS_DIAG_UNIT;
    view = faulty_if(view, diagonal > CUBLAS_DIAG_UNIT, "the kind of diagonal is unknown");
    return tw_with_op(tw_one_sided(view, TW_BANDED, fill), op);
}

tw_view tw_block(tw_view view, int64_t row, int64_t column, int64_t rows, int64_t columns)
{
    const int64_t offset = row * view.row_step + column * view.column_step;
    if (view.is_indirect)
        view.batch_step += offset;
    else
        view.address += (uint64_t)offset * (uint64_t)tw_size_of(view.type);
    view.rows = rows;
    view.columns = columns;
    if (row != column) {
        view.structure = TW_DENSE;
        view.has_unit_diagonal = false;
    }
    return view;
}

tw_view tw_strided(tw_view view, int64_t batch_step)
{
    view.batch_step = batch_step;
    return view;
}

tw_view tw_indirect(tw_view view)
{
    view.is_indirect = true;
    return view;
}

cublasStatus_t tw_check_view(const tw_call *call, const tw_view *view)
{
    TW_CHECK(!view->fault, view->fault);
    const int64_t numbers[] = {view->rows, view->columns, view->row_step, view->column_step};
    for (size_t i = 0; i < TW_COUNT(numbers); i++) {
        if (numbers[i] > INT32_MAX || numbers[i] < -INT32_MAX)
            return tw_not_supported(call, "sizes, increments and leading dimensions of 2^31 or more");
    }
    return CUBLAS_STATUS_SUCCESS;
}

// A step along an axis of one element says nothing.
bool tw_is_by_rows(const tw_view *view)
{
    return view->columns > 1 && (view->rows == 1 || labs(view->column_step) < labs(view->row_step));
}

tw_operand tw_operand_of(const tw_view *view)
{
    return (tw_operand){view->address, view->batch_step, (int32_t)view->row_step, (int32_t)view->column_step};
}

uint8_t tw_form_of(const tw_view *view)
{
    return (uint8_t)(view->type | (view->is_conjugated ? TW_CONJUGATED : 0) |
                     (view->is_indirect ? TW_INDIRECT : 0) | (tw_is_by_rows(view) ? TW_BY_ROWS : 0));
}

static double from_half(uint16_t bits)
{
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                        : exponent     ? ldexp(fraction + 1024, exponent - 25)
                                       : ldexp(fraction, -24);
    return bits >> 15 ? -size : size;
}

typedef union any_scalar {
    float singles[2];
    double doubles[2];
    int32_t integer;
    uint16_t half;
    uint64_t words[2];
} any_scalar;

tw_scalar tw_scalar_at(const tw_call *call, const void *pointer, tw_element type)
{
    if (!pointer || call->handle.pointer_mode == CUBLAS_POINTER_MODE_DEVICE)
        return (tw_scalar){.address = (uint64_t)pointer, .type = type, .is_missing = !pointer};
    any_scalar value = {.words = {0}};
    memcpy(&value, pointer, (size_t)tw_size_of(type));
    switch (tw_real_of(type)) {
    case TW_REAL32:
        return (tw_scalar){.re = value.singles[0], .im = value.singles[1]};
    case TW_REAL64:
        return (tw_scalar){.re = value.doubles[0], .im = value.doubles[1]};
    default:
        return TW_CONSTANT(type == TW_HALF ? from_half(value.half) : value.integer);
    }
}

bool tw_is_known_as(const tw_scalar *scalar, double value)
{
    return !scalar->address && scalar->re == value && scalar->im == 0;
}

unsigned tw_pack_scalar(const tw_scalar *scalar, tw_element arithmetic, uint64_t words[2])
{
    const double im = scalar->is_conjugated ? -scalar->im : scalar->im;
    any_scalar value = {.words = {scalar->address}};
    if (!scalar->address && arithmetic == TW_INT32)
        value.integer = (int32_t)scalar->re;
    else if (!scalar->address && tw_real_of(arithmetic) == TW_REAL32)
        memcpy(value.singles, (float[]){(float)scalar->re, (float)im}, sizeof value.singles);
    else if (!scalar->address)
        memcpy(value.doubles, (double[]){scalar->re, im}, sizeof value.doubles);
    memcpy(words, value.words, sizeof value.words);
    return scalar->address ? TW_INDIRECT | scalar->type | (scalar->is_conjugated ? TW_CONJUGATED : 0) : 0;
}

tw_element tw_element_of(unsigned data_type)
{
    static const unsigned types[] = {
        [TW_REAL32] = CUDA_R_32F,    [TW_REAL64] = CUDA_R_64F, [TW_COMPLEX32] = CUDA_C_32F,
        [TW_COMPLEX64] = CUDA_C_64F, [TW_INT32] = CUDA_R_32I,  [TW_INT8] = CUDA_R_8I,
        [TW_HALF] = CUDA_R_16F,      [TW_BFLOAT] = CUDA_R_16BF};
    tw_element element = 0;
    while (element < TW_NO_ELEMENT && types[element] != data_type)
        element++;
    return element;
}

tw_element tw_arithmetic_of(tw_element type)
{
    return type == TW_HALF || type == TW_BFLOAT ? TW_REAL32 : type == TW_INT8 ? TW_INT32 : type;
}

tw_element tw_real_of(tw_element type)
{
    return type == TW_COMPLEX32 ? TW_REAL32 : type == TW_COMPLEX64 ? TW_REAL64 : type;
}
