// Runs a block on a work-group with fewer invocations. Each takes several threads in turn from one barrier to
// the next, and keeps in local memory what they need after it. By now all threads reach each barrier
// together.
#include "translate/ir/flow.h"
#include "translate/lower/lower.h"

enum {
    FRAME_ALIGNMENT = 16
};

typedef struct turns {
    // These belong to the invocation, as do all variables from `thread` to `next_place`.
    tw_variable *thread, *frame, *frame_bytes, *place, *next_place;
    tw_blocks resumes, pauses;
    tw_block *dispatch;
    uint32_t *slots; // by variable id: its offset in the frame, plus one
} turns;

static tw_value *take_turns(tw_ir *ir, tw_value *value, void *user)
{
    turns *t = user;
    tw_each_arg (a, value)
        if (value->arg[a]->op == TW_THREAD)
            value->arg[a] = GET(t->thread);
    if (tw_is_access(value) && value->access.space == TW_LOCAL)
        value->arg[0] = ADD(value->arg[0], GET(t->frame));
    if (value->op != TW_BARRIER)
        return NULL;
    tw_value *done = SET(t->next_place, I32(t->resumes.count));
    tw_push(ir->arena, t->pauses, ir->here);
    tw_push(ir->arena, t->resumes, tw_end(ir, tw_block_new(ir)));
    return done;
}

static void build_loops(tw_ir *ir, turns *t, uint32_t invocations)
{
    tw_block *parked = tw_block_new(ir);
    tw_each (i, t->pauses)
        t->pauses.at[i]->next[0] = parked;
    ir->here = ir->exit;
    SET(t->next_place, I32(0));
    tw_jump(ir, parked);
    ir->exit = tw_block_new(ir);

    tw_begin_entry(ir);
    SET(t->place, I32(0));
    tw_block *phase = tw_end(ir, tw_block_new(ir));
    SET(t->thread, THREAD());
    SET(t->frame, I32(0));
    t->dispatch = tw_end(ir, tw_block_new(ir));
    tw_switch(ir, GET(t->place), t->resumes.at, t->resumes.count);

    ir->here = parked;
    SET(t->thread, ADD(GET(t->thread), invocations));
    SET(t->frame, ADD(GET(t->frame), GET(t->frame_bytes)));
    tw_jump_if(ir, ULT(GET(t->thread), ir->threads), t->dispatch);
    if (t->pauses.count) {
        tw_effect(ir, TW_BARRIER, NULL);
        SET(t->place, GET(t->next_place));
        tw_jump_if(ir, NE(GET(t->place), 0), phase);
    }
    tw_jump(ir, ir->exit);
}

// Gives what to use for `value` after `*before` in `block`, where a barrier may stand between the two.
static tw_value *carried(tw_ir *ir, tw_variable **homes, tw_value *value, tw_block *block, tw_value **before)
{
    if (!value->block || tw_common_dominator(value->block, block) == value->block)
        return value;
    return tw_pass_through(ir, &homes[value->id], value, block, before);
}

static void carry_values(tw_ir *ir)
{
    tw_variable **homes = tw_new(ir->arena, tw_variable *, ir->value_count);
    tw_each (i, ir->blocks) {
        tw_block *block = ir->blocks.at[i];
        tw_value *before = NULL;
        tw_each_value (value, block) {
            tw_each_arg (a, value)
                value->arg[a] = carried(ir, homes, value->arg[a], block, &before);
            before = value;
        }
        if (block->condition)
            block->condition = carried(ir, homes, block->condition, block, &before);
    }
}

// Whether some path leads from the dispatch to a reader without passing a setter.
static bool outlives_turn(tw_ir *ir, const turns *t, const tw_variable_uses *uses, const void **seen)
{
    tw_blocks work = uses->readers;
    tw_each (i, uses->setters)
        seen[uses->setters.at[i]->id] = uses;
    while (work.count) {
        const tw_block *block = work.at[--work.count];
        if (block == t->dispatch)
            return true;
        tw_each (p, block->previous) {
            if (seen[block->previous.at[p]->id] != uses)
                tw_push(ir->arena, work, block->previous.at[p]);
            seen[block->previous.at[p]->id] = uses;
        }
    }
    return false;
}

static uint32_t bytes_of(tw_type type)
{
    return TW_MAX(tw_bits(type) / 8, 4);
}

static tw_value *keep_in_frame(tw_ir *ir, tw_value *value, void *user)
{
    const turns *t = user;
    if ((value->op != TW_GET && value->op != TW_SET) || !t->slots[value->variable->id])
        return NULL;
    const tw_type type = value->variable->type;
    const tw_access access = {.space = TW_LOCAL, .bytes = (uint8_t)bytes_of(type)};
    tw_value *address = ADD(GET(t->frame), t->slots[value->variable->id] - 1), *x = value->arg[0];
    if (value->op == TW_SET)
        return tw_store(ir, access, address, type == TW_BOOL ? BIT(x) : type == TW_V4 ? x : BITS(x));
    x = tw_load(ir, access, address);
    return type == TW_BOOL ? NE(x, 0) : BITCAST(type, x);
}

void tw_lower_threads(tw_ir *ir)
{
    const uint32_t most = ir->caps.group_threads;
    if (ir->threads <= most)
        return;
    const uint32_t invocations = most < TW_WARP_LANES ? most : most / TW_WARP_LANES * TW_WARP_LANES;
    turns t = {0};
    tw_variable **const own[] = {&t.thread, &t.frame, &t.frame_bytes, &t.place, &t.next_place};
    for (size_t i = 0; i < TW_COUNT(own); i++)
        *own[i] = tw_variable_new(ir, TW_I32);
    tw_push(ir->arena, t.resumes, ir->entry);
    tw_rewrite(ir, take_turns, &t);
    build_loops(ir, &t, invocations);
    tw_order_blocks(ir);
    tw_find_dominators(ir);
    carry_values(ir);

    const tw_variable_uses *uses = tw_find_variable_uses(ir);
    const void **seen = tw_new(ir->arena, const void *, ir->block_count);
    uint64_t bytes = ir->local_bytes;
    t.slots = tw_new(ir->arena, uint32_t, ir->variable_count);
    for (uint32_t id = 0; id < ir->variable_count; id++) {
        if ((id >= t.thread->id && id <= t.next_place->id) || !outlives_turn(ir, &t, &uses[id], seen))
            continue;
        const uint32_t size = bytes_of(uses[id].variable->type);
        bytes = tw_align_up(bytes, size) + size;
        t.slots[id] = (uint32_t)bytes - size + 1;
    }
    tw_rewrite(ir, keep_in_frame, &t);
    bytes = tw_align_up(bytes, FRAME_ALIGNMENT);
    ir->here = ir->entry;
    SET(t.frame_bytes, I32(bytes));
    ir->local_bytes = (uint32_t)bytes * ((ir->threads + invocations - 1) / invocations);
    ir->threads = invocations;
}
