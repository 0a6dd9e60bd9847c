// Warps without subgroups. Lanes write what they offer, wait for each other, read, and wait again.
#include "translate/lower/sync.h"

enum {
    // Shuffles that need nothing from each other share one exchange, of up to this many words.
    MAX_OFFERS = 6
};

tw_value *tw_yield(tw_ir *ir, tw_wait wait, tw_value *mask)
{
    return tw_emit(ir, (tw_value){.op = TW_YIELD, .type = TW_I32, .arg = {mask}, .imm = wait});
}

tw_value *tw_existing_lanes(tw_ir *ir)
{
    const uint32_t rest = ir->threads % TW_WARP_LANES;
    return SELECT(ULT(THREAD(), ir->threads - rest), I32(-1), I32(tw_ones(rest)));
}

uint32_t tw_control_array(tw_ir *ir)
{
    return tw_control_words(ir, (uint32_t)tw_align_up(ir->threads, TW_WARP_LANES));
}

static tw_value *offset_of_lane(tw_ir *ir, tw_value *lane)
{
    return SHL(OR(AND(THREAD(), -TW_WARP_LANES), lane), 2);
}

tw_lanes tw_begin_lanes(tw_ir *ir)
{
    tw_lanes lanes = {.counter = tw_variable_from(ir, I32(0))};
    lanes.top = tw_end(ir, tw_block_new(ir));
    lanes.lane = GET(lanes.counter);
    lanes.offset = offset_of_lane(ir, lanes.lane);
    return lanes;
}

void tw_end_lanes(tw_ir *ir, const tw_lanes *lanes)
{
    SET(lanes->counter, ADD(lanes->lane, 1));
    tw_jump_if(ir, ULT(GET(lanes->counter), TW_WARP_LANES), lanes->top);
}

typedef struct exchange {
    uint32_t arrays[MAX_OFFERS], array_count;
    tw_value *offers[MAX_OFFERS];
    uint32_t offer_count;
    const tw_value *last; // of the run of shuffles whose offers are out
    uint32_t *ahead;      // by value id: the number of the run in whose span it is defined
    uint32_t run, known_values;
} exchange;

static uint32_t offer(tw_ir *ir, exchange *e, tw_value *x)
{
    if (e->offer_count == e->array_count)
        e->arrays[e->array_count++] = tw_control_array(ir);
    e->offers[e->offer_count] = x;
    tw_store(ir, TW_CONTROL_WORD, ADD(SHL(THREAD(), 2), e->arrays[e->offer_count]), x);
    return e->arrays[e->offer_count++];
}

static uint32_t place_of(const exchange *e, const tw_value *x)
{
    uint32_t place = 0;
    while (place < e->offer_count && e->offers[place] != x)
        place++;
    return place;
}

static tw_value *resolved(tw_value *value)
{
    while (value->replacement)
        value = value->replacement;
    return value;
}

// Offers the values of `first` and of the shuffles after it that have the same mask and can go at once.
static void begin_run(tw_ir *ir, exchange *e, tw_value *first)
{
    e->offer_count = 0;
    e->run++;
    for (tw_value *value = first; value; value = value->next) {
        if (value->op == TW_SHUFFLE) {
            tw_value *x = resolved(value->arg[1]);
            const bool is_new = place_of(e, x) == e->offer_count;
            if (resolved(value->arg[0]) != first->arg[0] ||
                (x->id < e->known_values && e->ahead[x->id] == e->run) ||
                (is_new && e->offer_count == MAX_OFFERS))
                break;
            if (is_new)
                offer(ir, e, x);
            e->last = value;
        } else if (tw_class_of(value->op) >= TW_CLASS_READ) {
            break;
        }
        e->ahead[value->id] = e->run;
    }
    tw_yield(ir, TW_WAIT_WARP, first->arg[0]);
}

static tw_value *shuffle(tw_ir *ir, exchange *e, tw_value *value)
{
    if (!e->last)
        begin_run(ir, e, value);
    tw_value *address =
        ADD(offset_of_lane(ir, AND(value->arg[2], TW_WARP_LANES - 1)), e->arrays[place_of(e, value->arg[1])]);
    tw_value *result = tw_load(ir, TW_CONTROL_WORD, address);
    if (e->last == value) {
        tw_yield(ir, TW_WAIT_WARP, value->arg[0]);
        e->last = NULL;
    }
    return result;
}

static tw_value *ballot(tw_ir *ir, exchange *e, const tw_value *value)
{
    if (tw_is_const(value->arg[1], true))
        return tw_yield(ir, TW_WAIT_WARP, value->arg[0]);
    e->offer_count = 0;
    const uint32_t array = offer(ir, e, BIT(value->arg[1]));
    tw_value *present = tw_yield(ir, TW_WAIT_WARP, value->arg[0]);
    tw_variable *ayes = tw_variable_from(ir, I32(0));
    const tw_lanes lanes = tw_begin_lanes(ir);
    SET(ayes, OR(GET(ayes), SHL(AND(tw_load(ir, TW_CONTROL_WORD, ADD(lanes.offset, array)), 1), lanes.lane)));
    tw_end_lanes(ir, &lanes);
    tw_yield(ir, TW_WAIT_WARP, value->arg[0]);
    return AND(GET(ayes), present);
}

static tw_value *emulate(tw_ir *ir, tw_value *value, void *user)
{
    switch (value->op) {
    case TW_SHUFFLE:
        return shuffle(ir, user, value);
    case TW_BALLOT:
        return ballot(ir, user, value);
    case TW_WARP_SYNC:
        return tw_yield(ir, TW_WAIT_WARP, value->arg[0]);
    case TW_ACTIVE_MASK:
        return tw_yield(ir, TW_WAIT_STEP, I32(-1));
    default:
        return NULL;
    }
}

void tw_emulate_warps(tw_ir *ir)
{
    exchange e = {.ahead = tw_new(ir->arena, uint32_t, ir->value_count), .known_values = ir->value_count};
    tw_rewrite(ir, emulate, &e);
}
