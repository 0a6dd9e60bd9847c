// Constant folding and the identities that later passes count on. The device's compiler does the rest.
#include <math.h>

#include "translate/ir/build.h"

static int64_t as_signed(const tw_value *constant)
{
    return constant->type == TW_I32 ? (int32_t)constant->imm : (int64_t)constant->imm;
}

static uint64_t fill_below(uint64_t x)
{
    return x ? UINT64_MAX >> __builtin_clzll(x) : 0;
}

static uint64_t bound_of_binary(const tw_value *value, uint64_t x, uint64_t y)
{
    const bool is_constant = value->arg[1]->op == TW_CONST;
    uint64_t result;
    switch (value->op) {
    case TW_AND:
    case TW_UMIN:
        return TW_MIN(x, y);
    case TW_OR:
    case TW_XOR:
        return fill_below(x | y);
    case TW_ADD:
        return __builtin_add_overflow(x, y, &result) ? UINT64_MAX : result;
    case TW_MUL:
        return __builtin_mul_overflow(x, y, &result) ? UINT64_MAX : result;
    case TW_SHL:
        return y < 32 && x <= UINT32_MAX ? x << y : UINT64_MAX;
    case TW_SHR:
        return is_constant ? x >> (y & 63) : x;
    case TW_UDIV:
        return is_constant && y ? x / y : x;
    case TW_UREM:
        return TW_MIN(x, y - 1);
    case TW_SELECT:
        return TW_MAX(y, value->arg[2]->bound);
    default:
        return UINT64_MAX;
    }
}

uint64_t tw_bound(const tw_ir *ir, const tw_value *value)
{
    uint64_t bound = UINT64_MAX;
    if (value->op == TW_CONST)
        bound = value->imm;
    else if (value->op == TW_THREAD)
        bound = ir->threads - 1;
    else if (value->op == TW_LOAD)
        bound = tw_ones(value->access.bytes * 8U);
    else if (value->op == TW_ZEXT || value->op == TW_LOW)
        bound = value->arg[0]->bound;
    else if (value->op == TW_TO_HALF)
        bound = UINT16_MAX;
    else if (value->arg[1])
        bound = bound_of_binary(value, value->arg[0]->bound, value->arg[1]->bound);
    return TW_MIN(bound, tw_ones(tw_bits(value->type)));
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
        return !y ? constant : y == 1 ? x : NULL;
    case TW_UDIV:
        return x->bound < y ? CONSTANT(x->type, 0) : is_power ? SHR(x, __builtin_ctzll(y)) : NULL;
    case TW_UREM:
        return x->bound < y ? x : is_power ? AND(x, y - 1) : NULL;
    case TW_AND:
        return !y ? constant : (fill_below(x->bound) & ~y) == 0 ? x : NULL;
    case TW_OR:
        return !y ? x : y == tw_ones(tw_bits(x->type)) ? constant : NULL;
    case TW_XOR:
        return !y ? x : x->type == TW_BOOL ? NOT(x) : NULL;
    case TW_SHR:
        return !y ? x : y < 64 && x->bound >> y == 0 ? CONSTANT(x->type, 0) : NULL;
    case TW_SHL:
    case TW_SAR:
        return !y ? x : NULL;
    case TW_UMIN:
        return x->bound <= y ? x : NULL;
    case TW_FADD:
        // Mesa would drop this sum, which turns -0 into +0.
        return y || value->imm == TW_DOWN ? NULL : SELECT(FEQ(x, constant), constant, x);
    case TW_FDIV:
    case TW_FAST_DIV:
        // Mesa takes a division by a constant zero for undefined.
        if (y & ~tw_sign_bit(x->type))
            return NULL;
        return FMUL(x, tw_float(ir, x->type, y ? -INFINITY : INFINITY));
    case TW_SLT:
        return !y && x->bound <= INT32_MAX ? BOOL(false) : NULL;
    case TW_ULT:
        return x->bound < y ? BOOL(true) : !y ? BOOL(false) : NULL;
    case TW_EQ:
        if (x->op == TW_SELECT && x->arg[1]->op == TW_CONST && x->arg[2]->op == TW_CONST)
            return SELECT(x->arg[0], BOOL(x->arg[1]->imm == y), BOOL(x->arg[2]->imm == y));
        return x->bound < y ? BOOL(false) : NULL;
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
        return x->op == TW_PACK ? x->arg[1] : x->bound <= UINT32_MAX ? I32(0) : NULL;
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
    if (!y)
        return x->op == TW_CONST ? evaluate_unary(ir, value, x) : fold_unary(ir, value, x);
    if (value->op == TW_SELECT)
        return fold_select(ir, x, y, value->arg[2]);
    if (x->op == TW_CONST && y->op == TW_CONST && value->op < TW_FADD)
        return evaluate_binary(ir, value, x, y);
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
