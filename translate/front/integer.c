// Integer arithmetic.
#include "translate/front/front.h"

enum {
    SUBTRACT = 1,
    CARRY_IN = 2,
    ADDEND = 4,
    ONLY_24_BITS = 8
};

static tw_value *saturate32(tw_ir *ir, tw_value *wide)
{
    return LOW(tw_saturate(ir, wide, true, 32, true));
}

// As in the hardware, a subtraction adds the complement, and so its carry is set when it does not borrow.
static tw_value *add_with_flags(tw_front *f, tw_value *x, tw_value *y)
{
    tw_ir *ir = f->ir;
    const bool subtracts = f->variant & SUBTRACT, sets_carry = tw_take(f, "cc");
    if (x->type == TW_I32 && tw_take(f, "sat")) {
        x = tw_resize(ir, x, TW_I64, true);
        y = tw_resize(ir, y, TW_I64, true);
        return saturate32(ir, subtracts ? SUB(x, y) : ADD(x, y));
    }
    tw_value *sum = subtracts ? SUB(x, y) : ADD(x, y);
    if (!sets_carry && !(f->variant & CARRY_IN))
        return sum;
    tw_value *carry = subtracts ? UGE(x, y) : ULT(sum, x);
    if (f->variant & CARRY_IN) {
        tw_value *carry_in = GET(f->carry);
        tw_value *extra = tw_resize(ir, BIT(subtracts ? NOT(carry_in) : carry_in), x->type, false);
        carry = subtracts ? AND(carry, UGE(sum, extra)) : OR(carry, ULT(ADD(sum, extra), sum));
        sum = subtracts ? SUB(sum, extra) : ADD(sum, extra);
    }
    if (sets_carry)
        SET(f->carry, carry);
    return sum;
}

static void add(tw_front *f, tw_ir *ir)
{
    (void)ir;
    const tw_data type = f->types[0];
    tw_value *x = tw_read(f, 1, type), *y = tw_read(f, 2, type);
    tw_write(f, 0, type, add_with_flags(f, x, y));
}

static void multiply(tw_front *f, tw_ir *ir)
{
    enum {
        LOW_HALF,
        HIGH_HALF,
        WIDE
    };
    tw_data type = f->types[0];
    const bool is_signed = type.kind == 's';
    const int part = tw_require(f, type.bits < 64 ? "lo hi wide" : "lo hi");
    tw_value *x = tw_read(f, 1, type), *y = tw_read(f, 2, type), *product;
    if (f->variant & ONLY_24_BITS) {
        x = tw_resize(ir, tw_extend(ir, x, 24, is_signed), TW_I64, is_signed);
        y = tw_resize(ir, tw_extend(ir, y, 24, is_signed), TW_I64, is_signed);
        product = tw_resize(ir, SHR(MUL(x, y), part == HIGH_HALF ? 16 : 0), tw_type_of(type), false);
    } else if (part == HIGH_HALF) {
        product = type.bits < 32 ? SHR(MUL(x, y), type.bits) : tw_multiply_high(ir, x, y, is_signed);
    } else {
        type.bits = (uint8_t)(part == WIDE ? type.bits * 2 : type.bits);
        product =
            MUL(tw_resize(ir, x, tw_type_of(type), is_signed), tw_resize(ir, y, tw_type_of(type), is_signed));
    }
    tw_write(f, 0, type, f->variant & ADDEND ? add_with_flags(f, product, tw_read(f, 3, type)) : product);
}

// The hardware gives all ones for a zero divisor, and wraps on overflow. A device may trap on either, and
// Vulkan has no remainder of negative numbers.
static void divide(tw_front *f, tw_ir *ir)
{
    const tw_data type = f->types[0];
    tw_value *x = tw_read(f, 1, type), *y = tw_read(f, 2, type), *one = CONSTANT(x->type, 1);
    tw_value *is_zero = EQ(y, 0), *result;
    y = SELECT(is_zero, one, y);
    if (type.kind == 'u') {
        result = f->variant ? UREM(x, y) : UDIV(x, y);
    } else if (f->variant) {
        tw_value *size = tw_negate_if(ir, SLT(x, 0), x);
        result = tw_negate_if(ir, SLT(x, 0), UREM(size, tw_negate_if(ir, SLT(y, 0), y)));
    } else {
        tw_value *overflows = AND(EQ(y, -1), EQ(x, tw_sign_bit(x->type)));
        result = tw_binary(ir, TW_SDIV, x, SELECT(overflows, one, y));
    }
    tw_write(f, 0, type, SELECT(is_zero, CONSTANT(x->type, -1), result));
}

static void negate(tw_front *f, tw_ir *ir)
{
    tw_value *x = tw_read(f, 1, f->types[0]), *negated = SUB(CONSTANT(x->type, 0), x);
    tw_write(f, 0, f->types[0], f->variant ? SMAX(x, negated) : negated);
}

static tw_value *extreme(tw_ir *ir, tw_data type, bool is_max, tw_value *x, tw_value *y)
{
    return type.kind == 's' ? (is_max ? SMAX(x, y) : SMIN(x, y)) : (is_max ? UMAX(x, y) : UMIN(x, y));
}

static void min_or_max(tw_front *f, tw_ir *ir)
{
    const tw_data type = f->types[0];
    tw_value *x = tw_read(f, 1, type), *y = tw_read(f, 2, type);
    tw_write(f, 0, type, extreme(ir, type, f->variant, x, y));
}

// From capability 9.0. Compilers use these by themselves, so code for later targets has them unasked.
static void min_or_max_of_pairs(tw_front *f, tw_ir *ir)
{
    const bool is_signed = tw_require(f, "u16x2 s16x2");
    const tw_data type = {is_signed ? 's' : 'u', 32, false};
    tw_value *x = tw_read(f, 1, TW_B32), *y = tw_read(f, 2, TW_B32);
    tw_value *low = SHR(extreme(ir, type, f->variant, SHL(x, 16), SHL(y, 16)), 16);
    tw_write(f, 0, TW_B32, OR(AND(extreme(ir, type, f->variant, x, y), 0xffff0000), low));
}

static void add_distance(tw_front *f, tw_ir *ir)
{
    const tw_data type = f->types[0];
    tw_value *x = tw_read(f, 1, type), *y = tw_read(f, 2, type), *sum = tw_read(f, 3, type);
    tw_write(f, 0, type, ADD(sum, SUB(extreme(ir, type, true, x, y), extreme(ir, type, false, x, y))));
}

static void dot_product(tw_front *f, tw_ir *ir)
{
    const unsigned terms = (unsigned)f->variant, bits = 32 / terms;
    const unsigned first_byte = terms == 2 && tw_require(f, "lo hi") ? 2 : 0;
    const bool x_is_signed = f->types[0].kind == 's', y_is_signed = tw_type_at(f, 1, "us").kind == 's';
    tw_value *x = tw_read(f, 1, TW_B32), *y = tw_read(f, 2, TW_B32), *sum = tw_read(f, 3, TW_B32);
    if (terms == 4 && tw_has(&ir->caps, TW_HAS_DOT_PRODUCT)) {
        const tw_value dot = {.op = TW_DOT4,
                              .type = TW_I32,
                              .arg = {y_is_signed ? y : x, y_is_signed ? x : y},
                              .imm = (unsigned)x_is_signed + y_is_signed};
        tw_write(f, 0, TW_B32, ADD(sum, tw_emit(ir, dot)));
        return;
    }
    for (unsigned i = 0; i < terms; i++) {
        tw_value *factor = tw_extend(ir, SHR(x, i * bits), bits, x_is_signed);
        sum = ADD(sum, MUL(factor, tw_extend(ir, SHR(y, (first_byte + i) * 8), 8, y_is_signed)));
    }
    tw_write(f, 0, TW_B32, sum);
}

const tw_form tw_integer_forms[] = {
    {"add", "us", add, 0},
    {"sub", "us", add, SUBTRACT},
    {"addc", "us", add, CARRY_IN},
    {"subc", "us", add, SUBTRACT | CARRY_IN},
    {"mul", "us", multiply, 0},
    {"mad", "us", multiply, ADDEND},
    {"madc", "us", multiply, ADDEND | CARRY_IN},
    {"mul24", "us", multiply, ONLY_24_BITS},
    {"mad24", "us", multiply, ONLY_24_BITS | ADDEND},
    {"div", "us", divide, false},
    {"rem", "us", divide, true},
    {"neg", "s", negate, false},
    {"abs", "s", negate, true},
    {"min", "us", min_or_max, false},
    {"max", "us", min_or_max, true},
    {"min", "-", min_or_max_of_pairs, false},
    {"max", "-", min_or_max_of_pairs, true},
    {"sad", "us", add_distance, 0},
    {"dp2a", "us", dot_product, 2},
    {"dp4a", "us", dot_product, 4},
    {0},
};
