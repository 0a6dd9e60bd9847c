// Moves and conversions.
#include <math.h>

#include "translate/front/front.h"
#include "translate/lower/soft.h"

// mov packs a vector into a scalar, and unpacks one.
static void move_pieces(tw_front *f, tw_ir *ir, const tw_operand *to, const tw_operand *from)
{
    const tw_data whole = {'b', f->types[0].bits, false};
    const uint32_t count = (to->kind == TW_OPERAND_VECTOR ? to : from)->count;
    if ((count != 1 && count != 2 && count != 4) || whole.bits < count * 8) {
        tw_invalid(f, "a vector of %u does not fit the type", count);
        return;
    }
    const tw_data piece = {'b', (uint8_t)(whole.bits / count), false};
    const tw_type type = tw_type_of(whole);
    if (to->kind == TW_OPERAND_VECTOR) {
        tw_value *x = tw_read_operand(f, from, whole);
        for (uint32_t i = 0; i < count; i++)
            tw_write_operand(f, &to->items[i], piece,
                             piece.bits == 32 && i
                                 ? HIGH(x)
                                 : tw_resize(ir, SHR(x, i * piece.bits), tw_type_of(piece), false));
        return;
    }
    tw_value *pieces[4], *x = CONSTANT(type, 0);
    for (uint32_t i = 0; i < count; i++) {
        pieces[i] = tw_read_operand(f, &from->items[i], piece);
        x = OR(x, SHL(tw_resize(ir, pieces[i], type, false), i * piece.bits));
    }
    tw_write_operand(f, to, whole, piece.bits == 32 && count == 2 ? PACK(pieces[0], pieces[1]) : x);
}

// The 32-bit words of a .b128 register, or of a vector that fills one.
static void move_words(tw_front *f, tw_ir *ir, const tw_operand *to, const tw_operand *from)
{
    const uint32_t read = from->count == 4 ? 4 : 2, written = to->count == 4 ? 4 : 2;
    tw_value *words[4];
    from = tw_items(f, from, read);
    to = tw_items(f, to, written);
    for (uint32_t i = 0; i < 4; i++) {
        tw_value *x = tw_read_operand(f, &from[i * read / 4], read == 4 ? TW_B32 : TW_B64);
        words[i] = read == 4 ? x : i % 2 ? HIGH(x) : LOW(x);
    }
    for (uint32_t i = 0; i < written; i++)
        tw_write_operand(f, &to[i], written == 4 ? TW_B32 : TW_B64,
                         written == 4 ? words[i] : PACK(words[2 * i], words[2 * i + 1]));
}

static void move(tw_front *f, tw_ir *ir)
{
    const tw_operand *to = tw_operand_at(f, 0), *from = tw_operand_at(f, 1);
    const uint32_t count = 1U << (tw_choose(f, "v2 v4") + 1);
    if (!f->types[0].kind) {
        tw_require(f, "b128");
        move_words(f, ir, to, from);
        return;
    }
    if (count == 1 && (to->kind == TW_OPERAND_VECTOR || from->kind == TW_OPERAND_VECTOR)) {
        move_pieces(f, ir, to, from);
        return;
    }
    tw_value *values[4];
    from = tw_items(f, from, count);
    to = tw_items(f, to, count);
    for (uint32_t i = 0; i < count; i++)
        values[i] = tw_read_operand(f, &from[i], f->types[0]);
    for (uint32_t i = 0; i < count; i++)
        tw_write_operand(f, &to[i], f->types[0], values[i]);
}

static tw_value *saturate(tw_ir *ir, tw_value *x, bool is_signed, tw_data to)
{
    return tw_saturate(ir, x, is_signed, to.bits, to.kind == 's');
}

static void convert_and_pack(tw_front *f, tw_ir *ir)
{
    static const tw_data small_types[] = {{'u', 4, false}, {'s', 4, false}, {'u', 2, false}, {'s', 2, false}};
    const int small = tw_choose(f, "u4 s4 u2 s2");
    const tw_data to = small >= 0 ? small_types[small] : tw_type_at(f, 0, "us");
    tw_require(f, "sat");
    if (to.bits > 16)
        tw_invalid(f, "only types of up to 16 bits can be packed");
    tw_value *result = to.bits < 16 ? tw_read(f, 3, TW_B32) : I32(0);
    for (uint32_t i = 1; i <= 2 && to.bits <= 16; i++)
        result =
            OR(SHL(result, to.bits), AND(saturate(ir, tw_read(f, i, TW_B32), true, to), tw_ones(to.bits)));
    tw_write(f, 0, TW_B32, result);
}

static tw_value *float_to_integer(tw_front *f, tw_ir *ir, tw_data to, tw_value *x)
{
    const tw_rounding rounding = (tw_rounding)tw_require(f, "rni rzi rmi rpi");
    const tw_type type = tw_type_of(to);
    const bool is_signed = to.kind == 's';
    const uint64_t most = tw_ones(to.bits - is_signed);
    const double limit = ldexp(1, to.bits - is_signed);
    tw_take(f, "sat");
    if (x->type == TW_F32 && type == TW_I32 && tw_has(&ir->caps, TW_HAS_SATURATION) &&
        tw_has(&ir->caps, TW_HAS_SUBNORMALS32))
        return saturate(ir, tw_convert(ir, is_signed ? TW_SATURATE_S32 : TW_SATURATE_U32, type, x, rounding),
                        is_signed, to);
    if (rounding != TW_TO_ZERO)
        x = tw_unary(ir, TW_FROUND, x, rounding);
    tw_value *result = tw_convert(ir, is_signed ? TW_F2S : TW_F2U, type, x, 0);
    result = SELECT(FLE(tw_float(ir, x->type, limit), x), CONSTANT(type, most), result);
    result = SELECT(FLE(x, tw_float(ir, x->type, is_signed ? -limit : 0)),
                    CONSTANT(type, is_signed ? ~most : 0), result);
    const bool is_wide = x->type == TW_F64 || to.bits == 64;
    return SELECT(FEQ(x, x), result, CONSTANT(type, is_wide ? (uint64_t)1 << (to.bits - 1) : 0));
}

static void to_integer(tw_front *f, tw_ir *ir)
{
    if (tw_take(f, "pack")) {
        convert_and_pack(f, ir);
        return;
    }
    const tw_data to = f->types[0], from = tw_type_at(f, 1, "usfhB");
    tw_value *x = tw_read(f, 1, from);
    if (from.kind == 'u' || from.kind == 's') {
        const bool is_signed = from.kind == 's';
        x = tw_resize(ir, tw_take(f, "sat") ? saturate(ir, x, is_signed, to) : x, tw_type_of(to), is_signed);
    } else {
        x = float_to_integer(f, ir, to, tw_widen(ir, from, x, 0, tw_take(f, "ftz") && from.kind == 'f'));
    }
    tw_write(f, 0, to, x);
}

static tw_value *element_to_float(tw_ir *ir, tw_data to, tw_data from, tw_value *x, tw_rounding rounding)
{
    const tw_type type = to.bits == 64 ? TW_F64 : TW_F32;
    if (from.kind == 'u' || from.kind == 's') {
        if (to.kind == 'B')
            return tw_soft_from_integer(ir, TW_BFLOAT, rounding, x, from.kind == 's');
        // An integer that is inexact in f32 overflows f16 either way.
        const bool is_exact = to.kind == 'h' || from.bits < (type == TW_F64 ? 64 : 32);
        x = tw_convert(ir, from.kind == 's' ? TW_S2F : TW_U2F, type, x, is_exact ? TW_NEAREST : rounding);
    } else if (x->type == TW_F64 && to.kind != 'f') {
        return tw_soft_convert(ir, to.kind == 'h' ? TW_HALF : TW_BFLOAT, rounding, TW_DOUBLE, BITS(x));
    } else if (x->type != type) {
        x = tw_convert(ir, TW_FCONVERT, type, x, type == TW_F64 ? TW_NEAREST : rounding);
    }
    return tw_narrow(ir, to, x, rounding);
}

static void to_float(tw_front *f, tw_ir *ir)
{
    const tw_data to = f->types[0], from = tw_type_at(f, 1, "usfhB");
    const bool flush = tw_take(f, "ftz"), is_float = from.kind != 'u' && from.kind != 's';
    const bool stays_finite = to.kind != 'f' && tw_take(f, "satfinite");
    const int whole = is_float ? tw_choose(f, "rni rzi rmi rpi") : -1;
    const tw_rounding rounding = tw_take_rounding(f, TW_NEAREST);
    tw_value *results[2];
    for (unsigned i = 0; i <= to.is_pair; i++) {
        tw_value *x = tw_read(f, to.is_pair ? 2 - i : 1, from);
        x = is_float ? tw_widen(ir, from, x, 0, flush && from.kind == 'f' && to.kind != 'h') : x;
        x = element_to_float(ir, to, from, whole < 0 ? x : tw_unary(ir, TW_FROUND, x, (unsigned)whole),
                             rounding);
        results[i] = stays_finite ? SUB(x, BIT(EQ(AND(x, 0x7FFF), to.kind == 'h' ? 0x7C00 : 0x7F80))) : x;
    }
    tw_write(f, 0, to, tw_finish_floats(f, to, results, flush && to.kind == 'f'));
}

static void to_tensor_float(tw_front *f, tw_ir *ir)
{
    enum {
        DROPPED = 0x1FFF,
        INFINITE = 0x7F800000
    };
    tw_require(f, "rna");
    tw_value *x = tw_read(f, 1, TW_B32);
    tw_value *rounded = AND(SELECT(ULT(AND(x, INT32_MAX), INFINITE), ADD(x, DROPPED / 2 + 1), x), ~DROPPED);
    if (tw_take(f, "satfinite"))
        rounded = SELECT(EQ(AND(rounded, INT32_MAX), INFINITE), SUB(rounded, DROPPED + 1), rounded);
    tw_write(f, 0, TW_B32, rounded);
}

const tw_form tw_convert_forms[] = {
    {"mov", "busfhBp-", move, 0},
    {"cvt", "us", to_integer, 0},
    {"cvt", "fhB", to_float, 0},
    {"cvt", "t", to_tensor_float, 0},
    {0},
};
