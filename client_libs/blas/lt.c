// cuBLASLt's operations.
#include "client_libs/blas/lt_descriptors.h"
#include "client_libs/blas/product.h"

TW_ENTRY(cublasStatus_t, cublasLtCreate, tw_blas **handle)
{
    return tw_blas_create(handle);
}

TW_ENTRY(cublasStatus_t, cublasLtDestroy, tw_blas *handle)
{
    return tw_blas_destroy(handle);
}

TW_ENTRY(size_t, cublasLtGetVersion, void)
{
    return (size_t)tw_blas_version;
}

typedef struct epilogue {
    unsigned id;
    tw_activation activation;
    bool adds_bias, has_aux;
    char summed; // the matrix whose sums become the bias's gradient
} epilogue;

static const epilogue epilogues[] = {
    {CUBLASLT_EPILOGUE_DEFAULT, TW_NO_ACTIVATION, false, false, 0},
    {CUBLASLT_EPILOGUE_BIAS, TW_NO_ACTIVATION, true, false, 0},
    {CUBLASLT_EPILOGUE_RELU, TW_RELU, false, false, 0},
    {CUBLASLT_EPILOGUE_RELU_BIAS, TW_RELU, true, false, 0},
    {CUBLASLT_EPILOGUE_RELU_AUX, TW_RELU, false, true, 0},
    {CUBLASLT_EPILOGUE_RELU_AUX_BIAS, TW_RELU, true, true, 0},
    {CUBLASLT_EPILOGUE_DRELU, TW_RELU_GRADIENT, false, true, 0},
    {CUBLASLT_EPILOGUE_DRELU_BGRAD, TW_RELU_GRADIENT, false, true, 'd'},
    {CUBLASLT_EPILOGUE_GELU, TW_GELU, false, false, 0},
    {CUBLASLT_EPILOGUE_GELU_BIAS, TW_GELU, true, false, 0},
    {CUBLASLT_EPILOGUE_GELU_AUX, TW_GELU, false, true, 0},
    {CUBLASLT_EPILOGUE_GELU_AUX_BIAS, TW_GELU, true, true, 0},
    {CUBLASLT_EPILOGUE_DGELU, TW_GELU_GRADIENT, false, true, 0},
    {CUBLASLT_EPILOGUE_DGELU_BGRAD, TW_GELU_GRADIENT, false, true, 'd'},
    {CUBLASLT_EPILOGUE_BGRADA, TW_NO_ACTIVATION, false, false, 'a'},
    {CUBLASLT_EPILOGUE_BGRADB, TW_NO_ACTIVATION, false, false, 'b'},
};

static cublasStatus_t take_layout(const tw_call *call, const tw_lt_layout *layout, unsigned op,
                                  int64_t batches, tw_view *view)
{
    TW_CHECK(layout, "a layout is NULL");
    if (layout->order > CUBLASLT_ORDER_ROW || layout->plane_offset)
        return tw_not_supported(call, "tiled or planar layouts");
    TW_CHECK(layout->batches == batches || layout->batches == 1, "the batch counts differ");
    const bool is_by_rows = layout->order == CUBLASLT_ORDER_ROW;
    // A matrix of one line may have any leading dimension, and C is broadcast with 0.
    const int64_t length = is_by_rows ? layout->columns : layout->rows;
    const bool is_free = !layout->leading || (is_by_rows ? layout->rows : layout->columns) == 1;
    *view = tw_matrix(tw_element_of(layout->type), NULL, is_free ? TW_MAX(length, 1) : layout->leading,
                      is_by_rows ? CUBLAS_OP_T : CUBLAS_OP_N, layout->rows, layout->columns);
    *(is_by_rows ? &view->row_step : &view->column_step) = layout->leading;
    *view = tw_with_op(*view, op);
    view->is_indirect = layout->batch_mode == CUBLASLT_BATCH_MODE_POINTER_ARRAY;
    view->batch_step = view->is_indirect || layout->batches == 1 ? 0 : layout->batch_step;
    return CUBLAS_STATUS_SUCCESS;
}

static bool are_alike(const tw_view *one, const tw_view *other)
{
    return one->rows == other->rows && one->columns == other->columns;
}

static cublasStatus_t take_pointer_mode(tw_call *call, unsigned mode)
{
    call->handle.pointer_mode = mode;
    return mode <= CUBLAS_POINTER_MODE_DEVICE ? CUBLAS_STATUS_SUCCESS
                                              : tw_not_supported(call, "vectors of alpha");
}

typedef struct matmul {
    tw_product product; // with no addresses or scalars yet
    tw_element scalars;
    const epilogue *epilogue;
    tw_view bias, aux;
} matmul;

static cublasStatus_t take_epilogue(const tw_call *call, const tw_lt_matmul *wish, matmul *m)
{
    const tw_view *d = &m->product.d;
    const epilogue *e = epilogues;
    while (e < epilogues + TW_COUNT(epilogues) && e->id != wish->epilogue)
        e++;
    TW_CHECK(e < epilogues + TW_COUNT(epilogues), "the epilogue is unknown");
    const tw_element arithmetic = tw_arithmetic_of(d->type);
    const tw_element bias = wish->bias_type == TW_LT_DEFAULT_TYPE ? d->type : tw_element_of(wish->bias_type);
    const tw_element aux = wish->aux_type == TW_LT_DEFAULT_TYPE ? d->type : tw_element_of(wish->aux_type);
    const bool is_gelu = e->activation == TW_GELU || e->activation == TW_GELU_GRADIENT;
    if (e != epilogues &&
        (arithmetic > (is_gelu ? TW_REAL32 : TW_REAL64) || tw_arithmetic_of(bias) != arithmetic ||
         (is_gelu && tw_arithmetic_of(aux) != arithmetic)))
        return tw_not_supported(call, "this epilogue with these types");
    if (wish->bias_batch_step != (int32_t)wish->bias_batch_step)
        return tw_not_supported(call, "strides of the bias of 2^31 or more");
    m->epilogue = e;
    m->product.activation = e->activation;
    m->bias = tw_strided(tw_vector(bias, wish->bias, 1, e->summed == 'b' ? d->columns : d->rows),
                         wish->bias_batch_step);
    m->aux = tw_strided(
        tw_matrix(is_gelu ? aux : 0, wish->aux, wish->aux_leading, CUBLAS_OP_N, d->rows, d->columns),
        wish->aux_batch_step);
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t take_matmul(tw_call *call, const tw_lt_matmul *wish,
                                  const tw_lt_layout *const layouts[4], matmul *m)
{
    TW_CHECK(wish && layouts[3], "a descriptor is NULL");
    *m = (matmul){.product.batches = layouts[3]->batches};
    tw_product *p = &m->product;
    TW_PASS(take_layout(call, layouts[0], wish->a_op, p->batches, &p->a));
    TW_PASS(take_layout(call, layouts[1], wish->b_op, p->batches, &p->b));
    TW_PASS(take_layout(call, layouts[2] ? layouts[2] : layouts[3], wish->c_op, p->batches, &p->c));
    TW_PASS(take_layout(call, layouts[3], CUBLAS_OP_N, p->batches, &p->d));
    TW_PASS(tw_check_product(call, p));
    TW_CHECK(p->a.rows == p->d.rows && p->a.columns == p->b.rows && p->b.columns == p->d.columns &&
                 are_alike(&p->c, &p->d),
             "the matrices' sizes do not go together");
    TW_PASS(take_pointer_mode(call, wish->pointer_mode));
    TW_PASS(tw_scalar_type(call, wish->compute, p->a.type, p->b.type, p->d.type, &m->scalars));
    if (p->c.type != p->d.type || tw_element_of(wish->scale_type) != m->scalars)
        return tw_not_supported(call, "this combination of types");
    for (size_t i = 0; i < TW_COUNT(wish->scales); i++) {
        if (wish->scales[i])
            return tw_not_supported(call, "scaled matrices");
    }
    TW_CHECK(wish->fill <= CUBLAS_FILL_MODE_FULL, "the fill mode is unknown");
    p->part = (tw_part[]){TW_LOWER, TW_UPPER, TW_WHOLE}[wish->fill];
    return take_epilogue(call, wish, m);
}

static cublasStatus_t run_matmul(tw_call *call, const matmul *m)
{
    const epilogue *e = m->epilogue;
    tw_product p = m->product;
    TW_CHECK(!e->has_aux || m->aux.address, "the epilogue's auxiliary matrix is NULL");
    TW_CHECK(!(e->adds_bias || e->summed) || m->bias.address, "the bias is NULL");
    if (e->adds_bias)
        p.bias = m->bias;
    if (e->has_aux)
        p.aux = m->aux;
    TW_PASS(tw_multiply(call, p));
    if (!e->summed)
        return CUBLAS_STATUS_SUCCESS;
    return tw_sum_rows(call,
                       e->summed == 'a'   ? p.a
                       : e->summed == 'b' ? tw_transposed(p.b)
                                          : p.d,
                       m->bias, p.batches);
}

#define LAYOUTS                                \
    (const tw_lt_layout *[])                   \
    {                                          \
        a_layout, b_layout, c_layout, d_layout \
    }

TW_ENTRY(cublasStatus_t, cublasLtMatmul, tw_blas *handle, const tw_lt_matmul *wish, const void *alpha,
         const void *a, const tw_lt_layout *a_layout, const void *b, const tw_lt_layout *b_layout,
         const void *beta, const void *c, const tw_lt_layout *c_layout, void *d, const tw_lt_layout *d_layout,
         const void *algorithm, void *workspace, size_t workspace_bytes, CUstream stream)
{
    (void)algorithm;
    tw_call call = {.name = __func__};
    matmul m;
    TW_PASS(tw_begin_call(&call, handle));
    call.handle.stream = stream;
    call.handle.workspace = (tw_workspace){(uint64_t)workspace, workspace ? workspace_bytes : 0};
    TW_PASS(take_matmul(&call, wish, LAYOUTS, &m));
    m.product.alpha = tw_scalar_at(&call, alpha, m.scalars);
    m.product.beta = tw_scalar_at(&call, beta, m.scalars);
    m.product.a.address = (uint64_t)a;
    m.product.b.address = (uint64_t)b;
    m.product.c.address = (uint64_t)c;
    m.product.d.address = (uint64_t)d;
    return run_matmul(&call, &m);
}

// The one algorithm is all zeros. It picks its kernel when it runs.
static cublasStatus_t offer(const char *name, const tw_blas *handle, const tw_lt_matmul *wish,
                            const tw_lt_layout *const layouts[4], cublasLtMatmulHeuristicResult_t *result)
{
    tw_call call = {.name = name};
    matmul m;
    TW_PASS(tw_begin_call(&call, handle));
    if (!result)
        return tw_invalid(&call, "there is no room for a result");
    *result =
        (cublasLtMatmulHeuristicResult_t){.state = take_matmul(&call, wish, layouts, &m), .wavesCount = 1};
    return result->state;
}

TW_ENTRY(cublasStatus_t, cublasLtMatmulAlgoGetHeuristic, tw_blas *handle, const tw_lt_matmul *wish,
         const tw_lt_layout *a_layout, const tw_lt_layout *b_layout, const tw_lt_layout *c_layout,
         const tw_lt_layout *d_layout, const tw_lt_preference *preference, int room,
         cublasLtMatmulHeuristicResult_t *results, int *count)
{
    (void)preference;
    const cublasStatus_t status = offer(__func__, handle, wish, LAYOUTS, room > 0 && count ? results : NULL);
    if (count)
        *count = !status;
    return status;
}

TW_ENTRY(cublasStatus_t, cublasLtMatmulAlgoCheck, tw_blas *handle, const tw_lt_matmul *wish,
         const tw_lt_layout *a_layout, const tw_lt_layout *b_layout, const tw_lt_layout *c_layout,
         const tw_lt_layout *d_layout, const void *algorithm, cublasLtMatmulHeuristicResult_t *result)
{
    (void)algorithm;
    return offer(__func__, handle, wish, LAYOUTS, result);
}

static cublasStatus_t take_term(const tw_call *call, const tw_view *c, const void *address,
                                const tw_lt_layout *layout, unsigned op, int64_t batches, tw_view *term)
{
    *term = (tw_view){.rows = c->rows, .columns = c->columns};
    if (!address)
        return CUBLAS_STATUS_SUCCESS;
    TW_PASS(take_layout(call, layout, op, batches, term));
    term->address = (uint64_t)address;
    TW_CHECK(are_alike(term, c), "the matrices' sizes do not go together");
    return tw_arithmetic_of(term->type) == tw_arithmetic_of(c->type)
               ? CUBLAS_STATUS_SUCCESS
               : tw_not_supported(call, "this combination of types");
}

TW_ENTRY(cublasStatus_t, cublasLtMatrixTransform, tw_blas *handle, const tw_lt_transform *wish,
         const void *alpha, const void *a, const tw_lt_layout *a_layout, const void *beta, const void *b,
         const tw_lt_layout *b_layout, void *c, const tw_lt_layout *c_layout, CUstream stream)
{
    tw_call *call = &(tw_call){.name = __func__};
    TW_PASS(tw_begin_call(call, handle));
    call->handle.stream = stream;
    TW_CHECK(wish && c_layout, "a descriptor is NULL");
    const tw_element scalars = tw_element_of(wish->scale_type);
    tw_view first, second, result;
    TW_PASS(take_pointer_mode(call, wish->pointer_mode));
    TW_PASS(take_layout(call, c_layout, CUBLAS_OP_N, c_layout->batches, &result));
    if (result.type == TW_INT8 || result.type == TW_NO_ELEMENT || scalars == TW_BFLOAT ||
        scalars == TW_INT8 || tw_arithmetic_of(scalars) != tw_arithmetic_of(result.type))
        return tw_not_supported(call, "this combination of types");
    result.address = (uint64_t)c;
    TW_PASS(take_term(call, &result, a, a_layout, wish->a_op, c_layout->batches, &first));
    TW_PASS(take_term(call, &result, b, b_layout, wish->b_op, c_layout->batches, &second));
    return tw_add(call, a ? tw_scalar_at(call, alpha, scalars) : TW_CONSTANT(0), first,
                  b ? tw_scalar_at(call, beta, scalars) : TW_CONSTANT(0), second, result, c_layout->batches);
}
