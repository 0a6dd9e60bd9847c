// Products and sums of matrices, which most routines come down to.
#ifndef TW_CLIENT_LIBS_BLAS_PRODUCT_H
#define TW_CLIENT_LIBS_BLAS_PRODUCT_H

#include "client_libs/blas/view.h"

// D = activation(alpha * A * B + beta * C + bias), in the arithmetic of D's type. What is left 0 is absent.
// A may have a structure.
typedef struct tw_product {
    tw_scalar alpha;
    tw_view a, b;
    tw_scalar beta;
    tw_view c, d;
    int64_t batches;
    tw_part part; // of D
    bool has_real_diagonal;
    tw_activation activation;
    tw_view bias, aux;
    // Set in product.c.
    bool is_turned;
    bool only_sums; // column j of D sums the columns of an A that starts j of B's column steps further on
} tw_product;

// C = alpha * A * B + beta * C, once.
static inline tw_product tw_update(tw_scalar alpha, tw_view a, tw_view b, tw_scalar beta, tw_view c)
{
    return (tw_product){alpha, a, b, beta, c, c, .batches = 1};
}

cublasStatus_t tw_check_product(const tw_call *call, const tw_product *product);
cublasStatus_t tw_multiply(tw_call *call, tw_product product);
// D = alpha * A + beta * C.
cublasStatus_t tw_add(tw_call *call, tw_scalar alpha, tw_view a, tw_scalar beta, tw_view c, tw_view d,
                      int64_t batches);
cublasStatus_t tw_scale(tw_call *call, tw_scalar alpha, tw_view from, tw_view to, int64_t batches);
// The vector D gets the sums of A's rows.
cublasStatus_t tw_sum_rows(tw_call *call, tw_view a, tw_view d, int64_t batches);
// D = alpha * triangle * B, where D may be B.
cublasStatus_t tw_multiply_by_triangle(tw_call *call, tw_scalar alpha, tw_view triangle, tw_view b,
                                       tw_view d);
// Works out the stored side of a symmetric or Hermitian D. B is given as A is, and so is mirrored first.
// `twice` adds the mirror image of the product.
cublasStatus_t tw_update_ranks(tw_call *call, tw_product product, bool twice);

// Gives the type of the scalars, if the types of a product's factors and result go with a compute type.
cublasStatus_t tw_scalar_type(const tw_call *call, unsigned compute, tw_element a, tw_element b, tw_element c,
                              tw_element *scalars);

#endif
