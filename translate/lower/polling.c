// Finds the loops that may wait for another thread: those that watch memory, and leave on what they see.
#include "translate/ir/flow.h"
#include "translate/lower/sync.h"

enum {
    SEARCH_DEPTH = 8
};

// Whether `value` is computed from something that `loop` carries from one turn to the next.
static bool moves_on(const tw_value *value, const tw_loop *loop, bool follows_loads, unsigned depth)
{
    if (!value->block || !tw_loop_contains(loop, value->block))
        return false;
    if (value->op == TW_GET)
        return value->block == loop->header;
    tw_each_arg (a, value)
        if (depth && (follows_loads || value->op != TW_LOAD) &&
            moves_on(value->arg[a], loop, follows_loads, depth - 1))
            return true;
    return false;
}

// By loop id: whether it holds this operation.
static bool *find_loops_with(tw_ir *ir, tw_op op)
{
    bool *has_it = tw_new(ir->arena, bool, ir->loop_count);
    tw_each (i, ir->blocks)
        tw_each_value (value, ir->blocks.at[i])
            for (const tw_loop *loop = value->op == op ? value->block->loop : NULL; loop; loop = loop->parent)
                has_it[loop->id] = true;
    return has_it;
}

void tw_relax_fenced_loads(tw_ir *ir)
{
    const bool *has_fence = find_loops_with(ir, TW_FENCE), *has_barrier = find_loops_with(ir, TW_BARRIER);
    tw_each (i, ir->blocks) {
        tw_each_value (value, ir->blocks.at[i]) {
            if (value->op != TW_LOAD || value->access.order != TW_PLAIN || value->access.space > TW_SHARED)
                continue;
            // At a barrier, whoever is to write gets a turn anyway.
            for (const tw_loop *loop = value->block->loop; loop && !has_barrier[loop->id];
                 loop = loop->parent)
                if (has_fence[loop->id] && !moves_on(value->arg[0], loop, true, SEARCH_DEPTH))
                    value->access.order = TW_RELAXED;
        }
    }
}

static bool watches(const tw_value *value)
{
    if (!tw_is_access(value) || value->access.space == TW_LOCAL || value->access.never_waits ||
        !value->block->loop)
        return false;
    if (value->op != TW_ATOMIC)
        return value->op == TW_LOAD && value->access.order >= TW_RELAXED;
    // A lock-free update tries again with what it saw, and a hash table with the next slot. Neither waits.
    if (value->access.atomic == TW_ATOMIC_CAS)
        return !moves_on(value->arg[2], value->block->loop, false, SEARCH_DEPTH) &&
               !moves_on(value->arg[0], value->block->loop, false, SEARCH_DEPTH);
    // Nor does a counter that hands out work.
    const tw_value *step = value->arg[1];
    const bool counts_up =
        value->access.atomic == TW_ATOMIC_ADD && step->op == TW_CONST && step->imm && step->imm <= INT32_MAX;
    return value->uses && !counts_up && value->access.atomic != TW_ATOMIC_INC;
}

// Marks what depends on something watched. Local memory is not followed, so all of it may.
static tw_spread depends_on_watching(const tw_ir *ir, const tw_value *value, tw_spread inherited,
                                     const tw_spreads *so_far)
{
    (void)ir;
    (void)so_far;
    return watches(value) || (value->op == TW_LOAD && value->access.space == TW_LOCAL) ? TW_VARIES
                                                                                       : inherited;
}

uint8_t *tw_find_polling_loops(tw_ir *ir, const tw_spreads *divergence)
{
    uint8_t *polling = tw_new(ir->arena, uint8_t, ir->loop_count);
    bool *is_watching = tw_new(ir->arena, bool, ir->loop_count);
    tw_each (i, ir->blocks)
        tw_each_value (value, ir->blocks.at[i])
            for (const tw_loop *loop = watches(value) ? value->block->loop : NULL; loop; loop = loop->parent)
                is_watching[loop->id] = true;
    const tw_spreads dependence = tw_propagate(ir, depends_on_watching);
    tw_each (i, ir->blocks) {
        const tw_block *block = ir->blocks.at[i];
        if (!block->condition || !dependence.values[block->condition->id])
            continue;
        const uint8_t level = TW_MAX(divergence->values[block->condition->id], TW_SAME_IN_WARP);
        for (const tw_loop *loop = block->loop; loop; loop = loop->parent)
            if (is_watching[loop->id] &&
                !(tw_loop_contains(loop, block->next[0]) && tw_loop_contains(loop, block->next[1])))
                polling[loop->id] = TW_MAX(polling[loop->id], level);
    }
    return polling;
}
