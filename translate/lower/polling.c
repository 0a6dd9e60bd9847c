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

// Whether each turn of the loop computes `value` from the same registers and the same places in memory.
static bool stays(const tw_value *value, const tw_loop *loop, unsigned depth)
{
    if (!value->block || !tw_loop_contains(loop, value->block) || !depth)
        return true;
    if (value->op == TW_GET || value->op == TW_ATOMIC ||
        (value->op == TW_LOAD && value->access.space == TW_LOCAL))
        return false;
    tw_each_arg (a, value)
        if (!stays(value->arg[a], loop, depth - 1))
            return false;
    return true;
}

static bool is_exchange(const tw_value *value)
{
    return value->op == TW_ATOMIC && value->access.atomic == TW_ATOMIC_EXCHANGE;
}

// By value id: whether the address of an exchange is computed from it. A choice's condition does not count.
static bool *find_exchange_addresses(tw_ir *ir)
{
    bool *is_marked = tw_new(ir->arena, bool, ir->value_count);
    tw_values *sources = tw_new(ir->arena, tw_values, ir->variable_count), work = {0};
    tw_each (i, ir->blocks) {
        tw_each_value (value, ir->blocks.at[i]) {
            if (value->op == TW_SET)
                tw_push(ir->arena, sources[value->variable->id], value->arg[0]);
            else if (is_exchange(value))
                tw_push(ir->arena, work, value->arg[0]);
        }
    }
    while (work.count) {
        const tw_value *value = work.at[--work.count];
        if (is_marked[value->id] || value->type == TW_BOOL)
            continue;
        is_marked[value->id] = true;
        for (tw_values *set = value->op == TW_GET ? &sources[value->variable->id] : NULL; set && set->count;)
            tw_push(ir->arena, work, set->at[--set->count]);
        tw_each_arg (a, value)
            if (!tw_is_access(value))
                tw_push(ir->arena, work, value->arg[a]);
    }
    return is_marked;
}

// An exchange that goes from place to place, and finds in each where to exchange next, takes a graph apart.
// A lock only tests what it finds, and a mailbox stays where it is.
static void excuse_walks(tw_ir *ir)
{
    const bool *leads_on = find_exchange_addresses(ir);
    tw_each (i, ir->blocks)
        tw_each_value (value, ir->blocks.at[i])
            if (is_exchange(value) && leads_on[value->id] && value->block->loop)
                value->access.never_waits |= !stays(value->arg[0], value->block->loop, SEARCH_DEPTH);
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
    excuse_walks(ir);
    tw_each (i, ir->blocks) {
        tw_each_value (value, ir->blocks.at[i]) {
            if (!watches(value))
                continue;
            for (const tw_loop *loop = value->block->loop; loop; loop = loop->parent)
                is_watching[loop->id] = true;
            // Even if no exit depends on it, for one thread may tell the others through shared memory.
            if (value->access.space <= TW_GLOBAL)
                ir->needs.flags |= TW_NEEDS_HOST_WRITES;
        }
    }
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
