// The pipeline from a kernel's PTX to a device's language.
#include "translate/translate.h"

#include "translate/front/kernel.h"
#include "translate/ir/passes.h"
#include "translate/lower/lower.h"
#include "translate/print/structure.h"

// For building a kernel only to learn about it.
static const tw_shape any_shape = {.block = {TW_MAX_BLOCK_THREADS, 1, 1}};

static const tw_function *find_kernel(const tw_module *module, const char *name, tw_error *error)
{
    const tw_symbol *symbol = tw_map_get(&module->exported, name, strlen(name));
    error->status = TW_OK;
    if (symbol && symbol->function && symbol->function->is_kernel)
        return symbol->function;
    tw_error_set(error, TW_NOT_FOUND, "the module has no kernel '%.200s'", name);
    return NULL;
}

static bool blame(const tw_function *function, tw_error *error)
{
    const tw_error cause = *error;
    return tw_fail(error, cause.status, "%s '%.*s': %.780s", function->is_kernel ? "kernel" : "function",
                   TW_WORD(function->symbol->name), cause.message);
}

bool tw_module_check(const tw_module *module, tw_error *error)
{
    const tw_caps caps = tw_caps_typical(TW_SPIRV);
    tw_each (i, module->functions) {
        tw_arena arena = {0};
        tw_ir ir;
        error->status = TW_OK;
        tw_ir_init(&ir, &arena, &caps, &any_shape);
        tw_check_function(&ir, module, module->functions.at[i], error);
        tw_arena_free(&arena);
        if (error->status == TW_INVALID_PTX)
            return blame(module->functions.at[i], error);
    }
    error->status = TW_OK;
    return true;
}

bool tw_kernel_describe(const tw_module *module, const char *name, tw_kernel_info *info, tw_error *error)
{
    const tw_function *kernel = find_kernel(module, name, error);
    if (!kernel)
        return false;
    const tw_caps caps = tw_caps_typical(TW_SPIRV);
    tw_arena arena = {0};
    tw_ir ir;
    tw_ir_init(&ir, &arena, &caps, &any_shape);
    const bool is_built = tw_build_kernel(&ir, module, kernel, error);
    *info = kernel->info;
    info->shared_bytes = ir.shared_bytes;
    info->local_bytes = ir.local_bytes;
    info->uses_heap = ir.needs.flags & TW_NEEDS_HEAP;
    info->syncs_grid = ir.needs.flags & TW_NEEDS_GRID_BARRIER;
    info->may_signal = is_built && tw_may_signal(&ir);
    info->constant_bytes = (uint32_t)module->constant_size;
    tw_arena_free(&arena);
    return is_built || blame(kernel, error);
}

static bool is_sound(tw_ir *ir, const char *pass, unsigned options, tw_error *error)
{
    tw_error fault;
    if (!(options & TW_VALIDATE) || tw_validate(ir, &fault))
        return true;
    return tw_fail(error, TW_UNKNOWN, "a fault in the translator: after %s, %.200s", pass, fault.message);
}

static bool lower(tw_ir *ir, unsigned options, tw_error *error)
{
#define PASS(call) ((call), is_sound(ir, #call, options, error))
    return is_sound(ir, "building", options, error) && PASS(tw_promote(ir)) && PASS(tw_fuse(ir)) &&
           PASS(tw_lower_spaces(ir)) && PASS(tw_simplify(ir)) && tw_mark_releases(ir, error) &&
           tw_lower_sync(ir, error) && is_sound(ir, "tw_lower_sync", options, error) &&
           PASS(tw_lower_signals(ir)) && PASS(tw_lower_overflow(ir)) && PASS(tw_lower_tiles(ir)) &&
           PASS(tw_lower_threads(ir)) && PASS(tw_lower_memory(ir)) && PASS(tw_lower_leftovers(ir)) &&
           PASS(tw_lower_integers(ir)) && PASS(tw_lower_floats(ir));
#undef PASS
}

static bool print(tw_ir *ir, unsigned options, tw_text *code, tw_error *error)
{
    tw_nodes nodes = {0};
    if (options & TW_PRINT_IR) {
        tw_print_ir(ir, code);
        return true;
    }
    if (!tw_structure(ir, &nodes, error))
        return false;
    (ir->caps.language == TW_SPIRV ? tw_print_spirv : tw_print_opencl)(ir, &nodes, code);
    return true;
}

static bool is_possible(const tw_shape *shape, tw_error *error)
{
    uint64_t threads = 1;
    for (int axis = 0; axis < 3; axis++)
        threads *= TW_MIN(shape->block[axis], UINT16_MAX);
    if (!threads || threads > TW_MAX_BLOCK_THREADS || shape->dynamic_shared > TW_MAX_SHARED * 2)
        return tw_fail(error, TW_INVALID_VALUE,
                       "a block has 1 to 1024 threads, and up to 163 KiB of shared memory");
    return true;
}

bool tw_translate(const tw_module *module, const char *kernel, const tw_shape *shape, const tw_caps *caps,
                  unsigned options, tw_translation *result, tw_error *error)
{
    const tw_function *function = find_kernel(module, kernel, error);
    *result = (tw_translation){0};
    if (!function)
        return false;
    if (!is_possible(shape, error))
        return blame(function, error);
    tw_arena arena = {0};
    tw_ir ir;
    tw_ir_init(&ir, &arena, caps, shape);
    const bool is_done = tw_build_kernel(&ir, module, function, error) && lower(&ir, options, error) &&
                         print(&ir, options, &result->code, error);
    result->needs = ir.needs;
    result->needs.group_threads = ir.threads;
    tw_arena_free(&arena);
    // Only lowering shows whether the warps have to be emulated, and then their products have to be as well.
    if (ir.has_stranded_product) {
        tw_caps without = *caps;
        tw_caps_set(&without, TW_HAS_MATRICES, false);
        return tw_translate(module, kernel, shape, &without, options, result, error);
    }
    return is_done || blame(function, error);
}
