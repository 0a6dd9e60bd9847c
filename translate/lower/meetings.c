// A subgroup operation acts on the lanes that are there. CUDA's waits for the rest of its mask, who may come
// to another such instruction, or to this one in a later turn of a loop. This finds where that could happen.
#include "translate/ir/flow.h"
#include "translate/lower/sync.h"

// Whether only some lanes of a warp may get from `fork`, which dominates `block`, to there.
static bool is_optional(const tw_spreads *divergence, const tw_block *block, const tw_block *fork)
{
    for (; block != fork; block = block->forward.dominator) {
        const tw_block *above = block->forward.dominator;
        if (above->condition && divergence->values[above->condition->id] == TW_VARIES &&
            above->backward.dominator != block)
            return true;
    }
    return false;
}

static bool are_alternatives(const tw_spreads *divergence, const tw_value *first, const tw_value *second)
{
    if (first->arg[0] != second->arg[0])
        return false;
    const tw_block *fork = tw_common_dominator(first->block, second->block);
    return is_optional(divergence, first->block, fork) && is_optional(divergence, second->block, fork);
}

// A mask that is made within the turn names the lanes that came.
static bool may_be_skipped_for_a_turn(const tw_spreads *divergence, const tw_value *value)
{
    const tw_block *mask_home = value->arg[0]->block;
    for (const tw_loop *loop = value->block->loop; loop && !(mask_home && tw_loop_contains(loop, mask_home));
         loop = loop->parent)
        if (is_optional(divergence, value->block, tw_common_dominator(value->block, loop->latch)))
            return true;
    return false;
}

void tw_find_late_meetings(tw_ir *ir, const tw_spreads *divergence)
{
    const tw_value *last = NULL;
    tw_each (i, ir->blocks) {
        tw_block *block = ir->blocks.at[i];
        tw_each_value (value, block) {
            if (!tw_is_warp_op(value) || !value->arg[0] || divergence->blocks[block->id] != TW_VARIES ||
                block->region->emulates_warps)
                continue;
            block->region->emulates_warps = may_be_skipped_for_a_turn(divergence, value) ||
                                            (last && are_alternatives(divergence, last, value));
            last = value;
        }
    }
}
