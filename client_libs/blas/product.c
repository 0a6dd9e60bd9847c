#include "client_libs/blas/product.h"

#include "client_libs/blas/choice.h"

extern const char plain_s_ptx[], plain_d_ptx[], plain_c_ptx[], plain_z_ptx[], plain_i_ptx[];

// The same product, transposed.
static tw_product turned(const tw_product *p)
{
    tw_product t = *p;
    t.a = tw_transposed(p->b);
    t.b = tw_transposed(p->a);
    t.c = tw_transposed(p->c);
    t.d = tw_transposed(p->d);
    t.part = p->part == TW_LOWER ? TW_UPPER : p->part == TW_UPPER ? TW_LOWER : TW_WHOLE;
    t.is_turned = !p->is_turned;
    return t;
}

static tw_job job_of(const tw_product *p)
{
    const tw_element arithmetic = tw_arithmetic_of(p->d.type);
    const tw_view b = tw_transposed(p->b);
    const bool reads_c = !tw_is_known_as(&p->beta, 0);
    tw_job job = {tw_operand_of(&p->a),
                  tw_operand_of(&b),
                  tw_operand_of(&p->c),
                  tw_operand_of(&p->d),
                  .bias = p->bias.address,
                  .bias_batch_step = (int32_t)p->bias.batch_step,
                  .aux = p->aux.address,
                  .aux_step = (int32_t)p->aux.column_step,
                  .aux_batch_step = p->aux.batch_step,
                  .m = (int32_t)p->d.rows,
                  .n = (int32_t)p->d.columns,
                  .k = (int32_t)p->a.columns,
                  .batches = (int32_t)p->batches,
                  .below = (int32_t)TW_MIN(p->a.below, INT32_MAX),
                  .above = (int32_t)TW_MIN(p->a.above, INT32_MAX)};
    job.mode.is.a = tw_form_of(&p->a);
    job.mode.is.b = p->only_sums ? 0 : tw_form_of(&b);
    job.mode.is.c = reads_c ? tw_form_of(&p->c) : 0;
    job.mode.is.d = tw_form_of(&p->d);
    job.mode.is.alpha = tw_pack_scalar(&p->alpha, arithmetic, job.alpha) & 31;
    job.mode.is.beta = tw_pack_scalar(&p->beta, arithmetic, job.beta) & 31;
    job.mode.is.reads_c = reads_c;
    job.mode.is.structure = p->a.structure & 3;
    job.mode.is.has_unit_diagonal = p->a.has_unit_diagonal;
    job.mode.is.part = p->part & 3;
    job.mode.is.has_real_diagonal = p->has_real_diagonal;
    job.mode.is.has_bias = p->bias.address != 0;
    job.mode.is.bias = p->bias.type & TW_ELEMENT_MASK;
    job.mode.is.activation = p->activation & 7;
    job.mode.is.has_aux = p->aux.address != 0;
    job.mode.is.aux = p->aux.type & TW_ELEMENT_MASK;
    job.mode.is.is_turned = p->is_turned && (p->bias.address || p->aux.address);
    job.mode.is.only_sums = p->only_sums;
    job.mode.is.zero_multiplies = p->alpha.zero_multiplies;
    return job;
}

// Whether each run of `run` elements along the nearer axis can be one access.
static bool has_runs(const tw_view *view, int64_t run)
{
    const bool is_by_rows = tw_is_by_rows(view), is_flat = (is_by_rows ? view->rows : view->columns) == 1;
    const int64_t alignment = TW_MIN(run * tw_size_of(view->type), 16);
    const uint64_t far = is_flat ? 0 : (uint64_t)(is_by_rows ? view->row_step : view->column_step);
    const uint64_t steps = (far | (uint64_t)view->batch_step) * (uint64_t)tw_size_of(view->type);
    return (is_by_rows ? view->column_step : view->row_step) == 1 &&
           (steps | (view->is_indirect ? 0 : view->address)) % (uint64_t)alignment == 0;
}

// A run across the lines may pass the edge, since what lies there reaches no result. It stays within 16
// aligned bytes, which cannot cross the end of an allocation.
static uint8_t factor_alignment(const tw_view *lines, const tw_tile *tile)
{
    const int64_t size = tw_size_of(lines->type), run = tile->is_tensor ? 16 / size : 4;
    const bool is_deep = tw_is_by_rows(lines);
    const bool ends_well =
        is_deep || tile->is_tensor ? lines->columns % run == 0 : size <= 4 || lines->rows % run == 0;
    return ends_well && has_runs(lines, run) ? TW_ALIGNED : 0;
}

static uint8_t result_alignment(const tw_view *view, tw_part part)
{
    return !part && !tw_is_by_rows(view) && view->rows % 4 == 0 && has_runs(view, 4) ? TW_ALIGNED : 0;
}

static cublasStatus_t launch_tiles(const tw_call *call, const tw_product *p, tw_choice choice)
{
    const tw_tile *tile = choice.tile;
    const tw_view b = tw_transposed(p->b);
    tw_job job = job_of(p);
    job.mode.is.a |= factor_alignment(&p->a, tile);
    job.mode.is.b |= factor_alignment(&b, tile);
    job.mode.is.c |= job.mode.is.reads_c ? result_alignment(&p->c, p->part) : 0;
    job.mode.is.d |= result_alignment(&p->d, p->part);
    job.mode.is.fuses = tw_real_of(tile->arithmetic) == TW_REAL32   ? call->device.has_fma32
                        : tw_real_of(tile->arithmetic) == TW_REAL64 ? call->device.has_fma64
                                                                    : !call->device.is_cpu;
    const uint64_t tiles = (uint64_t)(tw_divide_up(job.m, tile->rows) * tw_divide_up(job.n, tile->columns));
    return tw_run(call, &(tw_kernel){tile->ptx, "product", {job.mode.bits}},
                  (tw_grid){tiles * (uint64_t)p->batches, choice.slices, tile->threads, 0}, &job);
}

static cublasStatus_t launch(const tw_call *call, const tw_product *p, tw_choice choice)
{
    static const char *const texts[] = {plain_s_ptx, plain_d_ptx, plain_c_ptx, plain_z_ptx, plain_i_ptx};
    if (choice.tile)
        return launch_tiles(call, p, choice);
    tw_job job = job_of(p);
    const int64_t blocks = tw_divide_up(p->d.rows * p->d.columns * p->batches, TW_PLAIN_THREADS);
    const uint64_t fixed = choice.is_worth_a_variant ? job.mode.bits : 0;
    return tw_run(call, &(tw_kernel){texts[tw_arithmetic_of(p->d.type)], "plain", {fixed}},
                  (tw_grid){(uint64_t)blocks, choice.slices, TW_PLAIN_THREADS, 0}, &job);
}

// Gives each slice of the depth a matrix of its own at `address`, and then adds those up in a fixed order.
static cublasStatus_t launch_in_slices(const tw_call *call, const tw_product *p, tw_choice choice,
                                       uint64_t address)
{
    const int64_t m = p->d.rows, n = p->d.columns;
    const tw_view parts = tw_matrix(tw_arithmetic_of(p->d.type), (void *)address, m, CUBLAS_OP_N, m, n);
    TW_PASS(launch(call,
                   &(tw_product){TW_CONSTANT(1), p->a, p->b, .d = tw_strided(parts, m * n),
                                 .batches = p->batches, .only_sums = p->only_sums},
                   choice));
    tw_product sum = *p;
    sum.a = tw_strided(tw_matrix(parts.type, (void *)address, m * n, CUBLAS_OP_N, m, choice.slices),
                       m * n * choice.slices);
    sum.b = (tw_view){.column_step = m};
    sum.only_sums = true;
    return launch(call, &sum, (tw_choice){.is_worth_a_variant = !call->device.is_cpu});
}

cublasStatus_t tw_check_product(const tw_call *call, const tw_product *p)
{
    const tw_view *const views[] = {&p->a, &p->b, &p->c, &p->d, &p->bias, &p->aux};
    for (size_t i = 0; i < TW_COUNT(views); i++)
        TW_PASS(tw_check_view(call, views[i]));
    TW_CHECK(p->batches >= 0, "the batch count is negative");
    if (p->batches > INT32_MAX || (double)p->d.rows * (double)p->d.columns * (double)p->batches > 0x1p38)
        return tw_not_supported(call, "2^31 matrices, or results of more than 2^38 elements");
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t tw_multiply(tw_call *call, tw_product p)
{
    TW_PASS(tw_check_product(call, &p));
    if (!p.d.rows || !p.d.columns || !p.batches)
        return CUBLAS_STATUS_SUCCESS;
    TW_CHECK(!p.alpha.is_missing && !p.beta.is_missing, "alpha or beta is NULL");
    if (!p.a.columns || (tw_is_known_as(&p.alpha, 0) && !p.alpha.zero_multiplies)) {
        p.alpha = TW_CONSTANT(0);
        p.a = p.b = (tw_view){0};
        p.only_sums = true;
    }
    TW_CHECK(p.d.address && (!p.a.columns || (p.a.address && (p.only_sums || p.b.address))),
             "a matrix or vector is NULL");
    if (!p.c.address) {
        TW_CHECK(p.beta.address || tw_is_known_as(&p.beta, 0), "a matrix or vector is NULL");
        p.beta = TW_CONSTANT(0);
    }
    tw_choice choice = tw_choose(call, &p);
    if (choice.turns)
        p = turned(&p);
    TW_SCRATCH(parts);
    const int64_t bytes = p.d.rows * p.d.columns * p.batches * tw_size_of(tw_arithmetic_of(p.d.type));
    // Slices only save time, so a device that is full goes without.
    if (choice.slices > 1 && !tw_scratch_take(call, (uint64_t)bytes * choice.slices, &parts))
        return launch_in_slices(call, &p, choice, parts.address);
    choice.slices = 1;
    return launch(call, &p, choice);
}

cublasStatus_t tw_add(tw_call *call, tw_scalar alpha, tw_view a, tw_scalar beta, tw_view c, tw_view d,
                      int64_t batches)
{
    TW_PASS(tw_check_view(call, &a));
    const tw_view steps = {.column_step = a.column_step};
    a.columns = 1;
    return tw_multiply(call, (tw_product){alpha, a, steps, beta, c, d, batches, .only_sums = true});
}

cublasStatus_t tw_scale(tw_call *call, tw_scalar alpha, tw_view from, tw_view to, int64_t batches)
{
    return tw_add(call, alpha, from, TW_CONSTANT(0), to, to, batches);
}

cublasStatus_t tw_sum_rows(tw_call *call, tw_view a, tw_view d, int64_t batches)
{
    return tw_multiply(call, (tw_product){TW_CONSTANT(1), a, .d = d, .batches = batches, .only_sums = true});
}

cublasStatus_t tw_multiply_by_triangle(tw_call *call, tw_scalar alpha, tw_view triangle, tw_view b, tw_view d)
{
    tw_product p = tw_update(alpha, triangle, b, TW_CONSTANT(0), d);
    TW_PASS(tw_check_product(call, &p));
    TW_SCRATCH(copy);
    if (b.address == d.address && b.rows && b.columns) {
        TW_PASS(tw_scratch_take(call, (uint64_t)(b.rows * b.columns * tw_size_of(b.type)), &copy));
        p.b = tw_matrix(b.type, (void *)copy.address, b.rows, CUBLAS_OP_N, b.rows, b.columns);
        TW_PASS(tw_scale(call, TW_CONSTANT(1), b, p.b, 1));
    }
    return tw_multiply(call, p);
}

cublasStatus_t tw_update_ranks(tw_call *call, tw_product p, bool twice)
{
    const unsigned mirror = p.d.structure == TW_HERMITIAN ? CUBLAS_OP_C : CUBLAS_OP_T;
    const tw_view a = p.a, b = p.b;
    p.part = p.d.above ? TW_UPPER : TW_LOWER;
    p.has_real_diagonal = p.d.structure == TW_HERMITIAN;
    p.b = tw_with_op(b, mirror);
    TW_PASS(tw_multiply(call, p));
    p.a = b;
    p.b = tw_with_op(a, mirror);
    p.alpha.is_conjugated = p.has_real_diagonal;
    p.beta = TW_CONSTANT(1);
    return twice ? tw_multiply(call, p) : CUBLAS_STATUS_SUCCESS;
}

// Each of the faster compute types allows less precision, and gets the same.
static tw_element usual_scalar_type(unsigned compute)
{
    switch (compute) {
    case CUBLAS_COMPUTE_16F:
    case CUBLAS_COMPUTE_16F_PEDANTIC:
        return TW_HALF;
    case CUBLAS_COMPUTE_32F:
    case CUBLAS_COMPUTE_32F_PEDANTIC:
    case CUBLAS_COMPUTE_32F_FAST_16F:
    case CUBLAS_COMPUTE_32F_FAST_16BF:
    case CUBLAS_COMPUTE_32F_FAST_TF32:
    case CUBLAS_COMPUTE_32F_EMULATED_16BFX9:
        return TW_REAL32;
    case CUBLAS_COMPUTE_64F:
    case CUBLAS_COMPUTE_64F_PEDANTIC:
    case CUBLAS_COMPUTE_64F_EMULATED_FIXEDPOINT:
        return TW_REAL64;
    case CUBLAS_COMPUTE_32I:
    case CUBLAS_COMPUTE_32I_PEDANTIC:
        return TW_INT32;
    default:
        // Programs from before CUDA 11, and CuPy, give a cudaDataType.
        return tw_real_of(tw_element_of(compute));
    }
}

cublasStatus_t tw_scalar_type(const tw_call *call, unsigned compute, tw_element a, tw_element b, tw_element c,
                              tw_element *scalars)
{
    const tw_element usual = usual_scalar_type(compute);
    const bool widens = (c == TW_REAL32 && a > TW_INT32) || (c == TW_INT32 && a == TW_INT8);
    const bool keeps = a == c && tw_arithmetic_of(c) != TW_INT32;
    const bool suits = usual == TW_HALF ? c == TW_HALF : usual == tw_real_of(tw_arithmetic_of(c));
    if (a != b || a == TW_NO_ELEMENT || !(widens || keeps) || !suits)
        return tw_not_supported(call, "this combination of types");
    *scalars = usual == TW_HALF ? TW_HALF : tw_arithmetic_of(c);
    return CUBLAS_STATUS_SUCCESS;
}
