#include "translate/lower/soft.h"

enum {
    LEADING_BIT = 62,
    EXPONENT_OF_ZERO = -100000
};

// significand * 2^(exponent - LEADING_BIT), with that bit set unless it is zero.
typedef struct number {
    tw_value *is_negative, *exponent, *significand;
    tw_value *is_zero, *is_infinite, *is_nan;
} number;

typedef struct wide {
    tw_value *high, *low;
} wide;

static uint64_t sign_bit(tw_format format)
{
    return (uint64_t)1 << (format.exponent_bits + format.fraction_bits);
}

static uint64_t infinity(tw_format format)
{
    return tw_ones(format.exponent_bits) << format.fraction_bits;
}

static int bias(tw_format format)
{
    return (int)tw_ones(format.exponent_bits - 1);
}

static tw_type holder(tw_format format)
{
    return format.fraction_bits > 23 ? TW_I64 : TW_I32;
}

static tw_value *magnitude(tw_ir *ir, tw_format format, tw_value *x)
{
    return AND(x, sign_bit(format) - 1);
}

static tw_value *with_sign(tw_ir *ir, tw_format format, tw_value *is_negative, tw_value *x)
{
    return SELECT(is_negative, OR(x, sign_bit(format)), x);
}

static number unpack(tw_ir *ir, tw_format format, tw_value *x)
{
    tw_value *size = magnitude(ir, format, x);
    tw_value *field = UMAX(tw_resize(ir, SHR(size, format.fraction_bits), TW_I32, false), 1);
    tw_value *digits = SUB(size, SHL(tw_resize(ir, SUB(field, 1), x->type, false), format.fraction_bits));
    tw_value *top = tw_top_bit(ir, digits), *is_zero = EQ(size, 0);
    tw_value *exponent = SUB(ADD(field, top), bias(format) + (int)format.fraction_bits);
    return (number){.is_negative = NE(AND(x, sign_bit(format)), 0),
                    .exponent = SELECT(is_zero, I32(EXPONENT_OF_ZERO), exponent),
                    .significand = SHL(tw_resize(ir, digits, TW_I64, false), SUB(I32(LEADING_BIT), top)),
                    .is_zero = is_zero,
                    .is_infinite = EQ(size, infinity(format)),
                    .is_nan = UGE(size, infinity(format) + 1)};
}

static tw_value *rounds_away(tw_ir *ir, tw_rounding rounding, tw_value *is_negative)
{
    return rounding == TW_DOWN ? is_negative : rounding == TW_UP ? NOT(is_negative) : BOOL(false);
}

// Rounds digits * 2^scale. An inexact value has its lowest bit set, at least two places below those kept.
static tw_value *pack(tw_ir *ir, tw_format format, tw_rounding rounding, tw_value *is_negative,
                      tw_value *digits, tw_value *scale)
{
    tw_value *top = tw_top_bit(ir, OR(digits, 1)), *leading = ADD(scale, top);
    tw_value *exponent = SMAX(leading, 1 - bias(format));
    tw_value *aligned = SHL(digits, SUB(I32(63), top));
    tw_value *shift = ADD(SUB(exponent, leading), 63 - format.fraction_bits);
    tw_value *kept = SELECT(ULT(shift, 64), SHR(aligned, AND(shift, 63)), I64(0));
    tw_value *rest = SELECT(ULT(shift, 65), SHL(aligned, AND(SUB(I32(64), shift), 63)), I64(1));
    tw_value *is_away = rounds_away(ir, rounding, is_negative);
    tw_value *goes_up =
        rounding == TW_NEAREST ? ULT(I64(INT64_MIN), OR(rest, AND(kept, 1))) : AND(is_away, NE(rest, 0));
    tw_value *field = ZEXT(ADD(SMIN(exponent, bias(format) + 1), bias(format) - 1));
    tw_value *bits = ADD(ADD(SHL(field, format.fraction_bits), kept), ZEXT(BIT(goes_up)));
    tw_value *most =
        SELECT(OR(is_away, rounding == TW_NEAREST), I64(infinity(format)), I64(infinity(format) - 1));
    bits = SELECT(EQ(digits, 0), I64(0), UMIN(bits, most));
    return with_sign(ir, format, is_negative, tw_resize(ir, bits, holder(format), false));
}

static tw_value *or_special(tw_ir *ir, tw_format format, tw_value *x, tw_value *is_nan, tw_value *is_infinite,
                            tw_value *is_negative)
{
    x = SELECT(is_infinite, with_sign(ir, format, is_negative, CONSTANT(x->type, infinity(format))), x);
    return SELECT(is_nan, CONSTANT(x->type, sign_bit(format) - 1), x);
}

static wide select_wide(tw_ir *ir, tw_value *condition, wide yes, wide no)
{
    return (wide){SELECT(condition, yes.high, no.high), SELECT(condition, yes.low, no.low)};
}

static wide negate_wide(tw_ir *ir, wide x)
{
    return (wide){ADD(INVERT(x.high), ZEXT(BIT(EQ(x.low, 0)))), ADD(INVERT(x.low), 1)};
}

// Whatever falls off sets the lowest bit. The count is below 128.
static wide shift_sticky(tw_ir *ir, wide x, tw_value *count)
{
    x = select_wide(ir, ULT(count, 64), x, (wide){I64(0), OR(x.high, ZEXT(BIT(NE(x.low, 0))))});
    count = AND(count, 63);
    tw_value *back = XOR(count, 63);
    tw_value *low = OR(SHR(x.low, count), SHL(SHL(x.high, 1), back));
    return (wide){SHR(x.high, count), OR(low, ZEXT(BIT(NE(SHL(SHL(x.low, 1), back), 0))))};
}

tw_value *tw_soft_fma(tw_ir *ir, tw_format format, tw_rounding rounding, tw_value *x, tw_value *y,
                      tw_value *z)
{
    const number a = unpack(ir, format, x), b = unpack(ir, format, y), c = unpack(ir, format, z);
    tw_value *product_is_negative = XOR(a.is_negative, b.is_negative),
             *exponent = ADD(a.exponent, b.exponent);
    const wide product = {tw_multiply_high(ir, a.significand, b.significand, false),
                          MUL(a.significand, b.significand)};
    const wide addend = {SHR(c.significand, 64 - LEADING_BIT), I64(0)};
    tw_value *product_leads = SGE(exponent, c.exponent), *subtracts = XOR(product_is_negative, c.is_negative);
    tw_value *leading = SMAX(exponent, c.exponent);

    const wide large = select_wide(ir, product_leads, product, addend);
    wide small = shift_sticky(ir, select_wide(ir, product_leads, addend, product),
                              UMIN(SUB(leading, SMIN(exponent, c.exponent)), 127));
    small = select_wide(ir, subtracts, negate_wide(ir, small), small);
    wide sum = {.low = ADD(large.low, small.low)};
    sum.high = ADD(ADD(large.high, small.high), ZEXT(BIT(ULT(sum.low, large.low))));
    tw_value *has_flipped = SLT(sum.high, 0);
    sum = select_wide(ir, has_flipped, negate_wide(ir, sum), sum);

    tw_value *excess = ADD(tw_top_bit(ir, sum.high), 1), *digits = shift_sticky(ir, sum, excess).low;
    tw_value *is_negative = XOR(SELECT(product_leads, product_is_negative, c.is_negative), has_flipped);
    is_negative = SELECT(AND(EQ(digits, 0), subtracts), BOOL(rounding == TW_DOWN), is_negative);
    tw_value *result =
        pack(ir, format, rounding, is_negative, digits, ADD(ADD(leading, excess), -2 * LEADING_BIT));

    tw_value *product_is_infinite = OR(a.is_infinite, b.is_infinite);
    tw_value *is_invalid =
        AND(product_is_infinite, OR(OR(a.is_zero, b.is_zero), AND(c.is_infinite, subtracts)));
    return or_special(ir, format, result, OR(OR(a.is_nan, b.is_nan), OR(c.is_nan, is_invalid)),
                      OR(product_is_infinite, c.is_infinite),
                      SELECT(c.is_infinite, c.is_negative, product_is_negative));
}

// Long division and its cousin for roots: one digit a turn.
typedef struct recurrence {
    tw_variable *digits, *remainder, *turns;
    tw_block *top;
} recurrence;

static recurrence begin_digits(tw_ir *ir, tw_value *remainder)
{
    recurrence r = {tw_variable_from(ir, I64(0)), NULL, NULL, NULL};
    r.remainder = tw_variable_from(ir, remainder);
    r.turns = tw_variable_from(ir, I32(0));
    r.top = tw_end(ir, tw_block_new(ir));
    return r;
}

// Gives `count` digits, and after them a bit for whether there are more.
static tw_value *end_digits(tw_ir *ir, const recurrence *r, tw_value *remainder, tw_value *trial,
                            unsigned count)
{
    tw_value *fits = UGE(remainder, trial);
    SET(r->digits, OR(SHL(GET(r->digits), 1), ZEXT(BIT(fits))));
    SET(r->remainder, SHL(SELECT(fits, SUB(remainder, trial), remainder), 1));
    SET(r->turns, ADD(GET(r->turns), 1));
    tw_jump_if(ir, ULT(GET(r->turns), count), r->top);
    return OR(SHL(GET(r->digits), 1), ZEXT(BIT(NE(GET(r->remainder), 0))));
}

tw_value *tw_soft_divide(tw_ir *ir, tw_format format, tw_rounding rounding, tw_value *x, tw_value *y)
{
    const number a = unpack(ir, format, x), b = unpack(ir, format, y);
    const unsigned count = format.fraction_bits + 4;
    const recurrence r = begin_digits(ir, a.significand);
    tw_value *digits =
        SELECT(b.is_infinite, I64(0), end_digits(ir, &r, GET(r.remainder), b.significand, count));
    tw_value *is_negative = XOR(a.is_negative, b.is_negative);
    tw_value *result =
        pack(ir, format, rounding, is_negative, digits, SUB(SUB(a.exponent, b.exponent), count));
    tw_value *is_invalid = OR(AND(a.is_zero, b.is_zero), AND(a.is_infinite, b.is_infinite));
    return or_special(ir, format, result, OR(OR(a.is_nan, b.is_nan), is_invalid),
                      OR(a.is_infinite, b.is_zero), is_negative);
}

tw_value *tw_soft_sqrt(tw_ir *ir, tw_format format, tw_rounding rounding, tw_value *x)
{
    const number a = unpack(ir, format, x);
    const unsigned count = format.fraction_bits + 3;
    tw_variable *radicand = tw_variable_from(ir, SHL(a.significand, AND(a.exponent, 1)));
    const recurrence r = begin_digits(ir, I64(0));
    tw_value *remainder = OR(SHL(GET(r.remainder), 1), SHR(GET(radicand), 62));
    SET(radicand, SHL(GET(radicand), 2));
    tw_value *digits = end_digits(ir, &r, remainder, OR(SHL(GET(r.digits), 2), 1), count);
    tw_value *result = pack(ir, format, rounding, a.is_negative, digits, SUB(SAR(a.exponent, 1), count));
    return or_special(ir, format, result, OR(a.is_nan, AND(a.is_negative, NOT(a.is_zero))), a.is_infinite,
                      BOOL(false));
}

tw_value *tw_soft_round(tw_ir *ir, tw_format format, tw_rounding rounding, tw_value *x)
{
    const uint64_t one = (uint64_t)bias(format) << format.fraction_bits,
                   half = one - ((uint64_t)1 << format.fraction_bits);
    tw_value *size = magnitude(ir, format, x), *is_negative = NE(size, x), *zero = CONSTANT(x->type, 0);
    tw_value *is_away = rounds_away(ir, rounding, is_negative);
    tw_value *exponent = SUB(tw_resize(ir, SHR(size, format.fraction_bits), TW_I32, false), bias(format));
    tw_value *fraction =
        SHR(CONSTANT(x->type, tw_ones(format.fraction_bits)), UMIN(exponent, format.fraction_bits));
    tw_value *is_odd = AND(NE(AND(size, ADD(fraction, 1)), 0), NE(fraction, 0));
    tw_value *increment = rounding == TW_NEAREST
                              ? ADD(SHR(fraction, 1), tw_resize(ir, BIT(is_odd), x->type, false))
                              : SELECT(is_away, fraction, zero);
    tw_value *becomes_one = rounding == TW_NEAREST ? UGE(size, half + 1) : AND(is_away, NE(size, 0));
    tw_value *small = SELECT(becomes_one, CONSTANT(x->type, one), zero);
    return with_sign(ir, format, is_negative,
                     SELECT(ULT(size, one), small, AND(ADD(size, increment), INVERT(fraction))));
}

tw_value *tw_soft_convert(tw_ir *ir, tw_format to, tw_rounding rounding, tw_format from, tw_value *x)
{
    const number a = unpack(ir, from, x);
    tw_value *result = pack(ir, to, rounding, a.is_negative, a.significand, SUB(a.exponent, LEADING_BIT));
    return or_special(ir, to, result, a.is_nan, a.is_infinite, a.is_negative);
}

tw_value *tw_soft_from_integer(tw_ir *ir, tw_format to, tw_rounding rounding, tw_value *x, bool is_signed)
{
    x = tw_resize(ir, x, TW_I64, is_signed);
    tw_value *is_negative = is_signed ? SLT(x, 0) : BOOL(false);
    return pack(ir, to, rounding, is_negative, tw_negate_if(ir, is_negative, x), I32(0));
}

tw_value *tw_soft_to_integer(tw_ir *ir, tw_format from, tw_value *x)
{
    const number a = unpack(ir, from, x);
    tw_value *size =
        SELECT(SLT(a.exponent, 0), I64(0), SHR(SHL(a.significand, 1), AND(SUB(I32(63), a.exponent), 63)));
    return tw_negate_if(ir, a.is_negative, size);
}

tw_value *tw_soft_compare(tw_ir *ir, tw_format format, tw_op op, tw_value *x, tw_value *y)
{
    tw_value *x_size = magnitude(ir, format, x), *y_size = magnitude(ir, format, y);
    x = tw_negate_if(ir, SLT(x, 0), x_size);
    y = tw_negate_if(ir, SLT(y, 0), y_size);
    tw_value *holds = op == TW_FEQ ? EQ(x, y) : op == TW_FLT ? SLT(x, y) : SGE(y, x);
    return AND(holds, ULT(UMAX(x_size, y_size), infinity(format) + 1));
}

// Dekker's way, with the larger term first, since Knuth's can overflow when the sum does not.
tw_value *tw_sum_error(tw_ir *ir, tw_value *x, tw_value *y, tw_value *sum)
{
    tw_value *is_swapped = FLT(FABS(x), FABS(y));
    return FSUB(SELECT(is_swapped, x, y), FSUB(sum, SELECT(is_swapped, y, x)));
}

tw_value *tw_sum_to_odd(tw_ir *ir, tw_value *x, tw_value *y)
{
    tw_value *sum = FADD(x, y), *error = tw_sum_error(ir, x, y, sum), *bits = BITS(sum);
    tw_value *truncated = ADD(bits, SAR(XOR(bits, BITS(error)), tw_bits(x->type) - 1));
    return BITCAST(x->type, SELECT(FLT(CONSTANT(x->type, 0), FABS(error)), OR(truncated, 1), bits));
}
