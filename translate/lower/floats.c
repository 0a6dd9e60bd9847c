// Exact float operations from what the device has: its own where they are right, then quick sequences with
// the rare cases in a branch, then f64 for f32, and last of all integers.
#include <math.h>
#include <string.h>

#include "translate/ir/passes.h"
#include "translate/lower/lower.h"
#include "translate/lower/soft.h"

static bool has(const tw_ir *ir, tw_feature feature)
{
    return tw_has(&ir->caps, feature);
}

static bool has_type(const tw_ir *ir, tw_type type)
{
    return type == TW_F64 ? has(ir, TW_HAS_F64) : type != TW_F32 || has(ir, TW_HAS_SUBNORMALS32);
}

static bool has_fma(const tw_ir *ir, tw_type type)
{
    return has_type(ir, type) && (type == TW_F64 ? has(ir, TW_HAS_FMA64) : tw_fuses32(&ir->caps));
}

// `quick` where `is_ordinary`, and else the operation itself, which a later stage lowers.
static tw_value *unless_rare(tw_ir *ir, const tw_value *value, tw_value *quick, tw_value *is_ordinary)
{
    if (tw_is_const(is_ordinary, true))
        return quick;
    tw_variable *result = tw_variable_from(ir, quick);
    tw_block *skip = tw_if(ir, NOT(is_ordinary));
    ir->here->is_rare = true;
    SET(result,
        tw_rounded(ir, value->op, (tw_rounding)value->imm, value->arg[0], value->arg[1], value->arg[2]));
    tw_end(ir, skip);
    return GET(result);
}

static tw_value *is_within(tw_ir *ir, tw_value *x, double least, double most)
{
    return AND(FLE(tw_float(ir, x->type, least), x), FLE(x, tw_float(ir, x->type, most)));
}

static tw_value *refine_quotient(tw_ir *ir, const tw_value *value)
{
    tw_value *x = value->arg[0], *y = value->arg[1], *estimate = tw_binary(ir, TW_FAST_DIV, F32(1), y);
    tw_value *reciprocal = FMA(estimate, FMA(FNEG(y), estimate, F32(1)), estimate);
    tw_value *quotient = FMUL(x, reciprocal);
    quotient = FMA(FMA(FNEG(y), quotient, x), reciprocal, quotient);
    // The remainder is exact, and nothing underflows. An overflow leaves NaN.
    tw_value *is_ordinary = AND(is_within(ir, FABS(y), 0x1p-126, 0x1p126), FLE(F32(0x1p-100), FABS(x)));
    return unless_rare(ir, value, quotient, AND(is_ordinary, FLE(F32(0x1p-100), FABS(quotient))));
}

// This has no branch, since NVIDIA's compiler would compute the rare arm beforehand.
static tw_value *refine_root(tw_ir *ir, const tw_value *value)
{
    tw_value *x = value->arg[0], *is_tiny = FLT(x, F32(0x1p-100)), *raised = FMUL(x, F32(0x1p64));
    tw_value *square = SELECT(is_tiny, raised, x), *estimate = tw_unary(ir, TW_RSQRT, square, 0);
    tw_value *root = FMUL(square, estimate);
    root = FMA(FMA(FNEG(root), root, square), FMUL(estimate, F32(0.5)), root);
    // Zeros and infinity are their own roots.
    return SELECT(FEQ(FABS(x), raised), x, SELECT(is_tiny, FMUL(root, F32(0x1p-32)), root));
}

// Turns a result that was rounded to nearest into the directed one.
static tw_value *redirect(tw_ir *ir, tw_rounding rounding, tw_value *nearest, tw_value *of_its_sign,
                          tw_value *is_above, tw_value *is_below)
{
    tw_value *bits = BITS(nearest), *is_negative = SLT(BITS(of_its_sign), 0);
    tw_value *towards_zero = SUB(bits, 1), *away = ADD(bits, 1);
    if (rounding == TW_DOWN)
        bits = SELECT(is_above, SELECT(is_negative, away, towards_zero), bits);
    else if (rounding == TW_UP)
        bits = SELECT(is_below, SELECT(is_negative, towards_zero, away), bits);
    else
        bits = SELECT(SELECT(is_negative, is_below, is_above), towards_zero, bits);
    return BITCAST(nearest->type, bits);
}

// An overflow leaves an infinite error of the right sign, and an infinite term leaves NaN, so both come out.
static tw_value *directed_sum(tw_ir *ir, const tw_value *value)
{
    tw_value *x = value->arg[0], *y = value->arg[1], *zero = CONSTANT(x->type, 0);
    tw_value *sum = FADD(x, y), *error = tw_sum_error(ir, x, y, sum);
    if (value->imm == TW_TO_ZERO) {
        tw_value *outwards = BITCAST(x->type, XOR(BITS(error), AND(BITS(sum), tw_sign_bit(x->type))));
        return BITCAST(x->type, SELECT(FLT(outwards, zero), SUB(BITS(sum), 1), BITS(sum)));
    }
    tw_value *result = redirect(ir, (tw_rounding)value->imm, sum, sum, FLT(error, zero), FLT(zero, error));
    if (value->imm != TW_DOWN)
        return result;
    tw_value *signed_zero = AND(OR(BITS(x), BITS(y)), tw_sign_bit(x->type));
    return SELECT(FEQ(sum, zero), BITCAST(x->type, signed_zero), result);
}

static double constant_of(const tw_value *x)
{
    const uint32_t bits = (uint32_t)x->imm;
    float number;
    memcpy(&number, &bits, sizeof number);
    return x->op == TW_CONST && x->type == TW_F32 ? number : NAN;
}

// When the result is near the addend their difference is exact, and a second fma gives the error, whose sign
// survives even an underflow. That covers the range reductions of CUDA's maths library.
static tw_value *directed_fma(tw_ir *ir, const tw_value *value)
{
    tw_value *x = value->arg[0], *y = value->arg[1], *z = value->arg[2];
    tw_value *nearest = FMA(x, y, z), *difference = FSUB(z, nearest);
    tw_value *is_above = SLT(BITS(FMA(x, y, difference)), 0),
             *is_below = SLT(BITS(FMA(FNEG(x), y, FSUB(nearest, z))), 0);
    const bool is_known = x->op == TW_FSAT && fabs(constant_of(y)) * 4 < fabs(constant_of(z));
    tw_value *is_near =
        is_known ? BOOL(true) : FLT(FABS(difference), FMUL(FABS(z), tw_float(ir, z->type, 0.25)));
    return unless_rare(ir, value, redirect(ir, (tw_rounding)value->imm, nearest, z, is_above, is_below),
                       is_near);
}

// One fma gives x * y - z, which has the sign of the error in a product, a quotient or a root even if it
// underflows. It is NaN where an operand is not finite, and those results are exact.
static tw_value *redirect_by_residue(tw_ir *ir, const tw_value *value, tw_value *nearest, tw_value *x,
                                     tw_value *y, tw_value *z)
{
    tw_value *residue = FMA(x, y, FNEG(z)), *is_number = FEQ(residue, residue);
    if (value->op == TW_FSQRT)
        is_number = AND(is_number, FLT(CONSTANT(z->type, 0), z));
    return redirect(ir, (tw_rounding)value->imm, nearest, nearest,
                    AND(is_number, SLT(BITS(FMA(FNEG(x), y, z)), 0)), AND(is_number, SLT(BITS(residue), 0)));
}

static tw_value *lower_directed(tw_ir *ir, tw_value *value, void *user)
{
    (void)user;
    if ((value->op != TW_FMUL && value->op != TW_FDIV && value->op != TW_FSQRT) || value->imm == TW_NEAREST ||
        !has_fma(ir, value->type))
        return NULL;
    tw_value *x = value->arg[0], *y = value->arg[1],
             *nearest = tw_rounded(ir, value->op, TW_NEAREST, x, y, NULL);
    if (value->op == TW_FMUL)
        return redirect_by_residue(ir, value, nearest, FNEG(x), y, FNEG(nearest));
    if (value->op == TW_FSQRT)
        return redirect_by_residue(ir, value, nearest, nearest, nearest, x);
    x = BITCAST(x->type, XOR(BITS(x), AND(BITS(y), tw_sign_bit(y->type))));
    return redirect_by_residue(ir, value, nearest, nearest, FABS(y), x);
}

static tw_value *min_or_max(tw_ir *ir, tw_op op, tw_value *x, tw_value *y)
{
    // A constant settles NaN, and zeros too unless it is the zero that loses.
    if (y->op == TW_CONST && !isnan(constant_of(y)) && y->imm != (op == TW_FMIN ? 0 : (uint32_t)INT32_MIN))
        return SELECT(op == TW_FMIN ? FLT(x, y) : FLT(y, x), x, y);
    tw_value *y_wins = OR(op == TW_FMIN ? FLT(y, x) : FLT(x, y), NOT(FEQ(x, x)));
    tw_value *either_zero = BITCAST(x->type, tw_binary(ir, op == TW_FMIN ? TW_OR : TW_AND, BITS(x), BITS(y)));
    return SELECT(FEQ(x, y), either_zero, SELECT(y_wins, y, x));
}

// NVIDIA's Vulkan converts 8 and 16 bits by an instruction of a quarter of the speed. This puts them into the
// last digits of a large number instead.
static tw_value *narrow_to_float(tw_ir *ir, const tw_value *value)
{
    tw_value *x = value->arg[0], *large = F32(0x1.8p23);
    const bool is_narrow = x->range.most <= UINT16_MAX || (value->op == TW_S2F && x->op == TW_SAR &&
                                                           x->arg[1]->op == TW_CONST && x->arg[1]->imm >= 16);
    if (!is_narrow || x->type != TW_I32 || value->type != TW_F32 || ir->caps.language != TW_SPIRV ||
        !has_type(ir, TW_F32))
        return NULL;
    return FSUB(BITCAST(TW_F32, ADD(x, BITS(large))), large);
}

static tw_value *lower_quickly(tw_ir *ir, tw_value *value, void *user)
{
    (void)user;
    tw_value *x = value->arg[0];
    const bool can_refine =
        value->type == TW_F32 && value->imm == TW_NEAREST && has(ir, TW_HAS_REFINE32) && has_fma(ir, TW_F32);
    switch (value->op) {
    case TW_FADD:
        return value->imm != TW_NEAREST && has_type(ir, x->type) ? directed_sum(ir, value) : NULL;
    case TW_FMA:
        return value->imm != TW_NEAREST && has_type(ir, x->type) ? directed_fma(ir, value) : NULL;
    case TW_S2F:
    case TW_U2F:
        return narrow_to_float(ir, value);
    case TW_FDIV:
        return can_refine && !has(ir, TW_HAS_DIVIDE32) ? refine_quotient(ir, value) : NULL;
    case TW_FSQRT:
        return can_refine && !has(ir, TW_HAS_SQRT32) ? refine_root(ir, value) : NULL;
    default:
        return NULL;
    }
}

static tw_value *lower_choices(tw_ir *ir, tw_value *value, void *user)
{
    (void)user;
    tw_value *x = value->arg[0];
    const bool has_minmax =
        has_type(ir, value->type) && has(ir, value->type == TW_F64 ? TW_HAS_MINMAX64 : TW_HAS_MINMAX);
    switch (value->op) {
    case TW_FMIN:
    case TW_FMAX:
        return has_minmax ? NULL : min_or_max(ir, value->op, x, value->arg[1]);
    case TW_FSAT: {
        tw_value *zero = CONSTANT(x->type, 0), *one = tw_float(ir, x->type, 1);
        if (has_minmax)
            return tw_binary(ir, TW_FMIN, tw_binary(ir, TW_FMAX, x, zero), one);
        return SELECT(FLT(zero, x), SELECT(FLT(x, one), x, one), zero);
    }
    case TW_FLUSH:
        if (has(ir, TW_HAS_FLUSHING_FMA32))
            return tw_emit(ir,
                           (tw_value){.op = TW_FLUSHING_FMA, .type = TW_F32, .arg = {x, F32(1), F32(-0.0)}});
        return BITCAST(TW_F32, SELECT(EQ(AND(BITS(x), 0x7F800000), 0), AND(BITS(x), INT32_MIN), BITS(x)));
    default:
        return NULL;
    }
}

static bool is_native(const tw_ir *ir, const tw_value *value)
{
    const bool is_double = value->type == TW_F64;
    if (value->op < TW_FADD || value->op > TW_FLE)
        return true;
    if (value->op == TW_FNEG || value->op == TW_FABS)
        return has_type(ir, value->type);
    if (value->op == TW_FROM_HALF || value->op == TW_TO_HALF)
        return has(ir, TW_HAS_HALF) && value->imm == TW_NEAREST;
    if (!has_type(ir, value->type) || !has_type(ir, value->arg[0]->type) ||
        (value->imm != TW_NEAREST && value->op != TW_FROUND))
        return false;
    switch (value->op) {
    case TW_FMA:
        return has_fma(ir, value->type);
    case TW_FDIV:
        return has(ir, is_double ? TW_HAS_DIVIDE64 : TW_HAS_DIVIDE32);
    case TW_FSQRT:
        return has(ir, is_double ? TW_HAS_SQRT64 : TW_HAS_SQRT32);
    case TW_FROUND:
        return !is_double || has(ir, TW_HAS_ROUND64);
    default:
        return true;
    }
}

// f64 holds an f32 product exactly, and has so many more bits that a quotient or a root rounds twice
// unharmed.
static tw_value *lower_through_double(tw_ir *ir, tw_value *value, void *user)
{
    (void)user;
    const bool is_possible = value->op == TW_FMA || (value->op == TW_FDIV && has(ir, TW_HAS_DIVIDE64)) ||
                             (value->op == TW_FSQRT && has(ir, TW_HAS_SQRT64));
    if (!is_possible || value->type != TW_F32 || value->imm != TW_NEAREST || is_native(ir, value) ||
        !has_type(ir, TW_F32) || !has_type(ir, TW_F64))
        return NULL;
    tw_value *wide[4] = {0};
    tw_each_arg (a, value)
        wide[a] = tw_convert(ir, TW_FCONVERT, TW_F64, value->arg[a], TW_NEAREST);
    tw_value *result = value->op == TW_FMA ? tw_sum_to_odd(ir, FMUL(wide[0], wide[1]), wide[2])
                                           : tw_rounded(ir, value->op, TW_NEAREST, wide[0], wide[1], NULL);
    return tw_convert(ir, TW_FCONVERT, TW_F32, result, TW_NEAREST);
}

static tw_format format_of(tw_type type)
{
    return type == TW_F64 ? TW_DOUBLE : TW_SINGLE;
}

static tw_value *compute_with_integers(tw_ir *ir, const tw_value *value)
{
    const tw_rounding rounding = (tw_rounding)value->imm;
    const tw_type source = value->arg[0]->type;
    const tw_format format = format_of(source), to = format_of(value->type);
    const uint64_t sign = tw_sign_bit(source);
    tw_value *x = BITS(value->arg[0]), *y = value->arg[1] ? BITS(value->arg[1]) : NULL;
    switch (value->op) {
    case TW_FADD:
        return tw_soft_fma(ir, format, rounding, x, BITS(tw_float(ir, source, 1)), y);
    case TW_FMUL:
        return tw_soft_fma(ir, format, rounding, x, y, CONSTANT(x->type, rounding == TW_DOWN ? 0 : sign));
    case TW_FMA:
        return tw_soft_fma(ir, format, rounding, x, y, BITS(value->arg[2]));
    case TW_FDIV:
        return tw_soft_divide(ir, format, rounding, x, y);
    case TW_FSQRT:
        return tw_soft_sqrt(ir, format, rounding, x);
    case TW_FROUND:
        return tw_soft_round(ir, format, rounding, x);
    case TW_FCONVERT:
        return tw_soft_convert(ir, to, rounding, format, x);
    case TW_TO_HALF:
        return tw_soft_convert(ir, TW_HALF, rounding, TW_SINGLE, x);
    case TW_FROM_HALF:
        return tw_soft_convert(ir, TW_SINGLE, TW_NEAREST, TW_HALF, x);
    case TW_S2F:
    case TW_U2F:
        return tw_soft_from_integer(ir, to, rounding, x, value->op == TW_S2F);
    case TW_F2S:
    case TW_F2U:
        return tw_resize(ir, tw_soft_to_integer(ir, format, x), value->type, false);
    case TW_FNEG:
        return XOR(x, sign);
    case TW_FABS:
        return AND(x, ~sign);
    default:
        return tw_soft_compare(ir, format, value->op, x, y);
    }
}

static tw_value *lower_to_integers(tw_ir *ir, tw_value *value, void *user)
{
    (void)user;
    return is_native(ir, value) ? NULL : BITCAST(value->type, compute_with_integers(ir, value));
}

// By now an f64 is only ever moved, selected and cast.
static void retype_doubles(tw_ir *ir)
{
    tw_each (i, ir->leaves)
        if (ir->leaves.at[i]->type == TW_F64)
            ir->leaves.at[i]->type = TW_I64;
    tw_each (i, ir->blocks) {
        tw_each_value (value, ir->blocks.at[i]) {
            if (value->type == TW_F64)
                value->type = TW_I64;
            if ((value->op == TW_GET || value->op == TW_SET) && value->variable->type == TW_F64)
                value->variable->type = TW_I64;
        }
    }
}

void tw_lower_floats(tw_ir *ir)
{
    if (!has(ir, TW_HAS_APPROXIMATIONS))
        tw_rewrite(ir, tw_lower_approximation, NULL);
    tw_rewrite(ir, lower_directed, NULL);
    tw_rewrite(ir, lower_quickly, NULL);
    tw_rewrite(ir, lower_choices, NULL);
    tw_rewrite(ir, lower_through_double, NULL);
    tw_rewrite(ir, lower_to_integers, NULL);
    if (!has(ir, TW_HAS_F64))
        retype_doubles(ir);
    tw_simplify(ir);
}
