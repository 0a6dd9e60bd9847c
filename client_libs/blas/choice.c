#include "client_libs/blas/choice.h"

#include <math.h>
#include <string.h>

#define TILE(name, ...) extern const char name##_ptx[];
#include "client_libs/blas/tiles.def"
#undef TILE

static const tw_tile tiles[] = {
#define ARITHMETIC_s TW_REAL32
#define ARITHMETIC_d TW_REAL64
#define ARITHMETIC_c TW_COMPLEX32
#define ARITHMETIC_z TW_COMPLEX64
#define ARITHMETIC_i TW_INT32
#define LANES_tiled 1
#define LANES_tensor 32
#define TILE(name, source, arithmetic, rows, columns, depth, each_rows, each_columns, ...) \
    {#name,                                                                                \
     name##_ptx,                                                                           \
     ARITHMETIC_##arithmetic,                                                              \
     LANES_##source > 1,                                                                   \
     rows,                                                                                 \
     columns,                                                                              \
     depth,                                                                                \
     rows / each_rows * (columns / each_columns) * LANES_##source,                         \
     __VA_ARGS__},
#include "client_libs/blas/tiles.def"
};

#define PLAIN "plain"

enum {
    // Products of fewer terms than these are over before a kernel could be compiled for them.
    SMALL_ON_GPU = 1 << 18,
    SMALL_ON_CPU = 1 << 23,
    MOST_SLICES = 256,
    MOST_SLICE_ELEMENTS = 8 << 20, // all together
};

bool tw_is_tile_name(const char *name)
{
    for (size_t i = 0; i < TW_COUNT(tiles); i++) {
        if (!strcmp(tiles[i].name, name))
            return true;
    }
    return !strcmp(name, PLAIN);
}

static bool can_serve(const tw_tile *tile, const tw_product *p)
{
    const tw_element factors = tile->arithmetic == TW_INT32 ? TW_INT8 : TW_HALF;
    return tile->arithmetic == tw_arithmetic_of(p->d.type) && (!tile->is_tensor || p->a.type == factors) &&
           !p->only_sums && !p->a.structure;
}

typedef struct shape {
    int64_t m, n, k, batches;
    bool scatters; // the results' stores
    bool gathers;  // in the plain kernel, the loads of A
} shape;

// Times are in nanoseconds on an H100. On other GPUs their proportions should hold well enough.
#define LOAD_TIME 300.0
#define PLAIN_TERM_TIME 0.25 // for one compute unit, like the next two
#define RESULT_TIME 0.17
#define JOINED_TERM_TIME 0.34
#define JOINING_TIME 3800.0
#define SCATTERING 4 // how much longer accesses take that are not adjacent

static double plain_time(const tw_traits *device, shape s, int64_t slices)
{
    const double terms = (double)tw_divide_up(s.k, slices),
                 threads = (double)(s.m * s.n * s.batches * slices);
    const double each = terms * PLAIN_TERM_TIME * (s.gathers ? SCATTERING : 1) + RESULT_TIME;
    return fmax(terms * LOAD_TIME, each * threads / device->compute_units);
}

static double tile_time(const tw_traits *device, const tw_tile *tile, shape s, int64_t slices)
{
    const int64_t blocks =
        tw_divide_up(s.m, tile->rows) * tw_divide_up(s.n, tile->columns) * s.batches * slices;
    const double each_unit = (double)tw_divide_up(blocks, device->compute_units);
    const double steps = (double)tw_divide_up(tw_divide_up(s.k, slices), tile->depth);
    const double step = fmax(each_unit * tile->crowded, tile->alone + (each_unit - 1) * tile->crowded / 2);
    return steps * step +
           each_unit * tile->rows * tile->columns * RESULT_TIME * (s.scatters ? SCATTERING : 1);
}

static double time_of(const tw_traits *device, const tw_tile *tile, shape s, int64_t slices)
{
    const double parts = (double)(s.m * s.n * s.batches * slices) / device->compute_units;
    s.scatters &= slices == 1;
    return (slices > 1 ? JOINING_TIME + parts * JOINED_TERM_TIME : 0) +
           (tile ? tile_time(device, tile, s, slices) : plain_time(device, s, slices));
}

typedef struct search {
    const tw_call *call;
    tw_choice best;
    double time;
} search;

static void consider(search *so_far, const tw_tile *tile, shape s, bool turns)
{
    const tw_call *call = so_far->call;
    const int64_t units = tw_divide_up(s.k, TW_SLICE_UNIT), forced = call->handle.slices;
    const int64_t room = TW_MAX(MOST_SLICE_ELEMENTS / (s.m * s.n * s.batches), 1);
    const int64_t most = TW_MIN(room, forced ? forced : call->device.is_cpu ? 1 : TW_MIN(units, MOST_SLICES));
    const bool may_slice = forced || so_far->time > JOINING_TIME;
    for (int64_t slices = forced ? most : 1; slices == 1 || (may_slice && slices <= most); slices *= 2) {
        const double time = time_of(&call->device, tile, s, slices);
        if (time < so_far->time) {
            so_far->best = (tw_choice){tile, (unsigned)slices, turns, so_far->best.is_worth_a_variant};
            so_far->time = time;
        }
    }
}

// A tile that the user has named is the only choice for the products that it can serve.
static const tw_tile *forced_tile(const tw_call *call, const tw_product *p)
{
    for (size_t i = 0; i < TW_COUNT(tiles) && call->handle.tile[0]; i++) {
        if (!strcmp(tiles[i].name, call->handle.tile) && can_serve(&tiles[i], p))
            return &tiles[i];
    }
    return NULL;
}

static bool suits(const tw_traits *device, const tw_tile *tile)
{
    // Large tiles take CPU drivers long to compile.
    return (!tile->is_tensor || device->has_matrices) &&
           (!device->is_cpu || tile->rows * tile->columns <= 4096);
}

tw_choice tw_choose(const tw_call *call, const tw_product *p)
{
    const int64_t band =
        p->a.structure ? 2 * TW_MIN(TW_MAX(p->a.below, p->a.above), INT32_MAX) + 1 : INT32_MAX;
    const shape s = {p->d.rows,  p->d.columns,         TW_MIN(p->a.columns, band),
                     p->batches, tw_is_by_rows(&p->d), tw_is_by_rows(&p->a) && p->d.rows > 1};
    const shape turned = {s.n, s.m, s.k, s.batches, !s.scatters, false};
    const bool is_small =
        (double)(s.m * s.n * s.batches) * (double)s.k < (call->device.is_cpu ? SMALL_ON_CPU : SMALL_ON_GPU);
    const bool may_tile = !is_small && strcmp(call->handle.tile, PLAIN) != 0;
    const tw_tile *forced = forced_tile(call, p);
    search so_far = {call, {.is_worth_a_variant = !is_small}, INFINITY};
    if (!forced)
        consider(&so_far, NULL, s, false);
    for (const tw_tile *tile = tiles; tile < tiles + TW_COUNT(tiles); tile++) {
        if (forced ? tile == forced : may_tile && can_serve(tile, p) && suits(&call->device, tile)) {
            consider(&so_far, tile, s, false);
            consider(&so_far, tile, turned, true);
        }
    }
    return so_far.best;
}
