// cuFFT's entry points.
#include "client_libs/fft/plan.h"

#include <stdlib.h>

#define CALL(name, ...) TW_ENTRY(cufftResult, cufft##name, __VA_ARGS__)
#define REQUIRE(condition, status, why) TW_PASS((condition) ? CUFFT_SUCCESS : refuse(status, why))
#define FIND(plan, handle)               \
    tw_plan *plan = find(handle, false); \
    TW_PASS(plan ? CUFFT_SUCCESS : CUFFT_INVALID_PLAN)

enum {
    MOST_PLANS = 1 << 16
};

// Handles start at 1, since programs take 0 for no plan.
static tw_plan *_Atomic plans[MOST_PLANS];

static cufftResult refuse(cufftResult status, const char *why)
{
    tw_say("cuFFT: %s", why);
    return status;
}

static tw_plan *find(int handle, bool removes)
{
    if (handle <= 0 || handle >= MOST_PLANS)
        return NULL;
    return removes ? atomic_exchange(&plans[handle], NULL) : plans[handle];
}

CALL(Create, int *handle)
{
    REQUIRE(handle, CUFFT_INVALID_VALUE, "the handle's address is NULL");
    tw_plan *plan = calloc(1, sizeof *plan);
    for (int i = 1; plan && i < MOST_PLANS; i++) {
        if (!plans[i] && atomic_compare_exchange_strong(&plans[i], &(tw_plan *){NULL}, plan)) {
            *handle = i;
            return CUFFT_SUCCESS;
        }
    }
    free(plan);
    return refuse(CUFFT_ALLOC_FAILED, "there is no room for another plan");
}

CALL(Destroy, int handle)
{
    tw_plan *plan = find(handle, true);
    if (!plan)
        return CUFFT_INVALID_PLAN;
    tw_retire(plan);
    free(plan);
    return CUFFT_SUCCESS;
}

// One side's arguments. With no extents, the data is dense.
typedef struct side {
    bool has_extents;
    long long extents[3], step, distance;
} side;

// The arguments of any call that makes a plan. Its axes are in cuFFT's order, with the row's last.
typedef struct wish {
    int rank;
    long long lengths[3];
    side in, out;
    unsigned type;
    long long batches;
} wish;

static cufftResult lay_out(const wish *w, const side *given, long long row, bool is_complex,
                           tw_layout *layout)
{
    REQUIRE(!given->has_extents || (given->step > 0 && given->distance >= 0), CUFFT_INVALID_VALUE,
            "a stride is not positive");
    const uint64_t size = (tw_is_double(w->type) ? 8U : 4U) << is_complex;
    uint64_t step = size * (given->has_extents ? (uint64_t)given->step : 1);
    *layout = (tw_layout){.is_complex = is_complex};
    for (int axis = w->rank - 1, kept = 0; axis >= 0; axis--) {
        const long long length = axis == w->rank - 1 ? row : w->lengths[axis];
        REQUIRE(!given->has_extents || !axis || given->extents[axis] > 0, CUFFT_INVALID_SIZE,
                "an extent of the data is not positive");
        if (w->lengths[axis] > 1 || (axis == w->rank - 1 && tw_kind_of(w->type)))
            layout->steps[kept++] = step;
        step *= (uint64_t)(given->has_extents ? given->extents[axis] : length);
    }
    layout->steps[3] = given->has_extents ? size * (uint64_t)given->distance : step;
    return CUFFT_SUCCESS;
}

static cufftResult check(const wish *w)
{
    REQUIRE(tw_kind_of(w->type) || w->type == CUFFT_C2C || w->type == CUFFT_Z2Z, CUFFT_INVALID_TYPE,
            "the type of transform is unknown");
    REQUIRE(w->rank >= 1 && w->rank <= 3, CUFFT_INVALID_SIZE, "a transform has 1 to 3 axes");
    REQUIRE(w->batches > 0, CUFFT_INVALID_SIZE, "the batch count is not positive");
    double count = 1;
    for (int axis = 0; axis < w->rank; axis++) {
        REQUIRE(w->lengths[axis] > 0 && w->lengths[axis] <= TW_FOURIER_LONGEST, CUFFT_INVALID_SIZE,
                "an axis has a length of 1 to 2^27");
        count *= (double)w->lengths[axis];
    }
    REQUIRE(count * (tw_is_double(w->type) ? 16 : 8) / (tw_kind_of(w->type) ? 2 : 1) < 0x1p32,
            CUFFT_INVALID_SIZE, "one transform must have less than 4 GiB");
    return CUFFT_SUCCESS;
}

// Axes of length 1 are left out, other than a real row.
static cufftResult describe(const wish *w, tw_plan *plan)
{
    TW_PASS(check(w));
    const tw_fourier_kind kind = tw_kind_of(w->type);
    const long long row = w->lengths[w->rank - 1], half = row / 2 + 1;
    *plan = (tw_plan){w->type,
                      {1, 1, 1},
                      (uint64_t)w->batches,
                      .stream = plan->stream,
                      .batches_at_once = (uint64_t)1 << 30,
                      .goes_through_complex = kind && row == 1};
    for (int axis = w->rank - 1, kept = 0; axis >= 0; axis--) {
        if (w->lengths[axis] > 1 || (axis == w->rank - 1 && kind))
            plan->lengths[kept++] = (uint32_t)w->lengths[axis];
    }
    TW_PASS(lay_out(w, &w->in, kind == TW_TO_REAL ? half : row, kind != TW_FROM_REAL, &plan->in));
    TW_PASS(lay_out(w, &w->out, kind == TW_FROM_REAL ? half : row, kind != TW_TO_REAL, &plan->out));
    return lay_out(w, kind == TW_TO_REAL ? &w->out : &w->in, 2 * half, false, &plan->padded);
}

// What a transform needs, it allocates in its stream. So the program's work area is always empty.
static cufftResult estimate(wish w, size_t *work_bytes)
{
    if (work_bytes)
        *work_bytes = 0;
    return describe(&w, &(tw_plan){0});
}

static cufftResult make(int handle, wish w, size_t *work_bytes)
{
    FIND(plan, handle);
    TW_PASS(plan->type ? CUFFT_INVALID_PLAN : estimate(w, work_bytes));
    CUcontext context = NULL;
    tw_traits device;
    if (tw_attach(&context, &device))
        return CUFFT_SETUP_FAILED;
    TW_PASS(describe(&w, plan));
    plan->context = context;
    return CUFFT_SUCCESS;
}

static cufftResult create_and_make(int *handle, wish w)
{
    TW_PASS(cufftCreate(handle));
    const cufftResult result = make(*handle, w, NULL);
    if (result) {
        cufftDestroy(*handle);
        *handle = 0;
    }
    return result;
}

// Arrays have ints or long longs. With no lengths, they count as 0.
static void widen(long long to[3], int rank, const void *from, size_t size)
{
    for (int axis = 0; from && axis < TW_MIN(rank, 3); axis++)
        to[axis] = size == sizeof(int) ? ((const int *)from)[axis] : ((const long long *)from)[axis];
}

static wish with_arrays(wish w, const void *lengths, const void *in, const void *out, size_t size)
{
    widen(w.lengths, w.rank, lengths, size);
    widen(w.in.extents, w.rank, in, size);
    widen(w.out.extents, w.rank, out, size);
    w.in.has_extents = w.out.has_extents = in && out;
    return w;
}

#define MAKE_AND_MEASURE(Name, value, ...)                                             \
    CALL(MakePlan##Name, int handle, __VA_ARGS__, size_t *work_bytes)                  \
    {                                                                                  \
        return make(handle, value, work_bytes);                                        \
    }                                                                                  \
    CALL(GetSize##Name, int handle, __VA_ARGS__, size_t *work_bytes)                   \
    {                                                                                  \
        return find(handle, false) ? estimate(value, work_bytes) : CUFFT_INVALID_PLAN; \
    }
#define PLANNERS(Name, value, ...)                        \
    MAKE_AND_MEASURE(Name, (value), __VA_ARGS__)          \
    CALL(Plan##Name, int *handle, __VA_ARGS__)            \
    {                                                     \
        return create_and_make(handle, value);            \
    }                                                     \
    CALL(Estimate##Name, __VA_ARGS__, size_t *work_bytes) \
    {                                                     \
        return estimate(value, work_bytes);               \
    }

#define BASIC(rank, count, ...) ((wish){rank, {__VA_ARGS__}, .type = type, .batches = count})
PLANNERS(1d, BASIC(1, batches, x), int x, unsigned type, int batches)
PLANNERS(2d, BASIC(2, 1, x, y), int x, int y, unsigned type)
PLANNERS(3d, BASIC(3, 1, x, y, z), int x, int y, int z, unsigned type)

#define SIDE(index, name) const index *name, index name##_step, index name##_distance
#define MANY(type)                                                                          \
    with_arrays((wish){rank, .in = {.step = in_step, .distance = in_distance},              \
                       .out = {.step = out_step, .distance = out_distance}, type, batches}, \
                lengths, in, out, sizeof *lengths)
PLANNERS(Many, MANY(type), int rank, const int *lengths, SIDE(int, in), SIDE(int, out), unsigned type,
         int batches)
MAKE_AND_MEASURE(Many64, MANY(type), int rank, const long long *lengths, SIDE(long long, in),
                 SIDE(long long, out), unsigned type, long long batches)

static cufftResult type_of(unsigned in, unsigned out, unsigned execution, unsigned *type)
{
    static const unsigned rows[][3] = {
        {CUDA_C_32F, CUDA_C_32F, CUFFT_C2C}, {CUDA_R_32F, CUDA_C_32F, CUFFT_R2C},
        {CUDA_C_32F, CUDA_R_32F, CUFFT_C2R}, {CUDA_C_64F, CUDA_C_64F, CUFFT_Z2Z},
        {CUDA_R_64F, CUDA_C_64F, CUFFT_D2Z}, {CUDA_C_64F, CUDA_R_64F, CUFFT_Z2D}};
    for (size_t i = 0; i < TW_COUNT(rows); i++) {
        *type = rows[i][2];
        if (rows[i][0] == in && rows[i][1] == out && (execution == in || execution == out))
            return CUFFT_SUCCESS;
    }
    return refuse(CUFFT_NOT_SUPPORTED, "only transforms in f32 and in f64 are implemented");
}

#define TYPED_MANY                                                                         \
    int handle, int rank, const long long *lengths, SIDE(long long, in), unsigned in_type, \
        SIDE(long long, out), unsigned out_type, long long batches, size_t *work_bytes,    \
        unsigned execution_type

CALL(XtMakePlanMany, TYPED_MANY)
{
    unsigned type;
    TW_PASS(type_of(in_type, out_type, execution_type, &type));
    return make(handle, MANY(type), work_bytes);
}

CALL(XtGetSizeMany, TYPED_MANY)
{
    unsigned type;
    TW_PASS(find(handle, false) ? type_of(in_type, out_type, execution_type, &type) : CUFFT_INVALID_PLAN);
    return estimate(MANY(type), work_bytes);
}

CALL(GetSize, int handle, size_t *work_bytes)
{
    FIND(plan, handle);
    REQUIRE(work_bytes, CUFFT_INVALID_VALUE, "the size's address is NULL");
    *work_bytes = 0;
    return CUFFT_SUCCESS;
}

CALL(SetAutoAllocation, int handle, int allocates)
{
    (void)allocates;
    return cufftGetSize(handle, &(size_t){0});
}

CALL(SetWorkArea, int handle, void *area)
{
    (void)area;
    return cufftGetSize(handle, &(size_t){0});
}

CALL(SetStream, int handle, CUstream stream)
{
    FIND(plan, handle);
    plan->stream = stream;
    return CUFFT_SUCCESS;
}

// With a `type` of 0, any plan will do.
static cufftResult execute(int handle, unsigned type, void *from, void *to, int direction)
{
    FIND(plan, handle);
    REQUIRE(plan->type && (!type || type == plan->type), CUFFT_INVALID_PLAN, "the plan is not for this type");
    const tw_fourier_kind kind = tw_kind_of(plan->type);
    REQUIRE(kind || direction == CUFFT_FORWARD || direction == CUFFT_INVERSE, CUFFT_INVALID_VALUE,
            "the direction is neither forward nor inverse");
    REQUIRE(from && to && ((uint64_t)from | (uint64_t)to) % (tw_is_double(plan->type) ? 8 : 4) == 0,
            CUFFT_INVALID_VALUE, "the data is NULL or misaligned");
    return tw_execute(plan, !kind && direction == CUFFT_INVERSE ? TW_INVERSE : kind, (uint64_t)from,
                      (uint64_t)to);
}

#define EXEC_COMPLEX(Name, type)                                \
    CALL(Name, int handle, void *from, void *to, int direction) \
    {                                                           \
        return execute(handle, type, from, to, direction);      \
    }
#define EXEC_REAL(TYPE)                                    \
    CALL(Exec##TYPE, int handle, void *from, void *to)     \
    {                                                      \
        return execute(handle, CUFFT_##TYPE, from, to, 0); \
    }
EXEC_COMPLEX(XtExec, 0)
EXEC_COMPLEX(ExecC2C, CUFFT_C2C)
EXEC_COMPLEX(ExecZ2Z, CUFFT_Z2Z)
EXEC_REAL(R2C)
EXEC_REAL(C2R)
EXEC_REAL(D2Z)
EXEC_REAL(Z2D)
