// 64-bit division for Vulkan. No GPU has the instruction, and NVIDIA's compiler can mistake two calls of its
// own routine for one when they share a dividend.
#include "translate/lower/lower.h"

enum {
    // Each step takes at least 19 bits off what is left of the quotient.
    STEPS = 4
};

// The reciprocal is made a little too small, so no step takes too much.
static tw_value *divide_wide(tw_ir *ir, tw_value *x, tw_value *y, bool wants_remainder)
{
    tw_value *reciprocal =
        tw_binary(ir, TW_FAST_DIV, F32(1 - 0x1p-20), tw_convert(ir, TW_U2F, TW_F32, y, TW_NEAREST));
    tw_value *quotient = I64(0);
    for (unsigned step = 0; step < STEPS; step++) {
        tw_value *estimate = FMUL(tw_convert(ir, TW_U2F, TW_F32, x, TW_NEAREST), reciprocal);
        tw_value *part = tw_convert(ir, TW_F2U, TW_I64, estimate, 0);
        quotient = ADD(quotient, part);
        x = SUB(x, MUL(part, y));
    }
    tw_value *is_done = ULT(x, y);
    return wants_remainder ? SELECT(is_done, x, SUB(x, y)) : SELECT(is_done, quotient, ADD(quotient, 1));
}

static tw_value *divide(tw_ir *ir, tw_op op, tw_value *x, tw_value *y)
{
    tw_variable *result = tw_variable_new(ir, TW_I64);
    tw_block *skip = tw_if(ir, EQ(HIGH(OR(x, y)), 0));
    SET(result, ZEXT(tw_binary(ir, op, LOW(x), LOW(y))));
    skip = tw_else(ir, skip);
    SET(result, divide_wide(ir, x, y, op == TW_UREM));
    tw_end(ir, skip);
    return GET(result);
}

static tw_value *lower(tw_ir *ir, tw_value *value, void *user)
{
    (void)user;
    tw_value *x = value->arg[0], *y = value->arg[1];
    if (value->op < TW_UDIV || value->op > TW_SDIV || value->type != TW_I64 || y->op == TW_CONST)
        return NULL;
    if (value->op != TW_SDIV)
        return divide(ir, value->op, x, y);
    tw_value *x_size = tw_negate_if(ir, SLT(x, 0), x), *y_size = tw_negate_if(ir, SLT(y, 0), y);
    tw_value *size = divide(ir, TW_UDIV, x_size, y_size);
    return tw_negate_if(ir, SLT(XOR(x, y), 0), size);
}

void tw_lower_integers(tw_ir *ir)
{
    if (ir->caps.language == TW_SPIRV)
        tw_rewrite(ir, lower, NULL);
}
