// Device malloc and free. One bit says whether a unit of the heap is taken, so freed neighbours merge by
// themselves. No thread ever waits for another: one that loses a race tries elsewhere.
//
// A block's first unit holds its length. Blocks are looked for near the heap's start, in a stretch that grows
// with the demand, which keeps the rest whole for large ones.
#include "translate/front/front.h"

enum {
    WORD_UNITS = 32,
    GUESSES = 24, // before the heap is searched from end to end
    SPREAD = 4,   // of guesses, as a multiple of the demand
};

#define HEAP(field) ADD(HEADER(log), offsetof(tw_log_header, heap.field))

static const tw_access header_word = {
    .space = TW_DEVICE, .bytes = 4, .order = TW_RELAXED, .never_waits = true};
static const tw_access shared_word = {
    .space = TW_GLOBAL, .bytes = 4, .order = TW_RELAXED, .never_waits = true};

typedef struct heap {
    tw_value *blocks, *bits, *units;
} heap;

static heap open_heap(tw_ir *ir)
{
    tw_access fixed = {.space = TW_DEVICE, .bytes = 4, .order = TW_READ_ONLY};
    tw_value *units = tw_load(ir, fixed, HEAP(units));
    fixed.bytes = 8;
    tw_value *blocks = tw_load(ir, fixed, HEAP(blocks));
    ir->needs.flags |= TW_NEEDS_HEAP;
    return (heap){blocks, ADD(blocks, MUL(ZEXT(units), TW_HEAP_UNIT)), units};
}

static tw_value *change_bits(tw_ir *ir, const heap *h, tw_atomic op, tw_value *unit, tw_value *mask)
{
    return tw_atomic_op(ir, shared_word, op, ADD(h->bits, ZEXT(SHL(SHR(unit, 5), 2))), mask, NULL);
}

static tw_value *count(tw_ir *ir, tw_value *counter, tw_value *units)
{
    return tw_atomic_op(ir, header_word, TW_ATOMIC_ADD, counter, units, NULL);
}

// Of the units from `start` to before `end`, those in the last one's word.
static tw_value *last_word_start(tw_ir *ir, tw_value *start, tw_value *end)
{
    return UMAX(start, AND(SUB(end, 1), -WORD_UNITS));
}

static tw_value *mask_of(tw_ir *ir, tw_value *start, tw_value *end)
{
    return SHL(SHR(I32(-1), SUB(I32(WORD_UNITS), SUB(end, start))), AND(start, WORD_UNITS - 1));
}

static void release(tw_ir *ir, const heap *h, tw_value *start, tw_value *end)
{
    tw_variable *left = tw_variable_from(ir, end);
    tw_block *top = tw_end(ir, tw_block_new(ir)), *done = tw_block_new(ir);
    tw_jump_if(ir, UGE(start, GET(left)), done);
    tw_value *from = last_word_start(ir, start, GET(left));
    change_bits(ir, h, TW_ATOMIC_AND, from, INVERT(mask_of(ir, from, GET(left))));
    SET(left, from);
    tw_jump(ir, top);
    ir->here = done;
}

// Gives 0, or else the first unit beyond the obstacle. Going backwards lets a search leap over whole blocks,
// and keeps the loser of a race out of the winner's way.
static tw_value *claim(tw_ir *ir, const heap *h, tw_value *start, tw_value *end)
{
    tw_variable *left = tw_variable_from(ir, end), *beyond = tw_variable_from(ir, I32(0));
    tw_block *top = tw_end(ir, tw_block_new(ir));
    tw_value *to = GET(left), *from = last_word_start(ir, start, to), *mask = mask_of(ir, from, to);
    tw_value *old = change_bits(ir, h, TW_ATOMIC_OR, from, mask), *clash = AND(old, mask);
    SET(left, from);
    tw_jump_if(ir, AND(EQ(clash, 0), NE(from, start)), top);

    tw_block *skip = tw_if(ir, NE(clash, 0));
    change_bits(ir, h, TW_ATOMIC_AND, from, OR(old, INVERT(mask)));
    release(ir, h, to, end);
    tw_value *gaps = AND(INVERT(old), SHL(I32(-1), tw_top_bit(ir, clash)));
    SET(beyond, ADD(AND(from, -WORD_UNITS), UMIN(tw_top_bit(ir, AND(gaps, NEGATE(gaps))), WORD_UNITS)));
    tw_end(ir, skip);
    return GET(beyond);
}

// Guesses are multiples of the length, so that blocks of one size leave no slivers between them.
static tw_value *guess(tw_ir *ir, const heap *h, tw_value *demand, tw_value *units, tw_value *attempt)
{
    const uint32_t golden_ratio = 0x9E3779B9;
    tw_value *who = ADD(THREAD(), MUL(tw_block_index(ir, 0), TW_MAX_BLOCK_THREADS));
    tw_value *hash = MUL(ADD(ADD(MUL(who, golden_ratio), demand), attempt), golden_ratio);
    hash = MUL(XOR(hash, SHR(hash, 15)), golden_ratio);
    tw_value *stretch = SELECT(ULT(demand, UDIV(h->units, SPREAD)), MUL(demand, SPREAD), h->units);
    return MUL(tw_multiply_high(ir, hash, UDIV(stretch, units), false), units);
}

// Gives the block's first unit, or -1. The first try is just past all that was asked for before, which in a
// heap that only grows is right for every thread at once.
static tw_value *search(tw_ir *ir, const heap *h, tw_value *units, tw_value *earlier)
{
    tw_value *last_start = SUB(h->units, units);
    tw_variable *start = tw_variable_from(ir, UMIN(earlier, last_start)),
                *attempt = tw_variable_from(ir, I32(0));
    tw_variable *found = tw_variable_from(ir, I32(-1));
    tw_block *top = tw_end(ir, tw_block_new(ir)), *done = tw_block_new(ir);
    tw_value *here = GET(start), *tried = GET(attempt);
    tw_jump_if(ir, ULT(last_start, UMAX(here, tw_load(ir, header_word, HEAP(held)))), done);
    tw_value *beyond = claim(ir, h, here, ADD(here, units));
    SET(found, SELECT(EQ(beyond, 0), here, I32(-1)));
    SET(start, SELECT(ULT(tried, GUESSES), guess(ir, h, ADD(earlier, units), units, tried),
                      SELECT(EQ(tried, GUESSES), I32(0), beyond)));
    SET(attempt, ADD(tried, 1));
    tw_branch(ir, EQ(beyond, 0), done, top);
    ir->here = done;
    return GET(found);
}

tw_value *tw_build_malloc(tw_front *f, tw_value *const *words)
{
    tw_ir *ir = f->ir;
    const heap h = open_heap(ir);
    tw_value *bytes = UMIN(PACK(words[0], words[1]), TW_MAX_HEAP_BYTES);
    tw_value *units = ADD(LOW(UDIV(ADD(UMAX(bytes, 1), TW_HEAP_UNIT - 1), TW_HEAP_UNIT)), 1);
    tw_variable *result = tw_variable_from(ir, I64(0));
    tw_block *too_large = tw_if(ir, UGE(h.units, units));
    tw_value *start = search(ir, &h, units, count(ir, HEAP(asked), units));
    tw_block *skip = tw_if(ir, SLT(start, 0));
    count(ir, HEAP(asked), NEGATE(units));
    skip = tw_else(ir, skip);
    count(ir, HEAP(held), units);
    tw_fence(ir, TW_SCOPE_DEVICE);
    tw_value *block = ADD(h.blocks, MUL(ZEXT(start), TW_HEAP_UNIT));
    tw_store(ir, shared_word, block, units);
    SET(result, ADD(block, TW_HEAP_UNIT));
    tw_end(ir, skip);
    tw_end(ir, too_large);
    return GET(result);
}

tw_value *tw_build_free(tw_front *f, tw_value *const *words)
{
    tw_ir *ir = f->ir;
    const heap h = open_heap(ir);
    tw_value *pointer = PACK(words[0], words[1]), *block = SUB(pointer, TW_HEAP_UNIT);
    tw_block *is_null = tw_if(ir, NE(pointer, 0)), *is_wild = tw_block_new(ir);
    tw_value *offset = SUB(block, h.blocks), *unit = UDIV(offset, TW_HEAP_UNIT), *start = LOW(unit);
    tw_jump_if(ir, OR(UGE(unit, ZEXT(h.units)), NE(AND(offset, TW_HEAP_UNIT - 1), 0)), is_wild);
    tw_value *units = tw_load(ir, shared_word, block);
    tw_jump_if(ir, UGE(SUB(units, 1), SUB(h.units, start)), is_wild);
    tw_store(ir, shared_word, block, I32(0));
    count(ir, HEAP(held), NEGATE(units));
    count(ir, HEAP(asked), NEGATE(units));
    tw_fence(ir, TW_SCOPE_DEVICE);
    release(ir, &h, start, ADD(start, units));
    tw_jump(ir, is_null);
    ir->here = is_wild;
    tw_note_fault(ir, TW_FAULT_FREE);
    tw_end(ir, is_null);
    return NULL;
}
