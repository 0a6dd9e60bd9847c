// Constant folding and the identities that later passes count on. The device's compiler does the rest.
#include <math.h>

#include "translate/ir/build.h"

static int64_t as_signed(const tw_value *constant)
{
    return constant->type == TW_I32 ? (int32_t)constant->imm : (int64_t)constant->imm;
}

static tw_value *evaluate_unary(tw_ir *ir, const tw_value *value, const tw_value *x)
{
    const uint64_t sign = tw_sign_bit(x->type);
    switch (value->op) {
    case TW_NOT:
        return BOOL(!x->imm);
    case TW_ZEXT:
    case TW_LOW:
    case TW_BITCAST:
        return CONSTANT(value->type, x->imm);
    case TW_SEXT:
        return I64(as_signed(x));
    case TW_HIGH:
        return I32(x->imm >> 32);
    case TW_TOP_BIT:
        return I32(x->imm ? 63 - __builtin_clzll(x->imm) : -1);
    case TW_FCONVERT:
        return x->imm ? NULL : CONSTANT(value->type, 0);
    case TW_FNEG:
        return CONSTANT(x->type, x->imm ^ sign);
    case TW_FABS:
        return CONSTANT(x->type, x->imm & ~sign);
    case TW_FLUSH:
        return CONSTANT(x->type, x->imm & 0x7F800000 ? x->imm : x->imm & sign);
    default:
        return NULL;
    }
}

static tw_value *evaluate_binary(tw_ir *ir, const tw_value *value, tw_value *x, tw_value *y)
{
    const tw_type type = value->type;
    const uint64_t count = y->imm & (tw_bits(type) - 1);
    switch (value->op) {
    case TW_ADD:
        return CONSTANT(type, x->imm + y->imm);
    case TW_SUB:
        return CONSTANT(type, x->imm - y->imm);
    case TW_MUL:
        return CONSTANT(type, x->imm * y->imm);
    case TW_UDIV:
        return CONSTANT(type, y->imm ? x->imm / y->imm : 0);
    case TW_UREM:
        return CONSTANT(type, y->imm ? x->imm % y->imm : 0);
    case TW_AND:
        return CONSTANT(type, x->imm & y->imm);
    case TW_OR:
        return CONSTANT(type, x->imm | y->imm);
    case TW_XOR:
        return CONSTANT(type, x->imm ^ y->imm);
    case TW_SHL:
        return CONSTANT(type, x->imm << count);
    case TW_SHR:
        return CONSTANT(type, x->imm >> count);
    case TW_SAR:
        return CONSTANT(type, as_signed(x) >> count);
    case TW_UMIN:
        return x->imm < y->imm ? x : y;
    case TW_UMAX:
        return x->imm > y->imm ? x : y;
    case TW_SMIN:
        return as_signed(x) < as_signed(y) ? x : y;
    case TW_SMAX:
        return as_signed(x) > as_signed(y) ? x : y;
    case TW_EQ:
        return BOOL(x->imm == y->imm);
    case TW_ULT:
        return BOOL(x->imm < y->imm);
    case TW_SLT:
        return BOOL(as_signed(x) < as_signed(y));
    case TW_PACK:
        return I64(x->imm | y->imm << 32);
    default:
        return NULL;
    }
}

static bool adds_constant(const tw_value *value)
{
    return value->op == TW_ADD && value->arg[1]->op == TW_CONST;
}

static tw_value *fold_with_constant(tw_ir *ir, const tw_value *value, tw_value *x, tw_value *constant)
{
    const uint64_t y = constant->imm;
    const bool is_power = y && !(y & (y - 1));
    switch (value->op) {
    case TW_ADD:
        return !y ? x : adds_constant(x) ? ADD(x->arg[0], x->arg[1]->imm + y) : NULL;
    case TW_SUB:
        return ADD(x, -y);
    case TW_MUL:
        return y == 1 ? x : NULL;
    case TW_UDIV:
        return is_power ? SHR(x, __builtin_ctzll(y)) : NULL;
    case TW_UREM:
        return x->range.most < y ? x : is_power ? AND(x, y - 1) : NULL;
    case TW_AND:
        return (tw_fill_below(x->range.most) & ~y) == 0 ? x : NULL;
    case TW_XOR:
        return !y ? x : x->type == TW_BOOL ? NOT(x) : NULL;
    case TW_OR:
    case TW_SHR:
    case TW_SHL:
    case TW_SAR:
        return !y ? x : NULL;
    case TW_UMIN:
        return x->range.most <= y ? x : NULL;
    case TW_FADD:
        // Mesa would drop this sum, which turns -0 into +0.
        return y || value->imm == TW_DOWN ? NULL : SELECT(FEQ(x, constant), constant, x);
    case TW_FDIV:
    case TW_FAST_DIV:
        // Mesa takes a division by a constant zero for undefined.
        if (y & ~tw_sign_bit(x->type))
            return NULL;
        return FMUL(x, tw_float(ir, x->type, y ? -INFINITY : INFINITY));
    case TW_EQ:
        if (x->op == TW_SELECT && x->arg[1]->op == TW_CONST && x->arg[2]->op == TW_CONST)
            return SELECT(x->arg[0], BOOL(x->arg[1]->imm == y), BOOL(x->arg[2]->imm == y));
        return NULL;
    default:
        return NULL;
    }
}

static tw_value *fold_unary(tw_ir *ir, const tw_value *value, tw_value *x)
{
    switch (value->op) {
    case TW_NOT:
    case TW_FNEG:
        return x->op == value->op ? x->arg[0] : NULL;
    case TW_FLUSH:
        return x->op == TW_FLUSH || x->op == TW_FLUSHING_FMA ? x : NULL;
    case TW_BITCAST:
        if (x->type == value->type)
            return x;
        return x->op == TW_BITCAST ? BITCAST(value->type, x->arg[0]) : NULL;
    case TW_LOW:
        if (adds_constant(x))
            return ADD(LOW(x->arg[0]), x->arg[1]->imm);
        return x->op == TW_ZEXT || x->op == TW_SEXT || x->op == TW_PACK ? x->arg[0] : NULL;
    case TW_HIGH:
        return x->op == TW_PACK ? x->arg[1] : NULL;
    case TW_EXTRACT:
        return x->op == TW_VECTOR ? x->arg[value->imm] : NULL;
    default:
        return NULL;
    }
}

static tw_value *fold_select(tw_ir *ir, tw_value *condition, tw_value *yes, tw_value *no)
{
    if (condition->op == TW_CONST)
        return condition->imm ? yes : no;
    if (yes == no)
        return yes;
    if (yes->type == TW_BOOL && yes->op == TW_CONST && no->op == TW_CONST)
        return yes->imm ? condition : NOT(condition);
    return condition->op == TW_NOT ? SELECT(condition->arg[0], no, yes) : NULL;
}

// The word whose two halves are put together again, or NULL.
static tw_value *rejoined(const tw_value *low, const tw_value *high)
{
    if (low->op != TW_AND || !tw_is_const(low->arg[1], UINT16_MAX) || high->op != TW_SHL ||
        !tw_is_const(high->arg[1], 16) || high->type != TW_I32)
        return NULL;
    high = high->arg[0];
    return high->op == TW_SHR && tw_is_const(high->arg[1], 16) && high->arg[0] == low->arg[0] ? low->arg[0]
                                                                                              : NULL;
}

tw_value *tw_fold(tw_ir *ir, tw_value *value)
{
    const tw_op_class class = tw_class_of(value->op);
    if (class == TW_CLASS_LEAF || class >= TW_CLASS_READ)
        return NULL;
    tw_value *x = value->arg[0], *y = value->arg[1];
    if (!y && x->op == TW_CONST)
        return evaluate_unary(ir, value, x);
    if (y && value->op == TW_SELECT)
        return fold_select(ir, x, y, value->arg[2]);
    if (x->op == TW_CONST && y->op == TW_CONST && value->op < TW_FADD)
        return evaluate_binary(ir, value, x, y);
    const tw_range range = tw_range_of(ir, value);
    if (range.least == range.most)
        return CONSTANT(value->type, range.least);
    if (!y)
        return fold_unary(ir, value, x);
    if (x->op == TW_CONST && (class == TW_CLASS_SWAP || value->op == TW_EQ || value->op == TW_FADD)) {
        value->arg[0] = y;
        value->arg[1] = x;
        return fold_with_constant(ir, value, y, x);
    }
    if (y->op == TW_CONST)
        return fold_with_constant(ir, value, x, y);
    if (value->op == TW_PACK && x->op == TW_LOW && y->op == TW_HIGH && x->arg[0] == y->arg[0])
        return x->arg[0];
    return value->op == TW_OR ? rejoined(x, y) : NULL;
}
