// Comparisons and selections.
#include "translate/front/front.h"

enum {
    EQUAL,
    NOT_EQUAL,
    LESS,
    LESS_OR_EQUAL,
    GREATER,
    GREATER_OR_EQUAL,
    RELATIONS
};

static tw_value *compare_integers(tw_ir *ir, int relation, bool is_signed, tw_value *x, tw_value *y)
{
    if (relation >= RELATIONS) {
        is_signed = false;
        relation += LESS - RELATIONS;
    }
    if (relation <= NOT_EQUAL)
        return relation == EQUAL ? EQ(x, y) : NE(x, y);
    const bool is_swapped = relation == LESS_OR_EQUAL || relation == GREATER;
    tw_value *is_less = tw_binary(ir, is_signed ? TW_SLT : TW_ULT, is_swapped ? y : x, is_swapped ? x : y);
    return relation == LESS || relation == GREATER ? is_less : NOT(is_less);
}

static tw_value *compare_floats(tw_ir *ir, int relation, tw_value *x, tw_value *y)
{
    static const int opposites[] = {NOT_EQUAL, EQUAL, GREATER_OR_EQUAL, GREATER, LESS_OR_EQUAL, LESS};
    switch (relation) {
    case EQUAL:
        return FEQ(x, y);
    case NOT_EQUAL:
        return OR(FLT(x, y), FLT(y, x));
    case LESS:
        return FLT(x, y);
    case LESS_OR_EQUAL:
        return FLE(x, y);
    case GREATER:
        return FLT(y, x);
    case GREATER_OR_EQUAL:
        return FLE(y, x);
    case 2 * RELATIONS:
        return AND(FEQ(x, x), FEQ(y, y));
    case 2 * RELATIONS + 1:
        return NOT(compare_floats(ir, 2 * RELATIONS, x, y));
    default:
        return NOT(compare_floats(ir, opposites[relation - RELATIONS], x, y));
    }
}

// Gives each element's outcome, or else the outcome and its opposite, combined with the last operand.
static void compare(tw_front *f, tw_data type, tw_value *outcomes[2])
{
    tw_ir *ir = f->ir;
    tw_value *x = tw_read(f, 1, type), *y = tw_read(f, 2, type);
    if (strchr("bus", type.kind)) {
        outcomes[0] =
            compare_integers(ir, tw_require(f, "eq ne lt le gt ge lo ls hi hs"), type.kind == 's', x, y);
    } else {
        const int relation = tw_require(f, "eq ne lt le gt ge equ neu ltu leu gtu geu num nan");
        const bool flush = tw_take(f, "ftz");
        for (unsigned i = 0; i <= type.is_pair; i++) {
            tw_value *left = tw_widen(ir, type, x, i, flush);
            outcomes[i] = compare_floats(ir, relation, left, tw_widen(ir, type, y, i, flush));
        }
    }
    if (!type.is_pair)
        outcomes[1] = NOT(outcomes[0]);
    const int combine = tw_choose(f, "and or xor");
    for (unsigned i = 0; i < 2 && combine >= 0; i++)
        outcomes[i] = tw_binary(ir, (tw_op)(TW_AND + combine), outcomes[i], tw_read(f, 3, TW_PRED));
}

static void set_predicate(tw_front *f, tw_ir *ir)
{
    (void)ir;
    tw_value *outcomes[2] = {0};
    compare(f, f->types[0], outcomes);
    tw_write_with_predicate(f, TW_PRED, outcomes[0], outcomes[1]);
}

static void set_value(tw_front *f, tw_ir *ir)
{
    const tw_data type = f->types[0], source = tw_type_at(f, 1, "busfhB");
    const uint32_t truth = type.kind == 'f'   ? 0x3F800000
                           : type.kind == 'h' ? 0x3C00
                           : type.kind == 'B' ? 0x3F80
                                              : UINT32_MAX;
    tw_value *outcomes[2] = {0};
    compare(f, source, outcomes);
    tw_take(f, "ftz");
    tw_value *result = SELECT(outcomes[0], I32(source.is_pair ? truth & 0xFFFF : truth), I32(0));
    tw_write(f, 0, type, source.is_pair ? OR(result, SELECT(outcomes[1], I32(truth << 16), I32(0))) : result);
}

static void select_by_predicate(tw_front *f, tw_ir *ir)
{
    tw_value *yes = tw_read(f, 1, f->types[0]), *no = tw_read(f, 2, f->types[0]);
    tw_write(f, 0, f->types[0], SELECT(tw_read(f, 3, TW_PRED), yes, no));
}

static void select_by_sign(tw_front *f, tw_ir *ir)
{
    const tw_data by = tw_type_at(f, 1, "sf");
    tw_value *yes = tw_read(f, 1, f->types[0]), *no = tw_read(f, 2, f->types[0]), *x = tw_read(f, 3, by);
    tw_value *is_yes =
        by.kind == 's' ? SGE(x, 0) : FLE(CONSTANT(x->type, 0), tw_widen(ir, by, x, 0, tw_take(f, "ftz")));
    tw_write(f, 0, f->types[0], SELECT(is_yes, yes, no));
}

static void classify(tw_front *f, tw_ir *ir)
{
    const unsigned bits = f->types[0].bits;
    const uint64_t least_normal = (uint64_t)1 << (bits == 32 ? 23 : 52),
                   infinity = tw_ones(bits - 1) & -least_normal;
    tw_value *x = AND(BITS(tw_read(f, 1, f->types[0])), tw_ones(bits - 1));
    tw_value *is_finite = ULT(x, infinity), *is_subnormal = ULT(SUB(x, 1), least_normal - 1);
    tw_value *const classes[] = {is_finite,
                                 EQ(x, infinity),
                                 ULT(x, infinity + 1),
                                 UGE(x, infinity + 1),
                                 AND(is_finite, NOT(is_subnormal)),
                                 is_subnormal};
    tw_write(f, 0, TW_PRED, classes[tw_require(f, "finite infinite number notanumber normal subnormal")]);
}

const tw_form tw_compare_forms[] = {
    {"setp", "busfhB", set_predicate, 0},
    {"set", "usfhB", set_value, 0},
    {"selp", "busf", select_by_predicate, 0},
    {"slct", "busf", select_by_sign, 0},
    {"testp", "f", classify, 0},
    {0},
};
