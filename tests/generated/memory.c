// Statements that load, store and use atomics.
#include <string.h>

#include "tests/generated/builder.h"

// Any address that a pointer holds has this many bytes of the thread's own behind it.
enum {
    POINTED_BYTES = 16
};

instruction *emit_access(builder *build, opcode op, const char *space, value address, uint32_t offset,
                         unsigned width, const value *data, unsigned count)
{
    bool is_signed = op == LOAD && width < 4 && chance(build, 2);
    const char *vector = count == 1 ? "" : count == 2 ? ".v2" : ".v4";
    const char *ptx = spell(build, "%s%s%s.%c%u", op == LOAD ? "ld" : "st", space, vector,
                            is_signed ? 's' : 'u', width * 8);
    instruction *new = emit(build, op, ptx, NOTHING, address, constant(offset), NOTHING);
    memcpy(op == LOAD ? new->results : new->operands + 2, data, count * sizeof *data);
    new->width = width;
    new->is_signed = is_signed;
    return new;
}

value load(builder *build, const char *space, value address, uint32_t offset, unsigned width)
{
    value result = fresh(build, width == 8 ? 'x' : 'r');
    emit_access(build, LOAD, space, address, offset, width, &result, 1);
    return result;
}

static value advance(builder *build, value address, value index, uint32_t stride)
{
    if (address.type == 'r')
        return op3(build, MAD, index, constant(stride), address);
    return op2(build, ADD64, address, op2(build, MUL_WIDE, index, constant(stride)));
}

static value start_of(builder *build, const area *where, value thread, bool narrow)
{
    value address = build->buffer;
    if (where->base.type) {
        address = fresh(build, narrow ? 'r' : 'x');
        emit(build, MOVE64, narrow ? "mov.u32" : "mov.u64", address, where->base, NOTHING, NOTHING);
    } else if (where->per_thread) {
        thread = op2(build, ADD, thread, build->first_thread);
    }
    if (where->offset)
        address = op2(build, narrow ? ADD : ADD64, address, constant(where->offset));
    return where->per_thread ? advance(build, address, thread, where->size) : address;
}

// The address of a thread's part of an area. Compilers keep shared addresses in 32 bits or in 64.
value part_of(builder *build, const area *where, value thread)
{
    return start_of(build, where, thread, !strcmp(where->space, ".shared") && !chance(build, 4));
}

static value generic_part(builder *build, const area *where, value thread)
{
    value address = start_of(build, where, thread, false), generic = fresh(build, 'x');
    emit(build, MOVE64, spell(build, "cvta%s.u64", where->space), generic, address, NOTHING, NOTHING);
    return generic;
}

// An area from `first` up to but not including `end`, or else the first.
static const area *any_area(builder *build, unsigned first, unsigned end)
{
    const area *where = &build->areas[first + below(build, end - first)];
    return has(build, where->needs) ? where : &build->areas[first];
}

value own_pointer(builder *build)
{
    return generic_part(build, any_area(build, GLOBAL_SLOT, LOCAL_SLOT + 1), build->thread);
}

// An aligned access of any width, at a fixed or a computed place in the `size` bytes at `address`.
static void access_within(builder *build, opcode op, const char *space, value address, uint32_t size)
{
    unsigned width = 1U << below(build, 4), count = chance(build, 3) ? 2U << below(build, 2) : 1;
    width = TW_MIN(width, size);
    count = TW_MIN(count, TW_MIN(size, 16) / width);
    uint32_t places = size / (width * count), offset = 0;
    if (chance(build, 2))
        offset = below(build, places) * width * count;
    else
        address =
            advance(build, address, op2(build, AND, any_word(build), constant(places - 1)), width * count);
    value data[4] = {NOTHING};
    for (unsigned i = 0; i < count; i++)
        if (op == LOAD)
            data[i] = fresh(build, width == 8 ? 'x' : 'r');
        else
            data[i] = width == 8 ? PICK(build, build->longs) : any_word(build);
    if (op == LOAD && count == 1 && chance(build, 6))
        data[0] = width == 8 ? PICK(build, build->longs) : any_word(build);
    bool in_place = data[0].number < build->end.number;
    instruction *new = emit_access(build, op, space, address, offset, width, data, count);
    if (in_place)
        maybe_guard(build, new);
    for (unsigned i = 0; i < count && !in_place; i++)
        absorb(build, data[i]);
}

static void access_area(builder *build, opcode op, const area *where, value thread)
{
    const char *space = where->space;
    if (has(build, WITH(generic)) && strcmp(space, ".param") != 0 && chance(build, 4)) {
        access_within(build, op, "", generic_part(build, where, thread), where->size);
        return;
    }
    if (where == &build->areas[INPUT] && chance(build, 2))
        space = ".global.nc";
    else if (where->per_thread && chance(build, 8))
        space = spell(build, ".volatile%s", space);
    access_within(build, op, space, part_of(build, where, thread), where->size);
}

void add_access(builder *build, const scope *here)
{
    (void)here;
    if (chance(build, 4)) {
        const area *where =
            any_area(build, FIRST_READ_ONLY, build->in_kernel ? PARAMETER_BYTES + 1 : PARAMETER_BYTES);
        access_area(build, LOAD, where, build->thread);
        return;
    }
    const area *where = any_area(build, 0, FIRST_READ_ONLY);
    access_area(build, chance(build, 2) ? LOAD : STORE, where, build->thread);
}

// Generic pointers that live across branches and calls, so that their space is known only when the kernel
// runs.
void add_pointer_use(builder *build, const scope *here)
{
    (void)here;
    value pointer = PICK(build, build->pointers);
    uint32_t way = below(build, 8);
    if (way == 0) {
        maybe_guard(build, assign(build, MOVE64, pointer, own_pointer(build), NOTHING, NOTHING));
    } else if (way == 1) {
        value other = own_pointer(build);
        assign(build, SELECT64, pointer, pointer, other, PICK(build, build->flags));
    } else if (way == 2) {
        absorb(build, op1(build, chance(build, 2) ? IS_GLOBAL : IS_LOCAL, pointer));
    } else {
        access_within(build, way % 2 ? LOAD : STORE, "", pointer, POINTED_BYTES);
    }
}

// Only between two barriers, with nothing written in between.
void read_others(builder *build)
{
    static const unsigned choices[] = {GLOBAL_SLOT, GLOBAL_BYTES, SHARED_SLOT, SHARED_SLOT, SHARED_BYTES};
    const area *where = &build->areas[PICK(build, choices)];
    value other =
        chance(build, 2) ? any_word(build) : op2(build, ADD, build->thread, constant(below(build, 40)));
    other = op2(build, REMAINDER, other, constant(build->code->threads));
    access_area(build, LOAD, has(build, where->needs) ? where : &build->areas[GLOBAL_SLOT], other);

    const area *cells = &build->areas[SHARED_CELLS];
    if (has(build, cells->needs)) {
        value cell = op2(build, REMAINDER, other, constant(CELLS));
        value address = advance(build, part_of(build, cells, NOTHING), cell, 8);
        absorb(build, load(build, cells->space, address, 0, 8));
    }
}

void store_results(builder *build)
{
    value address = part_of(build, &build->areas[RESULT_SLOT], build->thread), flags = constant(0);
    for (unsigned i = 0; i < TW_COUNT(build->flags); i++)
        flags = op2(build, OR, op3(build, SELECT, constant(1U << i), constant(0), build->flags[i]), flags);
    emit_access(build, STORE, ".global", address, 0, 4, build->words, 4);
    emit_access(build, STORE, ".global", address, 16, 4, build->words + 4, 2);
    emit_access(build, STORE, ".global", address, 24, 4, &flags, 1);
    emit_access(build, STORE, ".global", address, 32, 8, build->longs, 2);
}

static const struct {
    const char *ptx;
    opcode combine;
    unsigned width;
} atomics[] = {
    // The first CELLS / 4 have four cells each, which no other operation touches. Every inc has the same
    // limit and
    // floats add 0 or 1, so these commute too.
    {"add.f32", ADD_F32, 4}, {"add.f64", ADD_F64, 8}, {"inc.u32", INCREMENT, 4}, {"add.u32", ADD, 4},
    {"min.s32", MIN, 4},     {"max.u32", MAX, 4},     {"or.b32", OR, 4},         {"xor.b32", XOR, 4},
    {"add.u64", ADD64, 8},   {"min.s64", MIN64, 8},   {"max.u64", MAX64, 8},     {"xor.b64", XOR64, 8},
    {"and.b32", AND, 4},     {"exch.b32", SECOND, 4}, {"exch.b64", SECOND, 8},
};

// The old value depends on the order of the threads, so it is used only where the word is the thread's own.
void add_atomic(builder *build, const scope *here)
{
    (void)here;
    bool own = chance(build, 3);
    const area *where =
        own ? any_area(build, GLOBAL_SLOT, SHARED_SLOT + 1) : any_area(build, GLOBAL_CELLS, SHARED_CELLS + 1);
    unsigned which = own ? 2 + below(build, TW_COUNT(atomics) - 2) : below(build, CELLS / 4);
    unsigned width = atomics[which].width;
    bool generic = has(build, WITH(generic)) && chance(build, 4);
    value address =
        generic ? generic_part(build, where, build->thread) : part_of(build, where, build->thread);
    address = advance(build, address, op2(build, AND, any_word(build), constant(own ? 1 : 3)), 8);

    value operand = width == 8 ? PICK(build, build->longs) : any_word(build);
    if (which < 2)
        operand = op1(build, which ? TO_F64 : TO_F32, op2(build, AND, any_word(build), constant(1)));
    else if (atomics[which].combine == INCREMENT)
        operand = constant(1000);
    value old = own || chance(build, 2) ? fresh(build, width == 8 ? 'x' : 'r') : NOTHING;
    const char *ptx =
        spell(build, "%s%s.%s", old.type ? "atom" : "red", generic ? "" : where->space, atomics[which].ptx);
    instruction *new = emit(build, ATOMIC, ptx, old, address, constant(own ? 0 : which * 32), operand);
    new->width = width;
    new->combine = atomics[which].combine;
    if (own)
        absorb(build, old);
    else
        maybe_guard(build, new);
}
