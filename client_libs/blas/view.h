// The matrices, vectors and scalars that a call is given.
#ifndef TW_CLIENT_LIBS_BLAS_VIEW_H
#define TW_CLIENT_LIBS_BLAS_VIEW_H

#include "client_libs/blas/call.h"

// A batch of matrices. A vector has one column. Steps count elements, and may be negative or 0.
typedef struct tw_view {
    uint64_t address;
    int64_t rows, columns, row_step, column_step;
    int64_t batch_step; // with an array of pointers, an offset from each
    tw_element type;
    bool is_conjugated, is_indirect, has_unit_diagonal;
    tw_structure structure;
    int64_t below, above; // how many diagonals are stored on each side
    const char *fault;    // in the arguments that it was made from; tw_check_view reports it
} tw_view;

// op(M), which is `rows` by `columns`, for the M that is stored by columns at `address`.
tw_view tw_matrix(tw_element type, const void *address, int64_t leading, unsigned op, int64_t rows,
                  int64_t columns);
tw_view tw_vector(tw_element type, const void *address, int64_t step, int64_t length);
// The same, for routines in which a step of 0 is an error.
tw_view tw_spread_vector(tw_element type, const void *address, int64_t step, int64_t length);
// A matrix in BLAS's band storage.
tw_view tw_band(tw_element type, const void *address, int64_t leading, int64_t rows, int64_t columns,
                int64_t below, int64_t above);

tw_view tw_transposed(tw_view view);
tw_view tw_conjugated(tw_view view);
tw_view tw_with_op(tw_view view, unsigned op);
// Only the side that `fill` names is stored. TW_BANDED makes it a triangle.
tw_view tw_one_sided(tw_view view, tw_structure structure, unsigned fill);
tw_view tw_triangle(tw_view view, unsigned fill, unsigned diagonal, unsigned op);
tw_view tw_block(tw_view view, int64_t row, int64_t column, int64_t rows, int64_t columns);
tw_view tw_strided(tw_view view, int64_t batch_step);
tw_view tw_indirect(tw_view view);

cublasStatus_t tw_check_view(const tw_call *call, const tw_view *view);
bool tw_is_by_rows(const tw_view *view);
tw_operand tw_operand_of(const tw_view *view);
uint8_t tw_form_of(const tw_view *view);

typedef struct tw_scalar {
    double re, im;
    uint64_t address; // if it is on the device
    tw_element type;
    bool is_conjugated, is_missing;
    bool zero_multiplies; // as in scal, and unlike the rest of BLAS, 0 times a NaN is a NaN
} tw_scalar;

// Reads it now unless the pointer mode says that it is on the device.
tw_scalar tw_scalar_at(const tw_call *call, const void *pointer, tw_element type);
#define TW_CONSTANT(value) ((tw_scalar){.re = (value)})
bool tw_is_known_as(const tw_scalar *scalar, double value);
// Gives its form.
unsigned tw_pack_scalar(const tw_scalar *scalar, tw_element arithmetic, uint64_t words[2]);

// TW_NO_ELEMENT for a cudaDataType that we lack.
tw_element tw_element_of(unsigned data_type);
tw_element tw_arithmetic_of(tw_element type);
tw_element tw_real_of(tw_element type);

static inline int64_t tw_size_of(tw_element type)
{
    return 1 << TW_ELEMENT_SHIFT(type & TW_ELEMENT_MASK);
}

#endif
