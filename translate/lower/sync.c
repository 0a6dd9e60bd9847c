// Decides how a kernel's threads can wait for each other on this device.
#include "translate/lower/sync.h"

#include "translate/ir/flow.h"

typedef struct plan {
    tw_spreads divergence;
    uint8_t *polling;
    bool emulates_warps, takes_turns;
} plan;

static bool is_warp_op(const tw_value *value)
{
    return value->op >= TW_WARP_SYNC && value->op <= TW_ACTIVE_MASK;
}

static bool involves_others(const tw_ir *ir)
{
    tw_each (i, ir->blocks)
        tw_each_value (value, ir->blocks.at[i])
            if (value->op >= TW_BARRIER || (tw_is_access(value) && value->access.order >= TW_RELAXED))
                return true;
    return false;
}

static bool is_polling(const plan *p, const tw_block *block)
{
    for (const tw_loop *loop = block->loop; loop; loop = loop->parent)
        if (p->polling[loop->id])
            return true;
    return false;
}

// Lanes that move in step would spin for ever on one that stands still.
static bool needs_turns(const tw_ir *ir, const plan *p)
{
    tw_each (i, ir->blocks) {
        const tw_block *block = ir->blocks.at[i];
        if (!block->loop || block->loop->header != block || !p->polling[block->loop->id])
            continue;
        if (!tw_has(&ir->caps, TW_HAS_WARP32) || !tw_has(&ir->caps, TW_HAS_INDEPENDENT_LANES) ||
            p->polling[block->loop->id] == TW_VARIES)
            return true;
    }
    return false;
}

static bool reaches(tw_ir *ir, const tw_block *from, const tw_block *to, const tw_block **reached_from)
{
    reached_from[from->id] = from;
    for (uint32_t i = from->forward.order - 1; ir->blocks.at[i] != to; i++)
        for (unsigned s = 0;
             reached_from[ir->blocks.at[i]->id] == from && s < tw_successors(ir->blocks.at[i]); s++)
            reached_from[ir->blocks.at[i]->next[s]->id] = from;
    return reached_from[to->id] == from;
}

// CUDA lets lanes meet at two different instructions, one in each arm of a branch. A subgroup cannot.
static bool meets_across_branches(tw_ir *ir, const plan *p)
{
    const tw_block **reached_from = tw_new(ir->arena, const tw_block *, ir->block_count);
    const tw_value *last = NULL;
    tw_each (i, ir->blocks) {
        tw_block *block = ir->blocks.at[i];
        tw_each_value (value, block) {
            if (!is_warp_op(value) || !value->arg[0] || p->divergence.blocks[block->id] != TW_VARIES)
                continue;
            if (last && last->block != block && last->arg[0] == value->arg[0] &&
                value->arg[0]->op == TW_CONST && !reaches(ir, last->block, block, reached_from)) {
                const tw_value *condition = tw_common_dominator(last->block, block)->condition;
                if (!condition || p->divergence.values[condition->id] == TW_VARIES)
                    return true;
            }
            last = value;
        }
    }
    return false;
}

static bool counts_on_step(const plan *p, const tw_value *value)
{
    return tw_is_access(value) && value->access.order == TW_VOLATILE && value->access.space == TW_SHARED &&
           !is_polling(p, value->block);
}

static bool fits_real_barriers(const tw_ir *ir, const plan *p)
{
    bool *is_unconditional = tw_new(ir->arena, bool, ir->block_count);
    for (const tw_block *block = ir->entry; block; block = block->backward.dominator)
        is_unconditional[block->id] = !block->loop;
    tw_each (i, ir->blocks) {
        const tw_block *block = ir->blocks.at[i];
        if (is_unconditional[block->id] || (tw_has(&ir->caps, TW_HAS_NESTED_BARRIERS) &&
                                            p->divergence.blocks[block->id] == TW_SAME_IN_BLOCK))
            continue;
        tw_each_value (value, block)
            if (value->op == TW_BARRIER ||
                (p->emulates_warps && (is_warp_op(value) || counts_on_step(p, value))))
                return false;
    }
    return !p->takes_turns;
}

static void add_yields(tw_ir *ir, const plan *p)
{
    tw_each (i, ir->blocks) {
        tw_block *block = ir->blocks.at[i];
        tw_value yield = {.op = TW_YIELD, .type = TW_I32, .arg = {I32(-1)}, .imm = TW_WAIT_STEP},
                 *before = NULL;
        tw_each_value (value, block) {
            if (counts_on_step(p, value))
                tw_insert(ir, block, before, yield);
            before = value;
        }
        yield.imm = TW_WAIT_TURN;
        if (block->loop && block->loop->latch == block && p->polling[block->loop->id])
            tw_insert(ir, block, NULL, yield);
    }
}

static tw_value *yield_at_barrier(tw_ir *ir, tw_value *value, void *user)
{
    (void)user;
    if (value->op != TW_YIELD)
        return NULL;
    tw_effect(ir, TW_BARRIER, NULL);
    return AND(tw_existing_lanes(ir), value->arg[0]);
}

static void clear_control(tw_ir *ir, uint32_t bytes)
{
    tw_block *start = ir->entry;
    ir->here = ir->entry = tw_block_new(ir);
    tw_block *skip = tw_if(ir, EQ(THREAD(), 0));
    for (uint32_t offset = 0; offset < bytes; offset += 4)
        tw_store(ir, TW_CONTROL_WORD, I32(offset), I32(0));
    tw_end(ir, skip);
    tw_effect(ir, TW_BARRIER, NULL);
    tw_jump(ir, start);
}

bool tw_lower_sync(tw_ir *ir, tw_error *error)
{
    if (!involves_others(ir))
        return true;
    tw_lower_named_barriers(ir);
    if (!tw_find_loops(ir, error))
        return false;
    tw_find_dominators(ir);
    tw_find_post_dominators(ir);
    plan p = {.divergence = tw_propagate(ir, tw_divergence)};
    p.polling = tw_find_polling_loops(ir, &p.divergence);
    p.takes_turns = needs_turns(ir, &p);
    p.emulates_warps = !tw_has(&ir->caps, TW_HAS_WARP32) || p.takes_turns || meets_across_branches(ir, &p);
    const bool needs_rounds = !fits_real_barriers(ir, &p);
    const uint32_t stamps = needs_rounds ? tw_control_words(ir, 2) : 0, zeroed_bytes = ir->control_bytes;
    if (p.emulates_warps) {
        add_yields(ir, &p);
        tw_emulate_warps(ir);
    } else {
        ir->needs.flags |= TW_NEEDS_WARP32;
    }
    if (needs_rounds)
        tw_run_in_rounds(ir, stamps);
    else
        tw_rewrite(ir, yield_at_barrier, NULL);
    if (zeroed_bytes)
        clear_control(ir, zeroed_bytes);
    tw_order_blocks(ir);
    return true;
}
