// Checks a launch against CUDA's limits and cuts it into dispatches that are within the device's, and short.
#include <inttypes.h>
#include <string.h>

#include "server/device/internal.h"

// Drivers count a dispatch's threads and groups in 32 bits.
#define MAX_DISPATCH_THREADS ((uint64_t)INT32_MAX)

typedef union kernel_arguments {
    struct {
        tw_launch_header header;
        char parameters[TW_MAX_ARGUMENT_BYTES - sizeof(tw_launch_header)];
    };
    uint64_t words[TW_MAX_ARGUMENT_BYTES / sizeof(uint64_t)];
} kernel_arguments;

static bool within(const uint32_t size[3], uint32_t x, uint32_t y, uint32_t z)
{
    return size[0] - 1 < x && size[1] - 1 < y && size[2] - 1 < z;
}

static bool check_shape(const tw_launch *launch, tw_error *error)
{
    if (!launch->kernel)
        return tw_fail(error, TW_INVALID_VALUE, "the launch names no kernel");
    const tw_kernel_info *info = &launch->kernel->info;
    const char *name = launch->kernel->name;
    const uint32_t *block = launch->block, *required = info->required_block;
    uint32_t max_threads = TW_MIN(info->max_threads, TW_MAX_BLOCK_THREADS);
    if (!within(block, 1024, 1024, 64) || block[0] * block[1] * block[2] > max_threads)
        return tw_fail(error, TW_INVALID_VALUE,
                       "kernel %.200s: a block of %u x %u x %u is not within 1 to %u threads and 64 in z",
                       name, block[0], block[1], block[2], max_threads);
    if (required[0] && memcmp(block, required, sizeof launch->block) != 0)
        return tw_fail(error, TW_INVALID_VALUE, "kernel %.200s requires a block of %u x %u x %u", name,
                       required[0], required[1], required[2]);
    if ((uint64_t)info->shared_bytes + launch->dynamic_shared > TW_MAX_SHARED)
        return tw_fail(
            error, TW_INVALID_VALUE,
            "kernel %.200s: %u static and %u dynamic bytes of shared memory exceed the limit of %d", name,
            info->shared_bytes, launch->dynamic_shared, TW_MAX_SHARED);
    return true;
}

static bool check_grid_and_parameters(const tw_launch *launch, tw_error *error)
{
    const char *name = launch->kernel->name;
    const uint32_t *grid = launch->grid;
    uint32_t wanted = launch->kernel->info.parameter_bytes;
    if (!within(grid, INT32_MAX, UINT16_MAX, UINT16_MAX))
        return tw_fail(error, TW_INVALID_VALUE,
                       "kernel %.200s: a grid of %u x %u x %u is empty or exceeds 2147483647 x 65535 x 65535",
                       name, grid[0], grid[1], grid[2]);
    // More is allowed, because a program's own structure of parameters may end in padding.
    if (launch->parameter_bytes < wanted || wanted > TW_MAX_PARAMETER_BYTES)
        return tw_fail(error, TW_INVALID_VALUE,
                       "kernel %.200s takes %u bytes of parameters (at most %d) and got %zu", name, wanted,
                       TW_MAX_PARAMETER_BYTES, launch->parameter_bytes);
    return true;
}

// Neither API says how many groups fit a compute unit, but one always does.
bool tw_check_cooperation(const tw_context *context, uint64_t blocks, tw_error *error)
{
    uint32_t most = context->info.units_are_assumed ? 1 : context->info.compute_units;
    return blocks <= most ||
           tw_fail(error, TW_GRID_TOO_LARGE, "the device runs %u blocks at once, not %" PRIu64, most, blocks);
}

static uint64_t blocks_of(const uint32_t grid[3])
{
    return (uint64_t)grid[0] * grid[1] * grid[2];
}

static bool allow_cooperation(tw_context *context, const tw_launch *launch, tw_error *error)
{
    if (!launch->is_cooperative)
        return true;
    tw_error cause;
    if (!tw_check_cooperation(context, blocks_of(launch->grid), &cause))
        return tw_fail(error, cause.status, "kernel %.200s: %.200s", launch->kernel->name, cause.message);
    context->cooperating = TW_MAX(context->cooperating, (uint32_t)blocks_of(launch->grid));
    return true;
}

static bool provide_heap(tw_context *context, const tw_launch *launch, tw_error *error)
{
    if (context->heap || !launch->kernel->info.uses_heap)
        return true;
    if (launch->heap_bytes > TW_MAX_HEAP_BYTES)
        return tw_fail(error, TW_OUT_OF_MEMORY, "the heap of device malloc has at most 16 GiB");
    uint64_t bytes = launch->heap_bytes ? launch->heap_bytes : TW_DEFAULT_HEAP_BYTES;
    uint64_t units = tw_align_up(bytes, 32 * (uint64_t)TW_HEAP_UNIT) / TW_HEAP_UNIT;
    if (!(context->heap = tw_context_allocate(context, units * TW_HEAP_UNIT + units / 8, error)))
        return false;
    tw_heap_header heap = {.blocks = tw_segment_pointer(context, context->heap), .units = (uint32_t)units};
    tw_write_bytes(context, 0, (tw_place){&context->log, offsetof(tw_log_header, heap)}, &heap, sizeof heap);
    return true;
}

bool tw_context_prepare(tw_context *context, const tw_launch *launch, tw_error *error)
{
    return tw_context_usable(context, error) && check_shape(launch, error) &&
           provide_heap(context, launch, error) && tw_variant_get(context, launch, error) &&
           tw_context_usable(context, error);
}

// The most groups in one dispatch.
static uint64_t most_groups(const tw_context *context, const tw_launch *launch, const tw_launch_needs *needs)
{
    uint64_t groups = blocks_of(launch->grid);
    if (launch->is_cooperative)
        return groups;
    groups = TW_MIN(groups, MAX_DISPATCH_THREADS / needs->group_threads);
    if (!needs->scratch_bytes)
        return groups;
    uint64_t budget = TW_MIN(TW_MAX(context->info.compute_units, 32), 256) * TW_MIB;
    if (context->pool.size)
        budget = TW_MIN(budget, context->info.largest_pool / 16);
    return TW_MIN(groups, TW_MAX(budget / needs->scratch_bytes, 1));
}

// Whole waves, and at least one: a program may count on that many blocks running at once.
static uint64_t groups_in_slice(tw_context *context, const tw_variant *variant, uint64_t most)
{
    // What a tape stages must not depend on the clock.
    if (most <= variant->wave || context->queue.taping)
        return most;
    double waves = tw_pace_slice(context) / variant->cost.ns;
    return waves * variant->wave >= (double)most ? most : TW_MAX((uint64_t)waves, 1) * variant->wave;
}

// The largest part of the grid that starts at `first`. An axis is cut only when the later ones are down to 1,
// so that blocks start in CUDA's order: some kernels wait for earlier blocks.
static void choose_piece(const tw_context *context, const uint32_t grid[3], const uint32_t first[3],
                         uint64_t groups, uint32_t piece[3])
{
    for (size_t axis = 0; axis < 3; axis++) {
        uint32_t left = TW_MIN(grid[axis] - first[axis], context->device->max_groups[axis]);
        piece[axis] = (uint32_t)TW_MIN(left, groups);
        groups = piece[axis] < grid[axis] ? 1 : groups / piece[axis];
    }
}

// False at the end of the grid.
static bool pass_piece(const uint32_t grid[3], const uint32_t piece[3], uint32_t first[3])
{
    for (size_t axis = 0; axis < 3; axis++) {
        first[axis] += piece[axis];
        if (first[axis] < grid[axis])
            return true;
        first[axis] = 0;
    }
    return false;
}

static bool dispatch(tw_context *context, uint32_t stream, const tw_launch *launch, tw_variant *variant,
                     kernel_arguments *arguments, const uint32_t groups[3])
{
    uint32_t flags = variant->needs.flags;
    size_t size = launch->kernel->info.parameter_bytes;
    size_t alignment = TW_MAX(launch->kernel->info.parameter_alignment, TW_STAGING_ALIGNMENT);
    bool staged = flags & TW_NEEDS_PARAMETERS_IN_MEMORY && !context->parameters.size;
    bool stays_on_device =
        !context->info.is_cpu && !context->has_exposed_memory && !launch->kernel->program->takes_addresses;
    double waves = (double)TW_MAX(blocks_of(groups), variant->wave) / variant->wave;
    if (!tw_queue_step(context, stream, .staged_bytes = staged ? tw_staged_size(size, alignment) : 0,
                       .cost = &variant->cost, .units = waves, .stays_on_device = stays_on_device))
        return false;
    if (staged)
        arguments->header.parameters =
            tw_place_address(tw_queue_stage(context, launch->parameters, size, alignment));
    if (flags & TW_NEEDS_LOG)
        tw_queue_use_log(context);
    if (flags & TW_NEEDS_HOST_WRITES)
        tw_queue_poll(context);
    context->backend->dispatch(context->device, variant->pipeline, arguments, groups);
    return true;
}

static void dispatch_pieces(tw_context *context, uint32_t stream, const tw_launch *launch,
                            tw_variant *variant, kernel_arguments *arguments, uint64_t most)
{
    uint32_t first[3] = {0}, piece[3];
    do {
        choose_piece(context, launch->grid, first, groups_in_slice(context, variant, most), piece);
        arguments->header.first_block_x = first[0];
        arguments->header.first_block_y = (uint16_t)first[1];
        arguments->header.first_block_z = (uint16_t)first[2];
    } while (dispatch(context, stream, launch, variant, arguments, piece) &&
             pass_piece(launch->grid, piece, first));
}

static uint64_t bias_for(const tw_context *context, const tw_program *program)
{
    if (program->takes_addresses)
        return 0;
    return context->is_relocated ? context->table.address + TW_TABLE_MARK
                                 : context->lowest_address - context->window;
}

static void add_biased_copies(kernel_arguments *arguments, const tw_launch_needs *needs)
{
    uint64_t *copies = arguments->words + needs->argument_bytes / sizeof *copies - needs->biased_count;
    for (size_t i = 0; i < needs->biased_count; i++)
        copies[i] = arguments->words[needs->biased[i]] + arguments->header.bias;
}

bool tw_context_launch(tw_context *context, uint32_t stream, const tw_launch *launch, tw_error *error)
{
    if (!tw_context_usable(context, error) || !check_shape(launch, error) ||
        !check_grid_and_parameters(launch, error) || !allow_cooperation(context, launch, error) ||
        !provide_heap(context, launch, error) || !tw_table_refresh(context, error))
        return false;
    tw_variant *variant = tw_variant_get(context, launch, error);
    if (!variant || (variant->shape.relaying && !tw_signals_refresh(context, error)))
        return false;
    const tw_launch_needs *needs = &variant->needs;
    uint64_t most = most_groups(context, launch, needs);
    if (!tw_scratch_reserve(context, needs->scratch_bytes * most, error))
        return false;

    kernel_arguments arguments;
    memset(&arguments, 0, needs->argument_bytes);
    arguments.header = (tw_launch_header){
        .bias = bias_for(context, launch->kernel->program),
        .variables = tw_program_variables(context, launch->kernel->program),
        .log = context->log.address,
        .parameters = context->parameters.address,
        .scratch = context->scratch.address,
        .grid_x = launch->grid[0],
        .grid_y = (uint16_t)launch->grid[1],
        .grid_z = (uint16_t)launch->grid[2],
        .dynamic_shared = launch->dynamic_shared,
        .is_cooperative = launch->is_cooperative,
    };
    // The context has one scratch, one parameter memory and one grid barrier, so their users take turns in
    // stream 0.
    size_t size = launch->kernel->info.parameter_bytes;
    bool in_memory = needs->flags & TW_NEEDS_PARAMETERS_IN_MEMORY;
    bool uploaded = in_memory && context->parameters.size;
    if (uploaded)
        tw_write_bytes(context, 0, (tw_place){&context->parameters, 0}, launch->parameters, size);
    if (size)
        memcpy(arguments.parameters, launch->parameters, TW_MIN(size, sizeof arguments.parameters));
    add_biased_copies(&arguments, needs);
    bool takes_turn = uploaded || needs->scratch_bytes || launch->is_cooperative;
    dispatch_pieces(context, takes_turn ? 0 : stream, launch, variant, &arguments, most);
    return tw_context_usable(context, error);
}
