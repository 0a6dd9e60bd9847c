// Video instructions: on one part of each operand, or on all of their halves or bytes at once.
#include "translate/front/front.h"

enum {
    SUM,
    DIFFERENCE,
    DISTANCE,
    LEAST,
    GREATEST,
    AVERAGE,
    COMPARISON,
    LEFT_SHIFT,
    RIGHT_SHIFT
};

enum {
    THEN_ADD,
    THEN_MIN,
    THEN_MAX
};

typedef struct operation {
    int op;
    int mode;          // the order of a comparison, or whether a shift wraps
    bool is_signed[3]; // of d, a and b
    bool saturates;
} operation;

typedef struct part {
    unsigned bits, shift;
} part;

// An operand without its selector, unless that names an element of a vector.
static tw_operand bare_operand(tw_front *f, uint32_t index, tw_word *selector)
{
    tw_operand operand = *tw_operand_at(f, index);
    *selector = (tw_word){"", 0};
    if (operand.selector.length > 1) {
        *selector = operand.selector;
        operand.selector.length = 0;
    }
    return operand;
}

static part scalar_part(tw_front *f, tw_word selector)
{
    static const part parts[] = {{32, 0}, {8, 0}, {8, 8}, {8, 16}, {8, 24}, {16, 0}, {16, 16}};
    const int place = selector.length ? tw_word_among(selector, "b0 b1 b2 b3 h0 h1") : -1;
    if (selector.length && place < 0)
        tw_invalid(f, "'.%.*s' selects no byte or half", TW_WORD(selector));
    return parts[place + 1];
}

static tw_value *extract(tw_ir *ir, tw_value *word, part which, bool is_signed)
{
    return tw_extend(ir, SHR(word, which.shift), which.bits, is_signed);
}

static tw_value *merge(tw_ir *ir, tw_value *word, part which, tw_value *x)
{
    const uint64_t mask = tw_ones(which.bits) << which.shift;
    return OR(AND(word, ~mask), AND(SHL(x, which.shift), mask));
}

// Gives an i64. A minus sign flips `is_negated`, and is an error where that is NULL.
static tw_value *read_part(tw_front *f, uint32_t index, bool is_signed, bool *is_negated)
{
    tw_word selector;
    tw_operand operand = bare_operand(f, index, &selector);
    if (is_negated) {
        *is_negated ^= operand.is_negated;
        operand.is_negated = false;
    }
    if (index == 3 && selector.length)
        tw_invalid(f, "the last operand takes no selector");
    tw_value *word = tw_read_operand(f, &operand, TW_B32);
    return tw_resize(f->ir, extract(f->ir, word, scalar_part(f, selector), is_signed), TW_I64, is_signed);
}

static operation take_operation(tw_front *f, int op)
{
    operation o = {.op = op};
    const unsigned first = op == COMPARISON; // its result has no type
    f->modifiers_taken = 0;
    for (unsigned i = first; i < 3; i++)
        o.is_signed[i] = tw_require(f, i == 2 && op >= LEFT_SHIFT ? "u32" : "u32 s32");
    if (op >= COMPARISON)
        o.mode = tw_require(f, op == COMPARISON ? "eq ne lt ge gt le" : "clamp wrap");
    o.saturates = op != COMPARISON && tw_take(f, "sat");
    return o;
}

// Exact, since the operands are narrower than their type.
static tw_value *compute(tw_ir *ir, const operation *o, tw_value *a, tw_value *b)
{
    tw_value *x;
    switch (o->op) {
    case SUM:
        return ADD(a, b);
    case DIFFERENCE:
        return SUB(a, b);
    case DISTANCE:
        return SUB(SMAX(a, b), SMIN(a, b));
    case LEAST:
        return SMIN(a, b);
    case GREATEST:
        return SMAX(a, b);
    case AVERAGE:
        x = ADD(a, b);
        return SAR(ADD(x, BIT(SGE(x, 0))), 1);
    case COMPARISON:
        x = o->mode < 2 ? EQ(a, b) : o->mode < 4 ? SLT(a, b) : SLT(b, a);
        return tw_resize(ir, BIT(o->mode % 2 ? NOT(x) : x), a->type, false);
    default:
        x = o->mode ? AND(LOW(b), 31) : UMIN(LOW(b), 32);
        // 2^32 is out of every range, so it stands in for the results that an i64 cannot hold.
        return o->op == RIGHT_SHIFT ? SAR(a, x) : SHL(SELECT(EQ(x, 32), SMIN(a, 1), a), x);
    }
}

static void scalar(tw_front *f, tw_ir *ir)
{
    const operation o = take_operation(f, f->variant);
    const int then = tw_choose(f, "add min max");
    tw_word selector;
    const tw_operand result = bare_operand(f, 0, &selector);
    const part target = scalar_part(f, selector);
    tw_value *a = read_part(f, 1, o.is_signed[1], NULL), *b = read_part(f, 2, o.is_signed[2], NULL);
    tw_value *x = compute(ir, &o, a, b);
    if (o.saturates)
        x = tw_saturate(ir, x, true, target.bits, o.is_signed[0]);
    if (then >= 0 && selector.length)
        tw_invalid(f, "a merge excludes a second operation");
    if (then >= 0 || selector.length || f->at->operand_count > 3) {
        tw_value *c = read_part(f, 3, o.is_signed[0], NULL);
        x = then == THEN_ADD   ? ADD(x, c)
            : then == THEN_MIN ? SMIN(x, c)
            : then == THEN_MAX ? SMAX(x, c)
                               : merge(ir, c, target, x);
    }
    tw_write_operand(f, &result, TW_B32, LOW(x));
}

static void multiply_add(tw_front *f, tw_ir *ir)
{
    static const unsigned shifts[] = {0, 7, 15};
    const operation o = take_operation(f, SUM);
    const bool adds_one = tw_take(f, "po"), has_signed_factor = o.is_signed[1] || o.is_signed[2];
    bool negates_product = false, negates_addend = false;
    tw_value *a = read_part(f, 1, o.is_signed[1], adds_one ? NULL : &negates_product);
    tw_value *b = read_part(f, 2, o.is_signed[2], adds_one ? NULL : &negates_product);
    const bool is_signed = has_signed_factor || negates_product || tw_operand_at(f, 3)->is_negated;
    tw_value *c = read_part(f, 3, is_signed, adds_one || negates_product ? NULL : &negates_addend);
    tw_value *x = MUL(a, b);
    // An unsigned product may reach the sign bit, but it saturates long before.
    if (o.saturates && !has_signed_factor)
        x = UMIN(x, INT64_MAX / 2);
    x = negates_product ? SUB(c, x) : negates_addend ? SUB(x, c) : ADD(ADD(x, c), adds_one);
    x = SAR(x, shifts[tw_choose(f, "shr7 shr15") + 1]);
    tw_write(f, 0, TW_B32, LOW(o.saturates ? tw_saturate(ir, x, true, 32, is_signed) : x));
}

// The digits of a selector such as .b7250, the last one first. Gives their number, or 0 if it is malformed.
static unsigned read_digits(tw_word selector, unsigned count, unsigned limit, unsigned *digits)
{
    if (selector.length > count + 1 || selector.text[0] != (count == 2 ? 'h' : 'b'))
        return 0;
    for (unsigned i = 0; i + 1 < selector.length; i++) {
        const unsigned digit = (unsigned)(selector.text[selector.length - 1 - i] - '0');
        if (digit >= limit)
            return 0;
        digits[i] = digit;
    }
    return (unsigned)selector.length - 1;
}

// Either operand may take its elements from both registers.
static void read_elements(tw_front *f, const operation *o, unsigned count, tw_value *elements[2][4])
{
    tw_word selectors[2];
    tw_value *words[2];
    for (unsigned side = 0; side < 2; side++) {
        const tw_operand operand = bare_operand(f, side + 1, &selectors[side]);
        words[side] = tw_read_operand(f, &operand, TW_B32);
    }
    for (unsigned side = 0; side < 2; side++) {
        unsigned digits[4] = {side * count, side * count + 1, side * count + 2, side * count + 3};
        if (selectors[side].length && read_digits(selectors[side], count, count * 2, digits) != count)
            tw_invalid(f, "'.%.*s' does not select %u elements", TW_WORD(selectors[side]), count);
        for (unsigned i = 0; i < count; i++)
            elements[side][i] =
                extract(f->ir, words[digits[i] / count], (part){32 / count, digits[i] % count * 32 / count},
                        o->is_signed[side + 1]);
    }
}

static void packed(tw_front *f, tw_ir *ir)
{
    const unsigned count = f->at->mnemonic.text[f->at->mnemonic.length - 1] == '2' ? 2 : 4, bits = 32 / count;
    const operation o = take_operation(f, f->variant);
    const bool accumulates = !o.saturates && tw_take(f, "add");
    tw_word mask;
    const tw_operand result = bare_operand(f, 0, &mask);
    unsigned targets[4] = {0, 1, 2, 3};
    const unsigned target_count = mask.length ? read_digits(mask, count, count, targets) : count;
    tw_value *elements[2][4], *word = tw_read(f, 3, TW_B32);
    bool is_mask = target_count > 0;
    read_elements(f, &o, count, elements);
    for (unsigned i = 0; i < target_count; i++) {
        tw_value *x = compute(ir, &o, elements[0][targets[i]], elements[1][targets[i]]);
        if (o.saturates)
            x = tw_saturate(ir, x, true, bits, o.is_signed[0]);
        word = accumulates ? ADD(word, x) : merge(ir, word, (part){bits, targets[i] * bits}, x);
        is_mask &= !i || targets[i] > targets[i - 1];
    }
    if (!is_mask)
        tw_invalid(f, "'.%.*s' is no mask of %u elements", TW_WORD(mask), count);
    tw_write_operand(f, &result, TW_B32, word);
}

const tw_form tw_video_forms[] = {
    {"vadd", "us", scalar, SUM},           {"vadd2", "us", packed, SUM},
    {"vadd4", "us", packed, SUM},          {"vsub", "us", scalar, DIFFERENCE},
    {"vsub2", "us", packed, DIFFERENCE},   {"vsub4", "us", packed, DIFFERENCE},
    {"vabsdiff", "us", scalar, DISTANCE},  {"vabsdiff2", "us", packed, DISTANCE},
    {"vabsdiff4", "us", packed, DISTANCE}, {"vmin", "us", scalar, LEAST},
    {"vmin2", "us", packed, LEAST},        {"vmin4", "us", packed, LEAST},
    {"vmax", "us", scalar, GREATEST},      {"vmax2", "us", packed, GREATEST},
    {"vmax4", "us", packed, GREATEST},     {"vset", "us", scalar, COMPARISON},
    {"vset2", "us", packed, COMPARISON},   {"vset4", "us", packed, COMPARISON},
    {"vavrg2", "us", packed, AVERAGE},     {"vavrg4", "us", packed, AVERAGE},
    {"vshl", "us", scalar, LEFT_SHIFT},    {"vshr", "us", scalar, RIGHT_SHIFT},
    {"vmad", "us", multiply_add, 0},       {0},
};
