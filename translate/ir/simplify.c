// Removes dead values, dead variables, decided branches and needless blocks.
#include "translate/ir/flow.h"
#include "translate/ir/passes.h"

typedef struct marker {
    tw_arena *arena;
    tw_values *sets; // by variable id; emptied once they are marked
    tw_values work;
} marker;

static void use(marker *m, tw_value *value)
{
    if (!value->uses++)
        tw_push(m->arena, m->work, value);
}

static bool must_stay(const tw_value *value)
{
    return tw_class_of(value->op) == TW_CLASS_EFFECT;
}

static void count_uses(tw_ir *ir)
{
    marker m = {.arena = ir->arena, .sets = tw_new(ir->arena, tw_values, ir->variable_count)};
    tw_each (i, ir->leaves)
        ir->leaves.at[i]->uses = 0;
    tw_each (i, ir->blocks) {
        tw_each_value (value, ir->blocks.at[i]) {
            value->uses = 0;
            if (value->op == TW_SET)
                tw_push(ir->arena, m.sets[value->variable->id], value);
        }
    }
    tw_each (i, ir->blocks) {
        tw_each_value (value, ir->blocks.at[i])
            if (must_stay(value))
                use(&m, value);
        if (ir->blocks.at[i]->condition)
            use(&m, ir->blocks.at[i]->condition);
    }
    while (m.work.count) {
        const tw_value *value = m.work.at[--m.work.count];
        tw_each_arg (a, value)
            use(&m, value->arg[a]);
        if (value->op == TW_GET)
            for (tw_values *sets = &m.sets[value->variable->id]; sets->count;)
                use(&m, sets->at[--sets->count]);
    }
}

static void drop_unused(tw_block *block)
{
    tw_value **link = &block->first;
    block->last = NULL;
    tw_each_value (value, block) {
        if (!value->uses)
            continue;
        value->uses -= must_stay(value);
        *link = block->last = value;
        link = &value->next;
    }
    *link = NULL;
}

// Follows later blocks only, which ends even on an empty endless loop.
static tw_block *past_empty(tw_block *block)
{
    const bool is_detour = !block->first && tw_successors(block) == 1;
    return is_detour && block->next[0]->forward.order > block->forward.order ? block->next[0] : block;
}

static void straighten(tw_block *block)
{
    for (unsigned s = 0; s < tw_successors(block); s++)
        block->next[s] = past_empty(block->next[s]);
    const tw_value *condition = block->condition;
    if (condition && (condition->op == TW_CONST || block->next[0] == block->next[1])) {
        block->next[0] = block->next[tw_is_const(condition, 0)];
        block->condition = NULL;
    }
}

static void absorb_followers(const tw_ir *ir, tw_block *block)
{
    while (tw_successors(block) == 1 && block->next[0]->previous.count == 1 && block->next[0] != ir->exit) {
        tw_block *next = block->next[0];
        tw_each_value (value, next)
            value->block = block;
        *(block->last ? &block->last->next : &block->first) = next->first;
        block->last = next->last ? next->last : block->last;
        block->condition = next->condition;
        block->next[0] = next->next[0];
        block->next[1] = next->next[1];
        *next = (tw_block){.id = next->id};
    }
}

void tw_simplify(tw_ir *ir)
{
    tw_rewrite(ir, NULL, NULL);
    for (uint32_t i = ir->blocks.count; i--;)
        straighten(ir->blocks.at[i]);
    tw_order_blocks(ir);
    tw_each (i, ir->blocks)
        absorb_followers(ir, ir->blocks.at[i]);
    tw_order_blocks(ir);
    count_uses(ir);
    tw_each (i, ir->blocks)
        drop_unused(ir->blocks.at[i]);
}
