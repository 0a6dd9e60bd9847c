// The values that an integer can take. The block's size is known here, as it is not to the program's
// compiler, so this decides the trip counts of loops that stride over a block.
#include "translate/ir/ir.h"

static tw_range any(tw_type type)
{
    return (tw_range){0, tw_ones(tw_bits(type))};
}

// Takes numbers that run upwards and may wrap. All of them have to wrap alike.
static tw_range wrapped(tw_type type, uint64_t first, uint64_t width, uint64_t more_width)
{
    const uint64_t ones = any(type).most, least = first & ones;
    return width <= ones - least && more_width <= ones - least - width
               ? (tw_range){least, least + width + more_width}
               : any(type);
}

// Goes from signed order to unsigned order, or back.
static tw_range flipped(tw_type type, tw_range x)
{
    return wrapped(type, x.least + tw_sign_bit(type), x.most - x.least, 0);
}

static tw_range product(tw_type type, tw_range x, tw_range y)
{
    uint64_t most;
    return __builtin_mul_overflow(x.most, y.most, &most) || most > any(type).most
               ? any(type)
               : (tw_range){x.least * y.least, most};
}

static tw_range of_bits(const tw_value *value, tw_range x, tw_range y)
{
    const uint64_t x_varies = tw_fill_below(x.least ^ x.most), y_varies = tw_fill_below(y.least ^ y.most);
    const uint64_t x_set = x.least & ~x_varies, y_set = y.least & ~y_varies, varies = x_varies | y_varies;
    if (value->op == TW_AND)
        return (tw_range){x_set & y_set,
                          TW_MIN((x_set | x_varies) & (y_set | y_varies), TW_MIN(x.most, y.most))};
    if (value->op == TW_OR)
        return (tw_range){x_set | y_set, x_set | y_set | varies};
    if (y.least == any(value->type).most)
        return (tw_range){x.most ^ y.least, x.least ^ y.least};
    return (tw_range){(x_set ^ y_set) & ~varies, (x_set ^ y_set) | varies};
}

static tw_range of_shift(const tw_value *value, tw_range x, tw_range count)
{
    const tw_type type = value->type;
    if (value->op == TW_SAR && x.most >= tw_sign_bit(type))
        return any(type);
    if (count.most >= tw_bits(type))
        return value->op == TW_SHL ? any(type) : (tw_range){0, x.most};
    if (value->op == TW_SHL)
        return product(type, x, (tw_range){(uint64_t)1 << count.least, (uint64_t)1 << count.most});
    return (tw_range){x.least >> count.most, x.most >> count.least};
}

static tw_range of_binary(const tw_value *value, tw_op op, tw_range x, tw_range y)
{
    const tw_type type = value->arg[0]->type;
    switch (op) {
    case TW_ADD:
        return wrapped(type, x.least + y.least, x.most - x.least, y.most - y.least);
    case TW_SUB:
        return wrapped(type, x.least - y.most, x.most - x.least, y.most - y.least);
    case TW_MUL:
        return product(type, x, y);
    case TW_UDIV:
        return (tw_range){y.least ? x.least / y.most : 0, x.most / TW_MAX(y.least, 1)};
    case TW_UREM:
        return (tw_range){0, TW_MIN(x.most, y.most - 1)};
    case TW_AND:
    case TW_OR:
    case TW_XOR:
        return of_bits(value, x, y);
    case TW_SHL:
    case TW_SHR:
    case TW_SAR:
        return of_shift(value, x, y);
    case TW_UMIN:
        return (tw_range){TW_MIN(x.least, y.least), TW_MIN(x.most, y.most)};
    case TW_UMAX:
        return (tw_range){TW_MAX(x.least, y.least), TW_MAX(x.most, y.most)};
    case TW_SMIN:
    case TW_SMAX:
        op = op == TW_SMIN ? TW_UMIN : TW_UMAX;
        return flipped(type, of_binary(value, op, flipped(type, x), flipped(type, y)));
    case TW_EQ:
        return (tw_range){0, x.least <= y.most && y.least <= x.most};
    case TW_ULT:
        return (tw_range){x.most < y.least, x.least < y.most};
    case TW_SLT:
        return of_binary(value, TW_ULT, flipped(type, x), flipped(type, y));
    case TW_SELECT:
        x = value->arg[2]->range;
        return (tw_range){TW_MIN(x.least, y.least), TW_MAX(x.most, y.most)};
    default:
        return any(value->type);
    }
}

tw_range tw_range_of(const tw_ir *ir, const tw_value *value)
{
    const tw_range x = value->arg[0] ? value->arg[0]->range : any(value->type);
    switch (value->op) {
    case TW_CONST:
        return (tw_range){value->imm, value->imm};
    case TW_THREAD:
        return (tw_range){0, ir->threads - 1};
    case TW_LOAD:
        return (tw_range){0, tw_ones(value->access.bytes * 8U)};
    case TW_TO_HALF:
        return (tw_range){0, UINT16_MAX};
    case TW_ZEXT:
        return x;
    case TW_SEXT:
        return x.most <= INT32_MAX ? x : any(TW_I64);
    case TW_LOW:
        return wrapped(TW_I32, x.least, x.most - x.least, 0);
    case TW_HIGH:
        return (tw_range){x.least >> 32, x.most >> 32};
    default:
        if (!value->arg[0] || !value->arg[1])
            return any(value->type);
        return of_binary(value, value->op, x, value->arg[1]->range);
    }
}
