#include "translate/front/kernel.h"

#include "translate/front/calls.h"

enum {
    // Several times what CUDA would give, since our frames also hold what a call must preserve.
    STACK_FACTOR = 8,
    SMALLEST_STACK = 16 << 10
};

static bool build(tw_ir *ir, const tw_module *module, const tw_function *root, bool is_checking,
                  tw_error *error)
{
    tw_calls calls = {.is_checking = is_checking,
                      .stack_top = tw_variable_new(ir, TW_I32),
                      .local_limit = tw_variable_new(ir, TW_I32)};
    tw_front f = {
        .ir = ir, .module = module, .error = error, .calls = &calls, .carry = tw_variable_new(ir, TW_BOOL)};
    f.clock = tw_variable_from(ir, I64(0));
    ir->parameter_bytes = root->info.parameter_bytes;
    if (!tw_plan_calls(&f, root))
        return false;
    tw_block *start = ir->here = tw_block_new(ir);
    tw_expand(&f, calls.all.at[0]->body, (tw_values){0});
    tw_jump(ir, ir->exit);

    const uint64_t own_bytes = tw_align_up(calls.frame_size, TW_STACK_ALIGNMENT);
    uint64_t local_bytes = own_bytes + tw_build_routines(&f);
    if (error->status)
        return false;
    if (local_bytes > TW_MAX_LOCAL_BYTES)
        return tw_fail(error, TW_NOT_SUPPORTED, "a thread needs more than 512 KiB of local memory");
    const uint64_t stack_bytes = tw_align_up(ir->shape.stack_limit, TW_STACK_ALIGNMENT) * STACK_FACTOR;
    if (calls.is_recursive || calls.allocates)
        local_bytes = TW_MIN(local_bytes + TW_MAX(stack_bytes, SMALLEST_STACK), TW_MAX_LOCAL_BYTES);
    ir->local_bytes = (uint32_t)local_bytes;
    ir->here = ir->entry;
    SET(calls.stack_top, I32(own_bytes));
    SET(calls.local_limit, I32(local_bytes));
    tw_jump(ir, start);
    return true;
}

bool tw_build_kernel(tw_ir *ir, const tw_module *module, const tw_function *kernel, tw_error *error)
{
    if (kernel->needs_cluster)
        return tw_fail(error, TW_NOT_SUPPORTED, "it needs clusters of several blocks");
    return build(ir, module, kernel, false, error);
}

bool tw_check_function(tw_ir *ir, const tw_module *module, const tw_function *function, tw_error *error)
{
    return build(ir, module, function, true, error);
}
