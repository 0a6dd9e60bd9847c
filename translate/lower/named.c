// Barriers that count threads. Each is a word with the arrivals in its lower half and the generation above.
#include "translate/lower/sync.h"

enum {
    GENERATION = 1 << 16
};

typedef struct named {
    bool has_arrivals; // some thread arrives without waiting
    uint32_t counters; // their offset, plus one
} named;

static tw_value *lower(tw_ir *ir, tw_value *value, void *user)
{
    named *n = user;
    if (value->op != TW_NAMED_BARRIER)
        return NULL;
    tw_value *threads = value->arg[1];
    if (!n->has_arrivals && tw_is_const(threads, tw_align_up(ir->threads, TW_WARP_LANES)))
        return tw_effect(ir, TW_BARRIER, NULL);
    if (!n->counters)
        n->counters = tw_control_words(ir, TW_BARRIERS) + 1;
    tw_value *address = ADD(SHL(value->arg[0], 2), n->counters - 1), *all = I32(-1);
    tw_value *generation = UDIV(tw_load(ir, TW_CONTROL_FLAG, address), GENERATION);
    tw_fence(ir, TW_SCOPE_BLOCK);
    tw_effect(ir, TW_WARP_SYNC, all);

    // One lane arrives for its whole warp, however many of them are left.
    tw_block *skip = tw_if(ir, EQ(LANE(), tw_top_bit(ir, tw_ballot(ir, all, BOOL(true)))));
    tw_fence(ir, TW_SCOPE_BLOCK);
    tw_value *before = tw_atomic_op(ir, TW_CONTROL_FLAG, TW_ATOMIC_ADD, address, I32(TW_WARP_LANES), NULL);
    tw_block *not_last = tw_if(ir, EQ(ADD(AND(before, GENERATION - 1), TW_WARP_LANES), threads));
    tw_atomic_op(ir, TW_CONTROL_FLAG, TW_ATOMIC_ADD, address, SUB(I32(GENERATION), threads), NULL);
    tw_end(ir, not_last);
    tw_end(ir, skip);

    if (value->imm) {
        tw_block *top = tw_end(ir, tw_block_new(ir));
        tw_jump_if(ir, EQ(UDIV(tw_load(ir, TW_CONTROL_FLAG, address), GENERATION), generation), top);
        tw_fence(ir, TW_SCOPE_BLOCK);
    }
    return all;
}

void tw_lower_named_barriers(tw_ir *ir)
{
    named n = {0};
    tw_each (i, ir->blocks)
        tw_each_value (value, ir->blocks.at[i])
            n.has_arrivals |= value->op == TW_NAMED_BARRIER && !value->imm;
    tw_rewrite(ir, lower, &n);
}
