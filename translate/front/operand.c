// Reads and writes operands. A register may be wider than the type that an instruction gives it.
#include "translate/front/front.h"

enum {
    MAX_ITEMS = 16
};

tw_type tw_type_of(tw_data data)
{
    if (data.kind == 'p')
        return TW_BOOL;
    if (data.kind == 'f')
        return data.bits == 32 ? TW_F32 : TW_F64;
    return data.bits > 32 ? TW_I64 : TW_I32;
}

uint32_t tw_part_count(const tw_symbol *symbol)
{
    if (symbol->kind == TW_SYMBOL_REGISTER)
        return symbol->data.bits == 128 ? 2 : symbol->vector;
    return symbol->kind == TW_SYMBOL_PARAMETER ? (uint32_t)(symbol->size + 3) / 4 : 0;
}

tw_slot *tw_slot_of(tw_front *f, tw_frame *frame, const tw_symbol *symbol)
{
    tw_slot *slot = &frame->slots[symbol->index];
    if (symbol->kind == TW_SYMBOL_LABEL && !slot->block)
        slot->block = tw_block_new(f->ir);
    if (!slot->parts && !slot->is_local && tw_part_count(symbol)) {
        const tw_type type = symbol->kind == TW_SYMBOL_REGISTER ? tw_type_of(symbol->data) : TW_I32;
        slot->parts = tw_new(f->ir->arena, tw_variable *, tw_part_count(symbol));
        for (uint32_t i = 0; i < tw_part_count(symbol); i++)
            slot->parts[i] = tw_variable_new(f->ir, type);
    }
    return slot;
}

static bool is_register(const tw_operand *operand)
{
    return operand->kind == TW_OPERAND_SYMBOL && operand->symbol->kind == TW_SYMBOL_REGISTER;
}

const tw_operand *tw_items(tw_front *f, const tw_operand *operand, uint32_t count)
{
    static const tw_operand sinks[MAX_ITEMS];
    if (operand->kind == TW_OPERAND_VECTOR && operand->count == count)
        return operand->items;
    if (count == 1)
        return operand;
    const bool is_whole = is_register(operand) ? tw_part_count(operand->symbol) == count
                                               : operand->kind == TW_OPERAND_SPECIAL && count <= 4;
    if (is_whole && !operand->selector.length) {
        tw_operand *elements = tw_new(f->ir->arena, tw_operand, count);
        for (uint32_t i = 0; i < count; i++) {
            elements[i] = *operand;
            elements[i].selector = (tw_word){&"xyzw"[i], 1};
        }
        return elements;
    }
    tw_invalid(f, "expected a vector of %u", count);
    return sinks;
}

// The variable behind a register that can hold `data`, or NULL.
static tw_variable *find_register(tw_front *f, const tw_operand *operand, tw_data data)
{
    const tw_symbol *symbol = operand->symbol;
    const int element = operand->selector.length ? tw_word_among(operand->selector, "x y z w r g b a") : 0;
    if (element < 0 || (uint32_t)element % 4 >= tw_part_count(symbol) ||
        (tw_part_count(symbol) > 1) != (operand->selector.length > 0)) {
        tw_invalid(f, "'%.*s' lacks an element's name, or has no such element", TW_WORD(symbol->name));
        return NULL;
    }
    if (symbol->data.bits < data.bits || (symbol->data.kind == 'p') != (data.kind == 'p')) {
        tw_invalid(f, "'%.*s' has the wrong type", TW_WORD(symbol->name));
        return NULL;
    }
    return tw_slot_of(f, f->frame, symbol)->parts[element % 4];
}

static tw_value *fit(tw_ir *ir, tw_value *value, tw_type type, bool is_signed)
{
    if (value->type == type)
        return value;
    return BITCAST(type, tw_resize(ir, BITS(value), tw_bits(type) == 32 ? TW_I32 : TW_I64, is_signed));
}

static tw_value *read_number(tw_front *f, tw_number number, tw_data data)
{
    tw_ir *ir = f->ir;
    if (data.kind == 'p')
        return BOOL(number.bits != 0);
    if (data.kind == 'f' || (number.kind != TW_TOKEN_INTEGER && data.bits >= 32))
        return CONSTANT(tw_type_of(data), tw_number_as_float(number, data.bits));
    if (number.kind != TW_TOKEN_INTEGER)
        tw_invalid(f, "a float constant does not fit this type");
    return CONSTANT(tw_type_of(data), number.bits);
}

static tw_value *read_raw(tw_front *f, const tw_operand *operand, tw_data data)
{
    tw_ir *ir = f->ir;
    if (operand->kind == TW_OPERAND_NUMBER)
        return read_number(f, operand->number, data);
    if (is_register(operand)) {
        tw_variable *variable = find_register(f, operand, data);
        const tw_slot *slot = &f->frame->slots[operand->symbol->index];
        tw_value *value = !variable                                   ? NULL
                          : slot->constant && slot->block == ir->here ? slot->constant
                                                                      : GET(variable);
        return value && operand->number.bits && data.kind != 'p' ? ADD(BITS(value), operand->number.bits)
                                                                 : value;
    }
    if (operand->kind == TW_OPERAND_SPECIAL && tw_word_is(operand->name, "%is_explicit_cluster"))
        return CONSTANT(tw_type_of(data), 0);
    if (operand->kind == TW_OPERAND_SPECIAL && data.kind != 'p')
        return tw_special_register(f, operand);
    if (operand->kind == TW_OPERAND_SYMBOL && data.kind != 'p')
        return ADD(tw_address_of(f, operand->symbol), operand->number.bits);
    tw_invalid(f, "expected a register or a constant");
    return NULL;
}

tw_value *tw_read_operand(tw_front *f, const tw_operand *operand, tw_data data)
{
    tw_ir *ir = f->ir;
    tw_value *value = read_raw(f, operand, data);
    if (!value)
        return CONSTANT(tw_type_of(data), 0);
    if (operand->stride && f->turn) {
        value = BITS(value);
        value = ADD(value, MUL(tw_resize(ir, f->turn, value->type, false), operand->stride));
    }
    if (data.kind == 'p')
        return operand->is_negated ? NOT(value) : value;
    if (operand->is_negated)
        tw_invalid(f, "this operand cannot be negated");
    value = fit(ir, value, tw_type_of(data), false);
    return data.bits < 32 ? tw_extend(ir, value, data.bits, data.kind == 's') : value;
}

void tw_write_operand(tw_front *f, const tw_operand *operand, tw_data data, tw_value *value)
{
    tw_ir *ir = f->ir;
    if (operand->kind == TW_OPERAND_SINK)
        return;
    if (!is_register(operand) || operand->is_negated || operand->number.bits) {
        tw_invalid(f, "the result needs a register");
        return;
    }
    tw_variable *variable = find_register(f, operand, data);
    if (!variable)
        return;
    if (data.bits < 32 && data.bits < operand->symbol->data.bits)
        value = tw_extend(ir, value, data.bits, data.kind == 's');
    value = fit(ir, value, variable->type, data.kind == 's');
    SET(variable, value);
    // NVIDIA's headers put their constants in registers, and a handler may do better if it sees them.
    tw_slot *slot = &f->frame->slots[operand->symbol->index];
    slot->constant = value->op == TW_CONST && !operand->selector.length ? value : NULL;
    slot->block = ir->here;
}

tw_value *tw_read(tw_front *f, uint32_t index, tw_data data)
{
    return tw_read_operand(f, tw_operand_at(f, index), data);
}

void tw_write(tw_front *f, uint32_t index, tw_data data, tw_value *value)
{
    tw_write_operand(f, tw_operand_at(f, index), data, value);
}

void tw_write_with_predicate(tw_front *f, tw_data data, tw_value *value, tw_value *predicate)
{
    const tw_operand *result = tw_operand_at(f, 0);
    if (result->kind == TW_OPERAND_PAIR)
        tw_write_operand(f, &result->items[1], TW_PRED, predicate);
    tw_write_operand(f, result->kind == TW_OPERAND_PAIR ? result->items : result, data, value);
}

uint64_t tw_immediate(tw_front *f, uint32_t index)
{
    const tw_operand *operand = tw_operand_at(f, index);
    if (operand->kind == TW_OPERAND_NUMBER)
        return operand->number.bits;
    tw_invalid(f, "operand %u must be a constant", index + 1);
    return 0;
}
