// Makes each thread a state machine inside one loop, whose barriers all threads reach, exited ones included.
#include "translate/lower/sync.h"

enum {
    // A thread's state is where it will resume, above what it waits for.
    WAIT_BITS = 3,
    WAIT_MASK = (1 << WAIT_BITS) - 1
};

typedef struct machine {
    tw_variable *state, *mask, *met;
    tw_blocks resumes; // by place; the first is the kernel's start
    tw_blocks pauses;
    tw_block *parked;
    bool has_warp_waits;
    uint32_t stamps;
} machine;

static tw_value *pause_here(tw_ir *ir, tw_value *value, void *user)
{
    machine *m = user;
    if (value->op != TW_BARRIER && value->op != TW_YIELD)
        return NULL;
    const tw_wait wait = value->op == TW_YIELD ? (tw_wait)value->imm : TW_WAIT_BLOCK;
    m->has_warp_waits |= wait != TW_WAIT_BLOCK;
    SET(m->state, I32(m->resumes.count << WAIT_BITS | wait));
    if (value->op == TW_YIELD)
        SET(m->mask, value->arg[0]);
    // The edge to the resume point stays until the rewrite is over, which follows edges.
    tw_push(ir->arena, m->pauses, ir->here);
    tw_push(ir->arena, m->resumes, tw_end(ir, tw_block_new(ir)));
    return GET(m->met);
}

static tw_value *waits_for(tw_ir *ir, tw_value *state, tw_wait wait)
{
    return EQ(AND(state, WAIT_MASK), wait);
}

// Writing the round's number needs no reset, and any number of threads may do it.
static void stamp_if(tw_ir *ir, tw_value *condition, tw_value *address, tw_value *round)
{
    tw_block *skip = tw_if(ir, condition);
    tw_store(ir, TW_CONTROL_FLAG, address, round);
    tw_end(ir, skip);
}

static tw_value *is_stamped(tw_ir *ir, tw_value *address, tw_value *round)
{
    return EQ(tw_load(ir, TW_CONTROL_FLAG, address), round);
}

// With block barriers alone, every round releases everyone. Two stamps take turns, so one barrier is enough.
static tw_value *meet_at_barriers(tw_ir *ir, const machine *m, tw_value *round, tw_variable *may_run)
{
    tw_value *address = ADD(SHL(AND(round, 1), 2), m->stamps);
    SET(may_run, NOT(waits_for(ir, GET(m->state), TW_WAIT_FOREVER)));
    stamp_if(ir, GET(may_run), address, round);
    tw_effect(ir, TW_BARRIER, NULL);
    return is_stamped(ir, address, round);
}

// A lane that has exited, or stands at a block barrier, will not come, and is not waited for. Lanes in step
// go in the order of their places, so those behind catch up.
static tw_value *warp_is_ready(tw_ir *ir, const machine *m, uint32_t states, uint32_t masks)
{
    tw_value *state = GET(m->state), *mask = GET(m->mask), *is_stepping = waits_for(ir, state, TW_WAIT_STEP);
    tw_variable *awaited = tw_variable_from(ir, I32(0));
    SET(m->met, I32(0));
    const tw_lanes lanes = tw_begin_lanes(ir);
    tw_value *other = tw_load(ir, TW_CONTROL_WORD, ADD(lanes.offset, states));
    tw_value *other_mask = tw_load(ir, TW_CONTROL_WORD, ADD(lanes.offset, masks));
    tw_value *is_here =
        SELECT(is_stepping, EQ(other, state), AND(waits_for(ir, other, TW_WAIT_WARP), EQ(other_mask, mask)));
    tw_value *is_absent = OR(waits_for(ir, other, TW_WAIT_BLOCK), waits_for(ir, other, TW_WAIT_FOREVER));
    tw_value *is_behind = AND(waits_for(ir, other, TW_WAIT_STEP), ULT(other, state));
    SET(m->met, OR(GET(m->met), SHL(BIT(is_here), lanes.lane)));
    SET(awaited,
        OR(GET(awaited), SHL(BIT(SELECT(is_stepping, is_behind, NOT(OR(is_here, is_absent)))), lanes.lane)));
    tw_end_lanes(ir, &lanes);
    tw_value *members = AND(mask, tw_existing_lanes(ir));
    SET(m->met, AND(GET(m->met), members));
    return EQ(AND(GET(awaited), members), 0);
}

static tw_value *meet_in_general(tw_ir *ir, const machine *m, tw_value *round, tw_variable *may_run)
{
    const uint32_t states = tw_control_array(ir), masks = tw_control_array(ir);
    tw_value *state = GET(m->state), *own = SHL(THREAD(), 2), *alive = I32(m->stamps),
             *busy = I32(m->stamps + 4);
    tw_value *is_alive = NOT(waits_for(ir, state, TW_WAIT_FOREVER)),
             *is_at_barrier = waits_for(ir, state, TW_WAIT_BLOCK);
    tw_store(ir, TW_CONTROL_WORD, ADD(own, states), state);
    tw_store(ir, TW_CONTROL_WORD, ADD(own, masks), GET(m->mask));
    stamp_if(ir, is_alive, SELECT(is_at_barrier, alive, busy), round);
    tw_effect(ir, TW_BARRIER, NULL);

    tw_value *any_busy = is_stamped(ir, busy, round), *any_alive = OR(any_busy, is_stamped(ir, alive, round));
    SET(may_run, SELECT(is_at_barrier, NOT(any_busy), is_alive));
    tw_block *skip = tw_if(ir, OR(waits_for(ir, state, TW_WAIT_WARP), waits_for(ir, state, TW_WAIT_STEP)));
    SET(may_run, warp_is_ready(ir, m, states, masks));
    tw_end(ir, skip);
    tw_effect(ir, TW_BARRIER, NULL);
    return any_alive;
}

void tw_run_in_rounds(tw_ir *ir, uint32_t stamps)
{
    machine m = {.parked = tw_block_new(ir), .stamps = stamps};
    m.state = tw_variable_new(ir, TW_I32);
    m.mask = tw_variable_new(ir, TW_I32);
    m.met = tw_variable_new(ir, TW_I32);
    tw_push(ir->arena, m.resumes, ir->entry);
    tw_rewrite(ir, pause_here, &m);
    tw_each (i, m.pauses)
        m.pauses.at[i]->next[0] = m.parked;
    ir->here = ir->exit;
    SET(m.state, I32(TW_WAIT_FOREVER));
    tw_jump(ir, m.parked);
    ir->exit = tw_block_new(ir);

    ir->here = ir->entry = tw_block_new(ir);
    tw_variable *round = tw_variable_from(ir, I32(0)), *may_run = tw_variable_from(ir, BOOL(true));
    SET(m.state, I32(0));
    SET(m.mask, I32(0));
    SET(m.met, I32(0));
    tw_block *top = tw_end(ir, tw_block_new(ir));
    tw_jump_if(ir, NOT(GET(may_run)), m.parked);
    tw_switch(ir, SHR(GET(m.state), WAIT_BITS), m.resumes.at, m.resumes.count);

    ir->here = m.parked;
    tw_value *number = ADD(GET(round), 1);
    SET(round, number);
    tw_value *any_alive = (m.has_warp_waits ? meet_in_general : meet_at_barriers)(ir, &m, number, may_run);
    tw_branch(ir, any_alive, top, ir->exit);
}
