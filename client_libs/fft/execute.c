// Runs a plan. The worker takes only dense, aligned data of a bounded size, and not every real length. The
// rest goes through a copy, a few batches at a time, or as complex numbers.
#include <string.h>

#include "client_libs/fft/plan.h"

extern const char arrange32_ptx[], arrange64_ptx[];

enum {
    // A shorter plan's tables are too small to be worth a round trip.
    LONG_PLAN = 1 << 14
};

// Waits for the worker's compiler, but not for the device, so that a failure is this call's own.
static CUresult prepare(tw_plan *plan, const tw_fourier_shape *shape, tw_error *error)
{
    for (size_t i = 0; i < TW_MIN(plan->known_count, TW_KNOWN_SHAPES); i++) {
        if (!memcmp(&plan->known[i], shape, sizeof *shape))
            return CUDA_SUCCESS;
    }
    TW_PASS(tw_get_extras()->plan(plan->context, shape, true, error));
    plan->known[plan->known_count++ % TW_KNOWN_SHAPES] = *shape;
    return CUDA_SUCCESS;
}

void tw_retire(const tw_plan *plan)
{
    const bool is_long = TW_MAX(plan->lengths[0], TW_MAX(plan->lengths[1], plan->lengths[2])) >= LONG_PLAN;
    for (size_t i = 0; is_long && i < TW_MIN(plan->known_count, TW_KNOWN_SHAPES); i++)
        tw_get_extras()->plan(plan->context, &plan->known[i], false, &(tw_error){0});
}

static CUresult transform(const tw_plan *plan, uint64_t from, uint64_t to, tw_fourier_shape shape)
{
    return tw_get_extras()->transform(&(tw_fourier){.from = from, .to = to, .shape = shape}, plan->stream);
}

// The worker's layout for one side. `lengths` are the plan's.
static tw_layout dense(tw_fourier_shape shape, const uint32_t lengths[3], bool is_real, uint64_t address)
{
    shape.lengths[0] = lengths[0];
    const uint64_t row = tw_fourier_row(&shape, is_real);
    return (tw_layout){
        address,
        {tw_complex_bytes(&shape) >> is_real, row, row * lengths[1], row * lengths[1] * lengths[2]},
        !is_real};
}

// Whether the worker can use the program's memory as it is.
static bool suits(const tw_plan *plan, const tw_fourier_shape *shape, const tw_layout *given)
{
    const tw_layout wanted = dense(*shape, shape->lengths, !given->is_complex, 0);
    for (size_t axis = 0; axis < TW_AXES; axis++) {
        if ((axis < 3 ? shape->lengths[axis] : shape->batches) > 1 &&
            given->steps[axis] != wanted.steps[axis])
            return false;
    }
    CUdeviceptr start;
    size_t size;
    if (given->address % TW_FOURIER_ALIGNMENT || cuMemGetAddressRange_v2(&start, &size, given->address))
        return false;
    const uint64_t first = given->address - start, last = first + wanted.steps[3] * shape->batches - 1;
    // On a CPU, a very large allocation may be a chain of buffers of 1 GiB.
    return last < size && (!plan->is_on_cpu || first / TW_GIB == last / TW_GIB);
}

static CUresult arrange(const tw_plan *plan, tw_arranging job, uint32_t row, uint32_t batches)
{
    memcpy(job.lengths, (uint32_t[]){row, plan->lengths[1], plan->lengths[2], batches}, sizeof job.lengths);
    job.batch_is_near = job.to.steps[3] < job.to.steps[0];
    const int64_t count = (int64_t)row * plan->lengths[1] * plan->lengths[2] * batches;
    return tw_launch_kernel(
        &(tw_kernel){tw_is_double(plan->type) ? arrange64_ptx : arrange32_ptx, "arrange", {0}},
        (tw_grid){(uint64_t)tw_divide_up(count, TW_ARRANGING_THREADS), .threads = TW_ARRANGING_THREADS}, &job,
        plan->stream);
}

// As complex numbers, a row of one is no axis at all.
static tw_fourier_shape shape_for_copy(const tw_plan *plan, tw_fourier_shape shape)
{
    shape.is_in_place = true;
    if (plan->goes_through_complex && shape.kind >= TW_FROM_REAL)
        shape.kind = shape.kind == TW_FROM_REAL ? TW_FORWARD : TW_INVERSE;
    if (shape.lengths[0] == 1)
        memcpy(shape.lengths, (uint32_t[]){plan->lengths[1], plan->lengths[2], 1}, sizeof shape.lengths);
    shape.is_padded = shape.kind >= TW_FROM_REAL;
    return shape;
}

static CUresult run_on_copy(tw_plan *plan, tw_fourier_shape wanted, tw_layout in, tw_layout out,
                            tw_error *error)
{
    const tw_fourier_shape shape = shape_for_copy(plan, wanted);
    const uint32_t row = plan->lengths[0], half = row / 2 + 1;
    const bool has_work = shape.lengths[0] > 1,
               mirrors = wanted.kind == TW_TO_REAL && shape.kind != TW_TO_REAL;
    if (has_work)
        TW_PASS(prepare(plan, &shape, error));
    CUdeviceptr copy;
    TW_PASS(
        cuMemAllocAsync(&copy, dense(shape, plan->lengths, false, 0).steps[3] * shape.batches, plan->stream));
    const tw_arranging before = {in, dense(shape, plan->lengths, shape.kind == TW_FROM_REAL, copy),
                                 .is_half = mirrors};
    const tw_arranging after = {.from = dense(shape, plan->lengths, shape.kind == TW_TO_REAL, copy),
                                .to = out};
    CUresult result = arrange(plan, before, shape.kind == TW_TO_REAL ? half : row, shape.batches);
    if (!result && has_work)
        result = transform(plan, copy, copy, shape);
    if (!result)
        result = arrange(plan, after, wanted.kind == TW_FROM_REAL ? half : row, shape.batches);
    cuMemFreeAsync(copy, plan->stream);
    // The data may have changed, so this must not be tried again.
    return result ? CUDA_ERROR_LAUNCH_FAILED : CUDA_SUCCESS;
}

static CUresult run(tw_plan *plan, tw_fourier_shape shape, tw_layout in, tw_layout out, tw_error *error)
{
    const tw_layout *real = !in.is_complex ? &in : !out.is_complex ? &out : NULL;
    shape.is_in_place = in.address == out.address;
    shape.is_padded = real && (shape.is_in_place || !suits(plan, &shape, real));
    if (plan->goes_through_complex || shape.lengths[0] == 1 || !suits(plan, &shape, &in) ||
        !suits(plan, &shape, &out))
        return run_on_copy(plan, shape, in, out, error);
    TW_PASS(prepare(plan, &shape, error));
    return transform(plan, in.address, out.address, shape);
}

// Finds another way after a failure, if there is one.
static bool adapt(tw_plan *plan, CUresult result, uint64_t batches)
{
    if (result == CUDA_ERROR_NOT_SUPPORTED && tw_kind_of(plan->type) && !plan->goes_through_complex) {
        plan->goes_through_complex = true;
        return true;
    }
    if (result != CUDA_ERROR_OUT_OF_MEMORY || batches == 1)
        return false;
    // A power of two tends to keep each part aligned.
    plan->batches_at_once = (uint64_t)1 << (63 - __builtin_clzll(batches - 1));
    return true;
}

cufftResult tw_execute(tw_plan *plan, tw_fourier_kind kind, uint64_t from, uint64_t to)
{
    CUcontext current = plan->context;
    tw_traits device;
    if (tw_attach(&current, &device))
        return CUFFT_EXEC_FAILED;
    plan->is_on_cpu = device.is_cpu;
    tw_fourier_shape shape = {.kind = (uint8_t)kind, .is_double = tw_is_double(plan->type)};
    memcpy(shape.lengths, plan->lengths, sizeof shape.lengths);
    tw_layout in = kind == TW_FROM_REAL && from == to ? plan->padded : plan->in;
    tw_layout out = kind == TW_TO_REAL && from == to ? plan->padded : plan->out;
    for (uint64_t done = 0; done < plan->batches;) {
        tw_error error = {0};
        shape.batches = (uint32_t)TW_MIN(plan->batches - done, plan->batches_at_once);
        in.address = from + done * in.steps[3];
        out.address = to + done * out.steps[3];
        const CUresult result = run(plan, shape, in, out, &error);
        done += result ? 0 : shape.batches;
        if (!result || adapt(plan, result, shape.batches))
            continue;
        if (error.status)
            tw_say("cuFFT: %s", error.message);
        return result == CUDA_ERROR_OUT_OF_MEMORY   ? CUFFT_ALLOC_FAILED
               : result == CUDA_ERROR_NOT_SUPPORTED ? CUFFT_NOT_SUPPORTED
                                                    : CUFFT_EXEC_FAILED;
    }
    return CUFFT_SUCCESS;
}
