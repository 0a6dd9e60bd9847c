// Which values and branches can differ between the threads of a block, or of a warp.
#include "translate/ir/passes.h"

static bool raise_to(uint8_t *level, unsigned at_least)
{
    if (*level >= at_least)
        return false;
    *level = (uint8_t)at_least;
    return true;
}

static bool visit_value(const tw_ir *ir, const tw_value *value, tw_spread_rule *rule, tw_spreads *spreads)
{
    uint8_t level = value->op == TW_GET ? spreads->variables[value->variable->id] : 0;
    tw_each_arg (a, value)
        raise_to(&level, spreads->values[value->arg[a]->id]);
    if (value->op != TW_SET)
        return raise_to(&spreads->values[value->id], rule(ir, value, level, spreads));
    raise_to(&level, spreads->blocks[value->block->id]);
    return raise_to(&spreads->variables[value->variable->id], level);
}

// Raises the blocks whose running this block's branch decides.
static void visit_branch(const tw_block *block, uint8_t level, tw_spreads *spreads)
{
    for (unsigned s = 0; s < tw_successors(block); s++)
        for (tw_block *next = block->next[s]; next && next != block->backward.dominator;
             next = next->backward.dominator)
            raise_to(&spreads->blocks[next->id], level);
}

tw_spreads tw_propagate(tw_ir *ir, tw_spread_rule *rule)
{
    tw_spreads spreads = {tw_new(ir->arena, uint8_t, ir->value_count),
                          tw_new(ir->arena, uint8_t, ir->variable_count),
                          tw_new(ir->arena, uint8_t, ir->block_count)};
    uint8_t *branches = tw_new(ir->arena, uint8_t, ir->block_count);
    tw_each (i, ir->leaves)
        visit_value(ir, ir->leaves.at[i], rule, &spreads);
    for (bool changed = true; changed;) {
        changed = false;
        tw_each (i, ir->blocks) {
            const tw_block *block = ir->blocks.at[i];
            tw_each_value (value, block)
                changed |= visit_value(ir, value, rule, &spreads);
            uint8_t level = spreads.blocks[block->id];
            if (block->condition)
                raise_to(&level, spreads.values[block->condition->id]);
            if (raise_to(&branches[block->id], level)) {
                visit_branch(block, level, &spreads);
                changed = true;
            }
        }
    }
    return spreads;
}

static bool is_warp_multiple(const tw_value *x, const tw_spreads *so_far)
{
    if (x->op == TW_CONST)
        return x->imm % TW_WARP_LANES == 0;
    if (so_far->values[x->id] == TW_VARIES || !x->arg[1] || x->arg[1]->op != TW_CONST)
        return false;
    return (x->op == TW_MUL && x->arg[1]->imm % TW_WARP_LANES == 0) ||
           (x->op == TW_SHL && x->arg[1]->imm >= 5);
}

// Whether `x` is the lane's number plus a multiple of 32 that its warp agrees on.
static bool counts_lanes(const tw_value *x, const tw_spreads *so_far, unsigned depth)
{
    if (x->op == TW_THREAD || !depth)
        return x->op == TW_THREAD;
    if (x->op == TW_ZEXT || x->op == TW_SEXT ||
        (x->op == TW_AND && x->arg[1]->op == TW_CONST && x->arg[1]->imm % TW_WARP_LANES == TW_WARP_LANES - 1))
        return counts_lanes(x->arg[0], so_far, depth - 1);
    if (x->op != TW_ADD && x->op != TW_SUB)
        return false;
    return (is_warp_multiple(x->arg[1], so_far) && counts_lanes(x->arg[0], so_far, depth - 1)) ||
           (x->op == TW_ADD && is_warp_multiple(x->arg[0], so_far) &&
            counts_lanes(x->arg[1], so_far, depth - 1));
}

// Whether the operation drops the lane from a thread's number, as `tid / 32` and `tid < 64` do.
static bool drops_lane(const tw_value *value, const tw_spreads *so_far)
{
    enum {
        SEARCH_DEPTH = 6
    };
    const tw_value *x = value->arg[0], *y = value->arg[1];
    if (!y)
        return false;
    const bool is_less = value->op == TW_ULT || value->op == TW_SLT;
    if (is_less && x->op == TW_CONST)
        return x->imm % TW_WARP_LANES == TW_WARP_LANES - 1 && counts_lanes(y, so_far, SEARCH_DEPTH);
    if (y->op != TW_CONST || !counts_lanes(x, so_far, SEARCH_DEPTH))
        return false;
    if (value->op == TW_SHR || value->op == TW_SAR)
        return y->imm >= 5;
    return (is_less || value->op == TW_AND || value->op == TW_UDIV) && y->imm % TW_WARP_LANES == 0;
}

tw_spread tw_divergence(const tw_ir *ir, const tw_value *value, tw_spread inherited, const tw_spreads *so_far)
{
    const tw_spread here = value->block ? so_far->blocks[value->block->id] : TW_SAME_IN_BLOCK;
    switch (value->op) {
    case TW_THREAD:
        return ir->threads > 1 ? TW_VARIES : TW_SAME_IN_BLOCK;
    case TW_ATOMIC:
    case TW_CLOCK:
    case TW_MMA:
        return TW_VARIES;
    case TW_LOAD:
        if (value->access.space == TW_LOCAL || value->access.space == TW_GENERIC)
            return TW_VARIES;
        return value->access.order >= TW_RELAXED ? TW_MAX(inherited, TW_SAME_IN_WARP) : inherited;
    case TW_ACTIVE_MASK:
        return TW_MAX(here, TW_SAME_IN_WARP);
    case TW_BALLOT:
        return TW_MAX(so_far->values[value->arg[0]->id], TW_SAME_IN_WARP);
    case TW_SHUFFLE:
        return so_far->values[value->arg[2]->id] == TW_VARIES ? TW_VARIES : TW_SAME_IN_WARP;
    default:
        return inherited == TW_VARIES && drops_lane(value, so_far) ? TW_SAME_IN_WARP : inherited;
    }
}
