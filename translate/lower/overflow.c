// Shared memory that is too large for the chip keeps its start there, and the rest spills to device memory.
// An access that may reach either part has to test its address, so the border goes between the program's
// arrays where it can.
#include "translate/ir/lanes.h"
#include "translate/lower/lower.h"

enum {
    GRAIN = 16, // no access crosses a multiple of this
    SPILLED_COST = 1,
    TESTED_COST = 2
};

typedef struct parting {
    tw_range *reaches; // by the id of the access
    uint32_t border;
} parting;

static bool is_shared(const tw_value *value)
{
    return tw_is_access(value) && value->access.space == TW_SHARED;
}

static bool needs_wider_shared(const tw_ir *ir)
{
    if (tw_has(&ir->caps, TW_HAS_SHARED_VIEWS) && tw_has(&ir->caps, TW_HAS_SHARED_ATOMIC64))
        return false;
    tw_each (i, ir->blocks)
        tw_each_value (value, ir->blocks.at[i])
            if (is_shared(value) && value->op == TW_ATOMIC && value->access.bytes == 8)
                return true;
    return false;
}

static tw_range reach_of(tw_tabulator *t, const tw_value *address)
{
    const tw_by_thread table = tw_tabulate(t, address);
    if (!table.words)
        return address->range;
    tw_range r = {UINT32_MAX, 0};
    for (uint32_t i = 0; i < t->ir->threads; i++)
        r = (tw_range){TW_MIN(r.least, tw_in_thread(&table, i)), TW_MAX(r.most, tw_in_thread(&table, i))};
    return r;
}

static void choose_border(tw_ir *ir, uint32_t room, parting *p)
{
    const uint32_t grains = room / GRAIN;
    tw_tabulator t = tw_tabulator_new(ir, NULL);
    // How the cost changes when the border moves past a grain.
    int32_t *changes = tw_new(ir->arena, int32_t, grains + 1);
    tw_each (i, ir->blocks) {
        tw_each_value (value, ir->blocks.at[i]) {
            if (!is_shared(value))
                continue;
            const tw_range r = p->reaches[value->id] = reach_of(&t, value->arg[0]);
            changes[TW_MIN(r.least / GRAIN, grains)] += TESTED_COST - SPILLED_COST;
            changes[TW_MIN(r.most / GRAIN, grains)] -= TESTED_COST;
        }
    }
    int64_t cost = 0, lowest = 0;
    for (uint32_t grain = 0; grain < grains; grain++) {
        if ((cost += changes[grain]) < lowest) {
            lowest = cost;
            p->border = (grain + 1) * GRAIN;
        }
    }
}

// Where no border parts any access from the rest, testing them all still pays on a GPU if most then stay on
// the chip. A tested access cannot load a tile.
static bool pays_to_test_all(const tw_ir *ir, uint32_t room)
{
    tw_each (i, ir->blocks)
        tw_each_value (value, ir->blocks.at[i])
            if (value->op == TW_MMA)
                return false;
    return ir->shared_bytes <= 2 * room && tw_has(&ir->caps, TW_HAS_CHEAP_BARRIERS);
}

static void access_in(tw_ir *ir, const tw_value *value, tw_space space, tw_variable *result)
{
    tw_value *done = tw_access_at(ir, value, space, value->arg[0]);
    if (result)
        SET(result, done);
}

static tw_value *choose_part(tw_ir *ir, tw_value *value, void *user)
{
    const parting *p = user;
    if (!is_shared(value) || p->reaches[value->id].most < p->border)
        return NULL;
    if (p->reaches[value->id].least >= p->border) {
        value->access.space = TW_SPILLED;
        return NULL;
    }
    tw_variable *result = value->type ? tw_variable_new(ir, value->type) : NULL;
    tw_block *skip = tw_if(ir, ULT(value->arg[0], p->border));
    access_in(ir, value, TW_SHARED, result);
    skip = tw_else(ir, skip);
    access_in(ir, value, TW_SPILLED, result);
    tw_end(ir, skip);
    return result ? GET(result) : I32(0);
}

void tw_lower_overflow(tw_ir *ir)
{
    const uint32_t room = ir->caps.shared_bytes / GRAIN * GRAIN;
    const bool is_too_narrow = needs_wider_shared(ir);
    ir->shared_bytes = (uint32_t)tw_align_up(ir->shared_bytes + ir->shape.dynamic_shared, GRAIN);
    if (ir->shared_bytes <= room && !is_too_narrow)
        return;
    parting p = {tw_new(ir->arena, tw_range, ir->value_count), 0};
    if (!is_too_narrow) {
        choose_border(ir, room, &p);
        p.border = !p.border && pays_to_test_all(ir, room) ? room : p.border;
    }
    tw_rewrite(ir, choose_part, &p);
    ir->spilled_bytes = TW_MAX(ir->shared_bytes, GRAIN);
    ir->shared_bytes = p.border;
}
