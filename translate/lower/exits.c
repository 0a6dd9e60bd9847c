// Keeps threads that return before the barriers going to the end, so that all reach each barrier together and
// the kernel needs no rounds. From its return on, such a thread touches no memory, but for loads that the
// whole block makes alike, and leaves at once each loop that the block does not go round together.
//
// A block whose threads have all returned ends there, so those loads and loops are ones that a live thread
// has too.
#include "translate/ir/flow.h"
#include "translate/lower/sync.h"

typedef struct early_exit {
    tw_block *block, *away, *onward;
    tw_value *condition;
    unsigned side;       // of `away`
    const bool *is_away; // by block id: only that way leads there
} early_exit;

typedef struct keeper {
    tw_list(early_exit) exits;
    tw_spreads divergence; // were the exits not there
    bool *is_later;        // by block id: a thread may come here after its return
    uint32_t block_count;  // before any was added
    tw_variable *is_alive;
} keeper;

static bool only_ends(const tw_ir *ir, const tw_block *block)
{
    for (uint32_t steps = ir->blocks.count; steps && block != ir->exit && !block->first && !block->condition;
         steps--)
        block = block->next[0];
    return block == ir->exit;
}

static const bool *find_dominated(const tw_ir *ir, const tw_block *top)
{
    bool *is_below = tw_new(ir->arena, bool, ir->block_count);
    tw_each (i, ir->blocks) {
        const tw_block *block = ir->blocks.at[i];
        is_below[block->id] = block == top || (block != ir->entry && is_below[block->forward.dominator->id]);
    }
    return is_below;
}

// Whether what starts at `away` runs only from there, and then ends the thread with its variables unchanged.
static bool is_way_out(const tw_ir *ir, const tw_block *away, const bool *is_away)
{
    if (only_ends(ir, away))
        return true;
    tw_each (i, ir->blocks) {
        tw_block *block = ir->blocks.at[i];
        if (!is_away[block->id])
            continue;
        for (unsigned s = 0; s < tw_successors(block); s++)
            if (!is_away[block->next[s]->id] && !only_ends(ir, block->next[s]))
                return false;
        tw_each_value (value, block)
            if (value->op == TW_SET)
                return false;
    }
    return away->previous.count == 1;
}

static bool is_barrier(const tw_value *value)
{
    return value->op == TW_BARRIER;
}

static void find_exits(tw_ir *ir, const tw_spreads *divergence, keeper *k)
{
    enum {
        MAX_EXITS = 4 // each costs a barrier
    };
    const bool *is_before = tw_find_those_before(ir, is_barrier);
    for (uint32_t i = 0, tried = 0; i < ir->blocks.count && tried < MAX_EXITS; i++) {
        tw_block *block = ir->blocks.at[i];
        if (!block->condition || block->loop || !divergence->values[block->condition->id] ||
            is_before[block->next[0]->id] == is_before[block->next[1]->id])
            continue;
        const unsigned side = is_before[block->next[0]->id];
        tried++;
        const bool *is_away = find_dominated(ir, block->next[side]);
        if (is_way_out(ir, block->next[side], is_away))
            tw_push(
                ir->arena, k->exits,
                (early_exit){block, block->next[side], block->next[!side], block->condition, side, is_away});
    }
}

static void set_exits(tw_ir *ir, const keeper *k, bool are_there)
{
    tw_each (i, k->exits) {
        const early_exit *e = &k->exits.at[i];
        e->block->condition = are_there ? e->condition : NULL;
        e->block->next[0] = are_there && !e->side ? e->away : e->onward;
        e->block->next[1] = !are_there ? NULL : e->side ? e->away : e->onward;
    }
    tw_order_blocks(ir);
    tw_find_dominators(ir);
}

static bool *find_later_blocks(const tw_ir *ir, const keeper *k)
{
    bool *is_later = tw_new(ir->arena, bool, ir->block_count);
    tw_each (i, k->exits)
        is_later[k->exits.at[i].onward->id] = true;
    // No exit is in a loop, so one pass in order finds all.
    tw_each (i, ir->blocks)
        for (unsigned s = 0; is_later[ir->blocks.at[i]->id] && s < tw_successors(ir->blocks.at[i]); s++)
            is_later[ir->blocks.at[i]->next[s]->id] = true;
    return is_later;
}

// A block that every turn of the loop passes, and from which it can be left.
static tw_block *find_gate(const tw_loop *loop)
{
    for (tw_block *block = loop->latch; block && tw_loop_contains(loop, block);
         block = block->forward.dominator)
        if (block->loop == loop && block->condition &&
            tw_loop_contains(loop, block->next[0]) != tw_loop_contains(loop, block->next[1]))
            return block;
    return NULL;
}

static bool starts_ragged_loop(const keeper *k, const tw_block *block)
{
    return k->is_later[block->id] && block->loop && block->loop->header == block &&
           k->divergence.blocks[block->id];
}

// Lanes that wait for each other must be able to tell one that has returned.
static bool can_keep(const tw_ir *ir, const keeper *k)
{
    tw_each (i, ir->blocks) {
        const tw_block *block = ir->blocks.at[i];
        if (starts_ragged_loop(k, block) && !find_gate(block->loop))
            return false;
        tw_each_value (value, block) {
            const bool may_wait = tw_is_warp_op(value) ||
                                  (value->op == TW_LOAD && value->access.order >= TW_RELAXED) ||
                                  (tw_is_access(value) && value->access.order == TW_VOLATILE);
            if (may_wait && k->is_later[block->id])
                return false;
        }
    }
    return true;
}

static bool would_help(const tw_ir *ir, const keeper *k)
{
    tw_each (i, k->exits)
        if (k->divergence.blocks[k->exits.at[i].block->id])
            return false;
    return !tw_has_divergent_barrier(ir, &k->divergence);
}

static tw_value *mask(tw_ir *ir, tw_value *value, void *user)
{
    const keeper *k = user;
    if (!tw_is_access(value) || value->block->id >= k->block_count || !k->is_later[value->block->id] ||
        (value->op == TW_LOAD && !k->divergence.blocks[value->block->id] && !k->divergence.values[value->id]))
        return NULL;
    tw_variable *result = value->op == TW_STORE ? NULL : tw_variable_from(ir, CONSTANT(value->type, 0));
    tw_block *skip = tw_if(ir, GET(k->is_alive));
    tw_value *access = tw_emit(ir, (tw_value){.op = value->op,
                                              .type = value->type,
                                              .access = value->access,
                                              .arg = {value->arg[0], value->arg[1], value->arg[2]}});
    if (result)
        SET(result, access);
    tw_end(ir, skip);
    return result ? GET(result) : access;
}

static void open_gate(tw_ir *ir, const keeper *k, tw_block *gate)
{
    ir->here = gate;
    gate->condition = tw_loop_contains(gate->loop, gate->next[0])
                          ? AND(gate->condition, GET(k->is_alive))
                          : OR(gate->condition, NOT(GET(k->is_alive)));
}

// The ways out of each exit lead to a block of their own, which joins the others.
static void rejoin(tw_ir *ir, const keeper *k, const early_exit *e, const bool *ends)
{
    tw_block *returned = tw_block_new(ir), *joined = tw_block_new(ir);
    e->block->next[!e->side] = joined;
    if (ends[e->away->id])
        e->block->next[e->side] = returned;
    tw_each (i, ir->blocks) {
        tw_block *block = ir->blocks.at[i];
        for (unsigned s = 0; !ends[block->id] && e->is_away[block->id] && s < tw_successors(block); s++)
            block->next[s] = ends[block->next[s]->id] ? returned : block->next[s];
    }
    ir->here = returned;
    SET(k->is_alive, BOOL(false));
    tw_jump(ir, joined);

    ir->here = joined;
    tw_value *any_alive = I32(tw_control_words(ir, 1));
    tw_block *skip = tw_if(ir, GET(k->is_alive));
    tw_store(ir, TW_CONTROL_FLAG, any_alive, I32(1));
    tw_end(ir, skip);
    tw_effect(ir, TW_BARRIER, NULL);
    tw_branch(ir, NE(tw_load(ir, TW_CONTROL_WORD, any_alive), 0), e->onward, ir->exit);
}

static void keep(tw_ir *ir, keeper *k)
{
    bool *ends = tw_new(ir->arena, bool, ir->block_count + 4 * k->exits.count);
    k->block_count = ir->block_count;
    k->is_alive = tw_variable_new(ir, TW_BOOL);
    tw_each (i, ir->blocks) {
        tw_block *block = ir->blocks.at[i];
        ends[block->id] = only_ends(ir, block);
        tw_block *gate = starts_ragged_loop(k, block) ? find_gate(block->loop) : NULL;
        if (gate)
            open_gate(ir, k, gate);
    }
    tw_each (i, k->exits)
        rejoin(ir, k, &k->exits.at[i], ends);
    tw_block *start = tw_begin_entry(ir);
    SET(k->is_alive, BOOL(true));
    tw_jump(ir, start);
    tw_rewrite(ir, mask, k);
}

bool tw_keep_returned_threads(tw_ir *ir)
{
    tw_find_dominators(ir);
    tw_find_post_dominators(ir);
    keeper k = {.divergence = tw_propagate(ir, tw_divergence)};
    if (tw_has_divergent_barrier(ir, &k.divergence))
        find_exits(ir, &k.divergence, &k);
    if (!k.exits.count)
        return false;
    set_exits(ir, &k, false);
    tw_find_post_dominators(ir);
    k.divergence = tw_propagate(ir, tw_divergence);
    const bool helps = would_help(ir, &k);
    set_exits(ir, &k, true);
    // Nothing on a way out is alike for the block.
    tw_each (e, k.exits)
        tw_each (i, ir->blocks)
            if (k.exits.at[e].is_away[ir->blocks.at[i]->id])
                k.divergence.blocks[ir->blocks.at[i]->id] = TW_VARIES;
    k.is_later = find_later_blocks(ir, &k);
    if (!helps || !can_keep(ir, &k))
        return false;
    keep(ir, &k);
    return true;
}
