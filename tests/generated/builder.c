// Emits instructions, and statements that only compute.
#include "tests/generated/builder.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *ptx, *types;
} computations[] = {
#define X(name, ptx, types, result) {ptx, types},
    COMPUTATIONS(X)
#undef X
};

value fresh(builder *build, char type)
{
    return (value){.type = type, .number = build->code->names++};
}

const char *spell(builder *build, const char *format, ...)
{
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return tw_arena_string(&build->code->arena, text, strlen(text));
}

instruction *emit(builder *build, opcode op, const char *ptx, value result, value a, value b, value c)
{
    program *code = build->code;
    tw_push(&code->arena, code->code, (instruction){op, ptx, .results = {result}, .operands = {a, b, c}});
    return &code->code.at[code->code.count - 1];
}

instruction *emit_bare(builder *build, opcode op, const char *ptx)
{
    return emit(build, op, ptx, NOTHING, NOTHING, NOTHING, NOTHING);
}

instruction *assign(builder *build, opcode op, value result, value a, value b, value c)
{
    return emit(build, op, computations[op].ptx, result, a, b, c);
}

value op3(builder *build, opcode op, value a, value b, value c)
{
    return assign(build, op, fresh(build, computations[op].types[0]), a, b, c)->results[0];
}

value op2(builder *build, opcode op, value a, value b)
{
    return op3(build, op, a, b, NOTHING);
}

value op1(builder *build, opcode op, value a)
{
    return op2(build, op, a, NOTHING);
}

void place(builder *build, value label)
{
    emit_bare(build, LABEL, NULL)->operands[0] = label;
}

instruction *branch(builder *build, value label, value guard, bool unless)
{
    instruction *new = emit(build, BRANCH, "bra", NOTHING, label, NOTHING, NOTHING);
    new->guard = guard;
    new->unless = unless;
    return new;
}

void maybe_guard(builder *build, instruction *last)
{
    if (!chance(build, 5))
        return;
    last->guard = PICK(build, build->flags);
    last->unless = chance(build, 2);
}

value any_word(builder *build)
{
    return PICK(build, build->words);
}

// Neither `p ^= q` on predicates nor a plain sum: in loops, NVIDIA's optimiser gets both wrong at times.
void absorb(builder *build, value result)
{
    if (result.type == 'p') {
        absorb(build, op3(build, SELECT, constant(0x9e37), constant(1), result));
        value flag = PICK(build, build->flags), a = any_word(build), b = any_word(build);
        if (a.number != b.number)
            maybe_guard(build, assign(build, GREATER, flag, a, b, NOTHING));
        return;
    }
    bool wide = result.type == 'x';
    value state = wide ? PICK(build, build->longs) : any_word(build);
    uint32_t way = below(build, 16);
    if (way == 0)
        maybe_guard(build, assign(build, wide ? MOVE64 : MOVE, state, result, NOTHING, NOTHING));
    else if (way < 6)
        maybe_guard(build, assign(build, wide ? XOR64 : XOR, state, state, result, NOTHING));
    else
        maybe_guard(build, assign(build, wide ? MAD64 : MAD, state, state, constant(0x2c1b3c6d), result));
}

static value any_constant(builder *build)
{
    static const uint32_t edges[] = {0, 1, 2, 8, 255, 0x7fffffff, 0x80000000, 0xffffffff};
    return constant(chance(build, 2) ? PICK(build, edges) : below(build, UINT32_MAX));
}

static value any_operand(builder *build, char type, bool may_be_constant)
{
    bool fixed = may_be_constant && chance(build, 3);
    switch (type) {
    case 'r':
        return fixed ? any_constant(build) : any_word(build);
    case 'x':
        return fixed ? any_constant(build) : PICK(build, build->longs);
    case 'n':
        return fixed ? constant(below(build, 70)) : op2(build, AND, any_word(build), constant(63));
    case 'd':
        if (fixed)
            return constant(1 + below(build, 1000));
        return op2(build, OR, op2(build, SHR, any_word(build), constant(17)), constant(1));
    case 'D':
        return op1(build, WIDEN, any_operand(build, 'd', false));
    default:
        return PICK(build, build->flags);
    }
}

void add_arithmetic(builder *build, const scope *here)
{
    (void)here;
    opcode op = (opcode)below(build, MOVE);
    value in[3] = {NOTHING};
    for (int i = 0; computations[op].types[i + 1]; i++)
        in[i] = any_operand(build, computations[op].types[i + 1], i > 0);
    absorb(build, op3(build, op, in[0], in[1], in[2]));
}

// The operands are integers, so the result is never a NaN, whose bits would be the machine's choice.
void add_float(builder *build, const scope *here)
{
    (void)here;
    bool wide = chance(build, 3);
    value in[3];
    for (int i = 0; i < 3; i++)
        in[i] = op1(build, wide ? TO_F64 : TO_F32, any_word(build));
    value sum = op2(build, wide ? ADD_F64 : ADD_F32, in[0], in[1]);
    absorb(build, op3(build, wide ? FMA_F64 : FMA_F32, sum, in[2], in[0]));
}
