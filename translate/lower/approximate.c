// PTX's approximate functions, for devices whose own are less accurate than PTX promises. The coefficients
// are those of the Taylor series.
#include <math.h>

#include "translate/lower/lower.h"

static tw_value *polynomial(tw_ir *ir, tw_value *x, const double *coefficients, size_t count)
{
    tw_value *sum = F32(coefficients[--count]);
    while (count--)
        sum = FADD(FMUL(sum, x), F32(coefficients[count]));
    return sum;
}

static tw_value *nearest_whole(tw_ir *ir, tw_value *x)
{
    return tw_unary(ir, TW_FROUND, x, TW_NEAREST);
}

static tw_value *power_of_two(tw_ir *ir, tw_value *exponent)
{
    return BITCAST(TW_F32, SHL(ADD(exponent, 127), 23));
}

static tw_value *exponential(tw_ir *ir, tw_value *x)
{
    double terms[8] = {1};
    for (size_t i = 1; i < TW_COUNT(terms); i++)
        terms[i] = terms[i - 1] * M_LN2 / (double)i;
    tw_value *clamped = SELECT(FLT(x, F32(-200)), F32(-200), SELECT(FLT(F32(200), x), F32(200), x));
    tw_value *whole = nearest_whole(ir, SELECT(FEQ(x, x), clamped, F32(0)));
    tw_value *exponent = tw_convert(ir, TW_F2S, TW_I32, whole, 0), *half = SAR(exponent, 1);
    tw_value *fraction = polynomial(ir, FSUB(clamped, whole), terms, TW_COUNT(terms));
    return FMUL(FMUL(fraction, power_of_two(ir, half)), power_of_two(ir, SUB(exponent, half)));
}

// Takes no subnormal.
static tw_value *logarithm(tw_ir *ir, tw_value *x)
{
    enum {
        HALF_ROOT_OF_TWO = 0x3F3504F3
    };
    static const double terms[] = {2 * M_LOG2E, 2 * M_LOG2E / 3, 2 * M_LOG2E / 5, 2 * M_LOG2E / 7,
                                   2 * M_LOG2E / 9};
    tw_value *exponent = SAR(SUB(BITS(x), HALF_ROOT_OF_TWO), 23);
    tw_value *near_one = BITCAST(TW_F32, SUB(BITS(x), SHL(exponent, 23)));
    tw_value *ratio = tw_binary(ir, TW_FDIV, FSUB(near_one, F32(1)), FADD(near_one, F32(1)));
    tw_value *result = FADD(FMUL(ratio, polynomial(ir, FMUL(ratio, ratio), terms, TW_COUNT(terms))),
                            tw_convert(ir, TW_S2F, TW_F32, exponent, TW_NEAREST));
    result = SELECT(FLT(F32(0), x), SELECT(FEQ(x, F32(INFINITY)), x, result), F32(NAN));
    return SELECT(FEQ(x, F32(0)), F32(-INFINITY), result);
}

static tw_value *sine_or_cosine(tw_ir *ir, tw_value *x, bool is_cosine)
{
    // Two parts of pi, the first short enough for its multiples to be exact.
    const double high = 3.140625, low = M_PI - high;
    double terms[7] = {1};
    for (size_t i = 1; i < TW_COUNT(terms); i++)
        terms[i] = -terms[i - 1] / (double)((2 * i - is_cosine) * (2 * i + 1 - is_cosine));
    tw_value *turns = nearest_whole(ir, FMUL(x, F32(M_1_PI)));
    tw_value *rest = FSUB(FSUB(x, FMUL(turns, F32(high))), FMUL(turns, F32(low)));
    rest = SELECT(FEQ(turns, F32(0)), x, SELECT(FLT(F32(2), FABS(rest)), F32(0), rest));
    tw_value *result = polynomial(ir, FMUL(rest, rest), terms, TW_COUNT(terms));
    result = is_cosine ? result : FMUL(result, rest);
    tw_value *half = FMUL(turns, F32(0.5));
    return SELECT(FEQ(half, nearest_whole(ir, half)), result, FNEG(result));
}

tw_value *tw_lower_approximation(tw_ir *ir, tw_value *value, void *user)
{
    (void)user;
    tw_value *x = value->arg[0];
    switch (value->op) {
    case TW_FAST_DIV:
        return tw_binary(ir, TW_FDIV, x, value->arg[1]);
    case TW_FAST_SQRT:
        return tw_unary(ir, TW_FSQRT, x, TW_NEAREST);
    case TW_RSQRT:
        return tw_binary(ir, TW_FDIV, F32(1), tw_unary(ir, TW_FSQRT, x, TW_NEAREST));
    case TW_SIN:
    case TW_COS:
        return sine_or_cosine(ir, x, value->op == TW_COS);
    case TW_EXP2:
        return exponential(ir, x);
    case TW_LOG2:
        return logarithm(ir, x);
    default:
        return NULL;
    }
}
