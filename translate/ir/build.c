#include "translate/ir/build.h"

#include <string.h>

tw_value *tw_binary(tw_ir *ir, tw_op op, tw_value *x, tw_value *y)
{
    const tw_type type = tw_class_of(op) == TW_CLASS_TEST ? TW_BOOL : x->type;
    return tw_emit(ir, (tw_value){.op = op, .type = type, .arg = {x, y}});
}

tw_value *tw_binary_unsigned(tw_ir *ir, tw_op op, tw_value *x, uint64_t y)
{
    const bool is_shift = op == TW_SHL || op == TW_SHR || op == TW_SAR;
    return tw_binary(ir, op, x, CONSTANT(is_shift ? TW_I32 : x->type, y));
}

tw_value *tw_binary_signed(tw_ir *ir, tw_op op, tw_value *x, int64_t y)
{
    return tw_binary_unsigned(ir, op, x, (uint64_t)y);
}

tw_value *tw_convert(tw_ir *ir, tw_op op, tw_type type, tw_value *x, uint64_t imm)
{
    return tw_emit(ir, (tw_value){.op = op, .type = type, .arg = {x}, .imm = imm});
}

tw_value *tw_unary(tw_ir *ir, tw_op op, tw_value *x, uint64_t imm)
{
    return tw_convert(ir, op, x->type, x, imm);
}

tw_value *tw_rounded(tw_ir *ir, tw_op op, tw_rounding rounding, tw_value *x, tw_value *y, tw_value *z)
{
    return tw_emit(ir, (tw_value){.op = op, .type = x->type, .arg = {x, y, z}, .imm = rounding});
}

tw_value *tw_select(tw_ir *ir, tw_value *condition, tw_value *yes, tw_value *no)
{
    return tw_emit(ir, (tw_value){.op = TW_SELECT, .type = yes->type, .arg = {condition, yes, no}});
}

tw_value *tw_float(tw_ir *ir, tw_type type, double number)
{
    const float single = (float)number;
    uint32_t narrow;
    uint64_t wide;
    memcpy(&narrow, &single, sizeof narrow);
    memcpy(&wide, &number, sizeof wide);
    return CONSTANT(type, type == TW_F32 ? narrow : wide);
}

tw_value *tw_as_integer(tw_ir *ir, tw_value *x)
{
    return BITCAST(tw_bits(x->type) == 32 ? TW_I32 : TW_I64, x);
}

tw_value *tw_resize(tw_ir *ir, tw_value *x, tw_type type, bool is_signed)
{
    if (x->type == type)
        return x;
    return tw_convert(ir, type == TW_I32 ? TW_LOW : is_signed ? TW_SEXT : TW_ZEXT, type, x, 0);
}

tw_value *tw_extend(tw_ir *ir, tw_value *x, unsigned bits, bool is_signed)
{
    const unsigned spare = tw_bits(x->type) - bits;
    return is_signed ? SAR(SHL(x, spare), spare) : AND(x, tw_ones(bits));
}

tw_value *tw_saturate(tw_ir *ir, tw_value *x, bool is_signed, unsigned bits, bool to_signed)
{
    const uint64_t most = tw_ones(bits - to_signed);
    if (is_signed && (!to_signed || bits < tw_bits(x->type)))
        x = SMAX(x, to_signed ? ~most : 0);
    if (most >= tw_ones(tw_bits(x->type) - is_signed))
        return x;
    return is_signed ? SMIN(x, most) : UMIN(x, most);
}

tw_value *tw_negate_if(tw_ir *ir, tw_value *condition, tw_value *x)
{
    return SELECT(condition, SUB(CONSTANT(x->type, 0), x), x);
}

tw_value *tw_top_bit(tw_ir *ir, tw_value *x)
{
    if (x->type == TW_I32)
        return tw_unary(ir, TW_TOP_BIT, x, 0);
    tw_value *high = HIGH(x);
    tw_value *is_small = EQ(high, 0);
    return ADD(tw_top_bit(ir, SELECT(is_small, LOW(x), high)), SELECT(is_small, I32(0), I32(32)));
}

tw_value *tw_opaque_one(tw_ir *ir)
{
    return UMIN(tw_leaf(ir, TW_GROUPS, TW_I32, 0), 1);
}

tw_value *tw_multiply_high(tw_ir *ir, tw_value *x, tw_value *y, bool is_signed)
{
    if (x->type == TW_I32)
        return HIGH(MUL(tw_resize(ir, x, TW_I64, is_signed), tw_resize(ir, y, TW_I64, is_signed)));
    tw_value *x0 = ZEXT(LOW(x)), *x1 = ZEXT(HIGH(x)), *y0 = ZEXT(LOW(y)), *y1 = ZEXT(HIGH(y));
    tw_value *inner = ADD(MUL(x1, y0), SHR(MUL(x0, y0), 32));
    tw_value *outer = ADD(MUL(x0, y1), ZEXT(LOW(inner)));
    tw_value *high = ADD(ADD(MUL(x1, y1), SHR(inner, 32)), SHR(outer, 32));
    return is_signed ? SUB(SUB(high, AND(SAR(x, 63), y)), AND(SAR(y, 63), x)) : high;
}

tw_value *tw_get(tw_ir *ir, tw_variable *variable)
{
    return tw_emit(ir, (tw_value){.op = TW_GET, .type = variable->type, .variable = variable});
}

tw_value *tw_set(tw_ir *ir, tw_variable *variable, tw_value *x)
{
    return tw_emit(ir, (tw_value){.op = TW_SET, .arg = {x}, .variable = variable});
}

tw_variable *tw_variable_from(tw_ir *ir, tw_value *x)
{
    tw_variable *variable = tw_variable_new(ir, x->type);
    SET(variable, x);
    return variable;
}

tw_value *tw_header(tw_ir *ir, size_t offset, size_t size)
{
    tw_value *word = tw_leaf(ir, TW_ARGUMENT, TW_I32, offset / 4);
    if (size == 8)
        return PACK(word, tw_leaf(ir, TW_ARGUMENT, TW_I32, offset / 4 + 1));
    return tw_extend(ir, SHR(word, offset % 4 * 8), (unsigned)size * 8, false);
}

tw_value *tw_load(tw_ir *ir, tw_access access, tw_value *address)
{
    const tw_type type = access.bytes == 16 ? TW_V4 : access.bytes == 8 ? TW_I64 : TW_I32;
    return tw_emit(ir, (tw_value){.op = TW_LOAD, .type = type, .arg = {address}, .access = access});
}

tw_value *tw_store(tw_ir *ir, tw_access access, tw_value *address, tw_value *x)
{
    return tw_emit(ir, (tw_value){.op = TW_STORE, .arg = {address, x}, .access = access});
}

tw_value *tw_atomic_op(tw_ir *ir, tw_access access, tw_atomic atomic, tw_value *address, tw_value *x,
                       tw_value *expected)
{
    access.atomic = (uint8_t)atomic;
    access.order = TW_RELAXED;
    return tw_emit(
        ir, (tw_value){.op = TW_ATOMIC, .type = x->type, .arg = {address, x, expected}, .access = access});
}

tw_value *tw_access_at(tw_ir *ir, const tw_value *access, tw_space space, tw_value *address)
{
    tw_value copy = {.op = access->op,
                     .type = access->type,
                     .arg = {address, access->arg[1], access->arg[2]},
                     .access = access->access};
    copy.access.space = (uint8_t)space;
    return tw_emit(ir, copy);
}

tw_value *tw_fence(tw_ir *ir, tw_scope scope)
{
    return tw_emit(ir, (tw_value){.op = TW_FENCE, .access = {.scope = (uint8_t)scope}});
}

tw_value *tw_effect(tw_ir *ir, tw_op op, tw_value *x)
{
    return tw_emit(ir, (tw_value){.op = op, .arg = {x}});
}

tw_value *tw_shuffle(tw_ir *ir, tw_value *mask, tw_value *x, tw_value *lane)
{
    return tw_emit(ir, (tw_value){.op = TW_SHUFFLE, .type = TW_I32, .arg = {mask, x, lane}});
}

tw_value *tw_ballot(tw_ir *ir, tw_value *mask, tw_value *condition)
{
    return tw_emit(ir, (tw_value){.op = TW_BALLOT, .type = TW_I32, .arg = {mask, condition}});
}

uint32_t tw_control_words(tw_ir *ir, uint32_t count)
{
    ir->control_bytes += count * 4;
    return ir->control_bytes - count * 4;
}

tw_block *tw_begin_entry(tw_ir *ir)
{
    tw_block *old = ir->entry;
    ir->here = ir->entry = tw_block_new(ir);
    return old;
}

void tw_branch(tw_ir *ir, tw_value *condition, tw_block *yes, tw_block *no)
{
    ir->here->condition = condition;
    ir->here->next[0] = yes;
    ir->here->next[1] = no;
}

void tw_jump(tw_ir *ir, tw_block *target)
{
    tw_branch(ir, NULL, target, NULL);
}

static void switch_from(tw_ir *ir, tw_value *index, tw_block *const *targets, uint32_t first, uint32_t end)
{
    if (end - first == 1) {
        tw_jump(ir, targets[first]);
        return;
    }
    const uint32_t middle = (first + end) / 2;
    tw_block *upper = tw_if(ir, ULT(index, middle));
    switch_from(ir, index, targets, first, middle);
    ir->here = upper;
    switch_from(ir, index, targets, middle, end);
}

void tw_switch(tw_ir *ir, tw_value *index, tw_block *const *targets, uint32_t count)
{
    switch_from(ir, index, targets, 0, count);
}

tw_block *tw_if(tw_ir *ir, tw_value *condition)
{
    tw_block *body = tw_block_new(ir), *skip = tw_block_new(ir);
    tw_branch(ir, condition, body, skip);
    ir->here = body;
    return skip;
}

tw_block *tw_else(tw_ir *ir, tw_block *skip)
{
    tw_block *end = tw_block_new(ir);
    tw_jump(ir, end);
    ir->here = skip;
    return end;
}

tw_block *tw_end(tw_ir *ir, tw_block *block)
{
    tw_jump(ir, block);
    return ir->here = block;
}

void tw_jump_if(tw_ir *ir, tw_value *condition, tw_block *target)
{
    tw_block *on = tw_block_new(ir);
    tw_branch(ir, condition, target, on);
    ir->here = on;
}

tw_update tw_update_begin(tw_ir *ir, tw_access access, tw_value *address)
{
    access.order = TW_RELAXED;
    tw_update update = {.access = access, .address = address};
    update.seen = tw_variable_from(ir, tw_load(ir, access, address));
    update.top = tw_end(ir, tw_block_new(ir));
    update.old = GET(update.seen);
    return update;
}

tw_value *tw_update_end(tw_ir *ir, const tw_update *update, tw_value *updated)
{
    tw_value *seen = tw_atomic_op(ir, update->access, TW_ATOMIC_CAS, update->address, updated, update->old);
    SET(update->seen, seen);
    tw_jump_if(ir, NE(seen, update->old), update->top);
    return seen;
}
