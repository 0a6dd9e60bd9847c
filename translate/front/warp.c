// What the lanes of a warp do together. All of it is built from shuffles and ballots.
#include "translate/front/front.h"

static tw_value *active_mask(tw_ir *ir)
{
    return tw_emit(ir, (tw_value){.op = TW_ACTIVE_MASK, .type = TW_I32});
}

// The forms from before .sync act on whichever lanes are there.
static tw_value *read_mask(tw_front *f, uint32_t index)
{
    return tw_take(f, "sync") ? tw_read(f, index, TW_B32) : active_mask(f->ir);
}

static void shuffle(tw_front *f, tw_ir *ir)
{
    enum {
        UP,
        DOWN,
        BUTTERFLY,
        INDEX
    };
    const int mode = tw_require(f, "up down bfly idx");
    tw_value *x = tw_read(f, 1, TW_B32), *by = AND(tw_read(f, 2, TW_B32), 31),
             *limits = tw_read(f, 3, TW_B32);
    tw_value *lane = LANE(), *segment = AND(SHR(limits, 8), 31), *first = AND(lane, segment);
    tw_value *limit = OR(first, AND(AND(limits, 31), INVERT(segment)));
    tw_value *const sources[] = {SUB(lane, by), ADD(lane, by), XOR(lane, by),
                                 OR(first, AND(by, INVERT(segment)))};
    tw_value *source = sources[mode];
    tw_value *is_valid = mode == UP ? SGE(source, limit) : ULT(source, ADD(limit, 1));
    tw_write_with_predicate(f, TW_B32, tw_shuffle(ir, read_mask(f, 4), x, SELECT(is_valid, source, lane)),
                            is_valid);
}

static void vote(tw_front *f, tw_ir *ir)
{
    enum {
        BALLOT,
        ANY,
        ALL,
        UNIFORM
    };
    const int mode = tw_require(f, f->types[0].kind == 'p' ? "- any all uni" : "ballot");
    tw_value *x = tw_read(f, 1, TW_PRED), *mask = read_mask(f, 2);
    tw_value *ayes = tw_ballot(ir, mask, x), *none_against = EQ(tw_ballot(ir, mask, NOT(x)), 0);
    tw_value *const results[] = {ayes, NE(ayes, 0), none_against, OR(none_against, EQ(ayes, 0))};
    tw_write(f, 0, f->types[0].kind == 'p' && mode != BALLOT ? TW_PRED : TW_B32, results[mode]);
}

static tw_value *equals_lane(tw_ir *ir, tw_value *mask, tw_value *x, tw_value *lane)
{
    tw_value *low = tw_shuffle(ir, mask, tw_resize(ir, x, TW_I32, false), lane);
    return EQ(x, x->type == TW_I64 ? PACK(low, tw_shuffle(ir, mask, HIGH(x), lane)) : low);
}

// Each turn settles the lanes that share the value of the highest one left.
static void match(tw_front *f, tw_ir *ir)
{
    const bool needs_all = tw_require(f, "any all");
    tw_value *x = tw_read(f, 1, f->types[0]), *mask = read_mask(f, 2),
             *members = tw_ballot(ir, mask, BOOL(true));
    tw_variable *left = tw_variable_from(ir, members), *peers = tw_variable_from(ir, I32(0));
    tw_block *top = tw_end(ir, tw_block_new(ir));
    tw_value *is_equal = equals_lane(ir, mask, x, tw_top_bit(ir, GET(left)));
    tw_value *group = tw_ballot(ir, mask, is_equal);
    if (needs_all) {
        tw_write_with_predicate(f, TW_B32, SELECT(EQ(group, members), members, I32(0)), EQ(group, members));
        return;
    }
    SET(peers, SELECT(is_equal, group, GET(peers)));
    SET(left, AND(GET(left), INVERT(group)));
    tw_jump_if(ir, NE(GET(left), 0), top);
    tw_write(f, 0, TW_B32, GET(peers));
}

static void reduce(tw_front *f, tw_ir *ir)
{
    const bool is_signed = f->types[0].kind == 's';
    const tw_op ops[] = {TW_ADD, is_signed ? TW_SMIN : TW_UMIN, is_signed ? TW_SMAX : TW_UMAX, TW_AND, TW_OR,
                         TW_XOR};
    const tw_op op = ops[tw_require(f, "add min max and or xor")];
    tw_value *x = tw_read(f, 1, TW_B32), *mask = read_mask(f, 2), *members = tw_ballot(ir, mask, BOOL(true));
    tw_variable *total = tw_variable_from(ir, x);
    tw_block *skip = tw_if(ir, EQ(members, -1));
    for (unsigned step = TW_WARP_LANES / 2; step; step /= 2) {
        tw_value *term = tw_shuffle(ir, I32(-1), GET(total), XOR(LANE(), step));
        term->imm = true;
        SET(total, tw_binary(ir, op, GET(total), term));
    }
    skip = tw_else(ir, skip);
    tw_variable *left = tw_variable_from(ir, members);
    tw_block *top = tw_end(ir, tw_block_new(ir));
    tw_value *lane = tw_top_bit(ir, GET(left)), *term = tw_shuffle(ir, mask, x, lane);
    term->imm = true;
    SET(total, SELECT(EQ(lane, LANE()), GET(total), tw_binary(ir, op, GET(total), term)));
    SET(left, XOR(GET(left), SHL(I32(1), lane)));
    tw_jump_if(ir, NE(GET(left), 0), top);
    tw_end(ir, skip);
    tw_value *result = GET(total);
    // Taking it from one lane shows that the warp agrees on it. CUB gives its warps their roles that way.
    if (tw_is_const(mask, UINT32_MAX) && tw_has(&ir->caps, TW_HAS_WARP32)) {
        result = tw_shuffle(ir, mask, result, tw_top_bit(ir, members));
        result->imm = true;
    }
    tw_write(f, 0, TW_B32, result);
}

// CUDA picks the lowest lane.
static void elect(tw_front *f, tw_ir *ir)
{
    tw_require(f, "sync");
    tw_value *members = tw_ballot(ir, tw_read(f, 1, TW_B32), BOOL(true));
    tw_value *leader = tw_top_bit(ir, AND(members, NEGATE(members)));
    tw_write_with_predicate(f, TW_B32, leader, EQ(leader, LANE()));
}

static void read_active_mask(tw_front *f, tw_ir *ir)
{
    tw_write(f, 0, TW_B32, active_mask(ir));
}

const tw_form tw_warp_forms[] = {
    {"shfl", "b", shuffle, 0},
    {"vote", "bp", vote, 0},
    {"match", "b", match, 0},
    {"redux", "bus", reduce, 0},
    {"elect", "-", elect, 0},
    {"activemask", "b", read_active_mask, 0},
    {0},
};
