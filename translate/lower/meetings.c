// A subgroup operation acts on the lanes that are there. CUDA's waits for the rest of its mask, who may come
// to another such instruction, or to this one in a later turn of a loop. This finds where that could happen.
#include "translate/ir/flow.h"
#include "translate/lower/sync.h"

enum {
    // Further constant masks count as unknown ones, which keeps the search linear.
    MAX_CONSTANT_MASKS = 16,
    SEARCH_DEPTH = 4
};

// The operations so far that have one kind and one mask.
typedef struct kin {
    tw_op op;
    const tw_value *mask; // NULL if it is not a constant
    tw_block *arm;        // of the last, which lies within those of the others
} kin;

typedef struct tw_meetings {
    tw_list(kin) kins;
} meetings;

static bool dominates(tw_block *above, tw_block *below)
{
    return tw_common_dominator(above, below) == above;
}

// By block id: the nearest dominator that some lanes of a warp may go round, or else the entry. Lanes that
// only go on to exit do not count, since nobody waits for them.
static tw_block **find_arms(tw_ir *ir, const tw_spreads *divergence)
{
    const bool *leads = tw_find_those_before(ir, tw_is_warp_op);
    tw_block **arms = tw_new(ir->arena, tw_block *, ir->block_count);
    tw_each (i, ir->blocks) {
        tw_block *block = ir->blocks.at[i];
        const tw_block *above = block->forward.dominator;
        const bool is_optional = above && above->backward.dominator != block && above->condition &&
                                 divergence->values[above->condition->id] == TW_VARIES &&
                                 leads[above->next[0]->id] && leads[above->next[1]->id];
        arms[block->id] = !above || is_optional ? block : arms[above->id];
    }
    return arms;
}

// Whether the mask names only lanes that were seen in this arm.
static bool is_all_here(tw_block *const *arms, const tw_value *mask, const tw_block *arm, unsigned depth)
{
    if (mask->op == TW_ACTIVE_MASK)
        return arms[mask->block->id] == arm;
    if (!depth || (mask->op != TW_BALLOT && mask->op != TW_AND))
        return false;
    return is_all_here(arms, mask->arg[0], arm, depth - 1) ||
           (mask->op == TW_AND && is_all_here(arms, mask->arg[1], arm, depth - 1));
}

// Lanes meet only in operations of one kind with equal masks. An earlier one may be waiting for lanes that
// come to this one, unless they all went through its arm.
static bool may_be_awaited(tw_ir *ir, const tw_value *value, tw_block *arm)
{
    tw_region *region = value->block->region;
    meetings *m = region->meetings = region->meetings ? region->meetings : tw_new(ir->arena, meetings, 1);
    const bool is_known = value->arg[0]->op == TW_CONST && m->kins.count < MAX_CONSTANT_MASKS;
    const tw_value *mask = is_known ? value->arg[0] : NULL;
    bool is_listed = false;
    tw_each (i, m->kins) {
        kin *other = &m->kins.at[i];
        if (other->op != value->op || (mask && other->mask && mask != other->mask))
            continue;
        if (!dominates(other->arm, arm))
            return true;
        if (other->mask == mask)
            other->arm = arm;
        is_listed |= other->mask == mask;
    }
    if (!is_listed)
        tw_push(ir->arena, m->kins, (kin){value->op, mask, arm});
    return false;
}

// A mask that is made within the turn names the lanes that came.
static bool may_be_skipped_for_a_turn(const tw_value *value, tw_block *arm)
{
    const tw_block *mask_home = value->arg[0]->block;
    for (const tw_loop *loop = value->block->loop; loop && !(mask_home && tw_loop_contains(loop, mask_home));
         loop = loop->parent)
        if (!dominates(arm, loop->latch))
            return true;
    return false;
}

void tw_find_late_meetings(tw_ir *ir, const tw_spreads *divergence)
{
    tw_block *const *arms = find_arms(ir, divergence);
    tw_each (i, ir->blocks) {
        tw_block *block = ir->blocks.at[i], *arm = arms[block->id];
        tw_each_value (value, block) {
            if (!tw_is_warp_op(value) || value->op == TW_MMA || !value->arg[0] || value->imm ||
                block->region->emulates_warps || is_all_here(arms, value->arg[0], arm, SEARCH_DEPTH))
                continue;
            block->region->emulates_warps =
                may_be_skipped_for_a_turn(value, arm) || may_be_awaited(ir, value, arm);
        }
    }
}
