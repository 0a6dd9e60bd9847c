// Shorthand that lets a lowering read like its formula. The macros build in the variable `ir`, and the second
// operand of a binary one may be a C integer.
#ifndef TW_TRANSLATE_IR_BUILD_H
#define TW_TRANSLATE_IR_BUILD_H

#include "translate/ir/ir.h"

tw_value *tw_binary(tw_ir *ir, tw_op op, tw_value *x, tw_value *y);
tw_value *tw_binary_unsigned(tw_ir *ir, tw_op op, tw_value *x, uint64_t y);
tw_value *tw_binary_signed(tw_ir *ir, tw_op op, tw_value *x, int64_t y);
// The result has the type of `x`.
tw_value *tw_unary(tw_ir *ir, tw_op op, tw_value *x, uint64_t imm);
tw_value *tw_convert(tw_ir *ir, tw_op op, tw_type type, tw_value *x, uint64_t imm);
// For operations with a rounding. Operands that it does not take are NULL.
tw_value *tw_rounded(tw_ir *ir, tw_op op, tw_rounding rounding, tw_value *x, tw_value *y, tw_value *z);
tw_value *tw_select(tw_ir *ir, tw_value *condition, tw_value *yes, tw_value *no);
tw_value *tw_float(tw_ir *ir, tw_type type, double number);
// The same bits as an i32 or an i64.
tw_value *tw_as_integer(tw_ir *ir, tw_value *x);
// Cuts or extends an integer.
tw_value *tw_resize(tw_ir *ir, tw_value *x, tw_type type, bool is_signed);
// Extends the lowest `bits` over the whole of `x`.
tw_value *tw_extend(tw_ir *ir, tw_value *x, unsigned bits, bool is_signed);
// Clamps `x`, in its own width, to the range of so many bits.
tw_value *tw_saturate(tw_ir *ir, tw_value *x, bool is_signed, unsigned bits, bool to_signed);
tw_value *tw_negate_if(tw_ir *ir, tw_value *condition, tw_value *x);
// The index of the highest set bit of an i32 or an i64, or -1.
tw_value *tw_top_bit(tw_ir *ir, tw_value *x);
// 1, in a form that keeps a driver from unrolling the loop that counts by it.
tw_value *tw_opaque_one(tw_ir *ir);
// The upper half of the double-width product.
tw_value *tw_multiply_high(tw_ir *ir, tw_value *x, tw_value *y, bool is_signed);

#define TW_BINARY(op, x, y)                \
    _Generic((y), tw_value *               \
             : tw_binary, uint64_t         \
             : tw_binary_unsigned, default \
             : tw_binary_signed)(ir, op, x, y)

#define CONSTANT(type, bits) tw_leaf(ir, TW_CONST, type, (uint64_t)(bits))
#define I32(bits) CONSTANT(TW_I32, bits)
#define I64(bits) CONSTANT(TW_I64, bits)
#define BOOL(truth) CONSTANT(TW_BOOL, truth)
#define F32(number) tw_float(ir, TW_F32, number)
#define THREAD() tw_leaf(ir, TW_THREAD, TW_I32, 0)
#define LANE() AND(THREAD(), TW_WARP_LANES - 1)
#define ADD(x, y) TW_BINARY(TW_ADD, x, y)
#define SUB(x, y) TW_BINARY(TW_SUB, x, y)
#define MUL(x, y) TW_BINARY(TW_MUL, x, y)
#define UDIV(x, y) TW_BINARY(TW_UDIV, x, y)
#define UREM(x, y) TW_BINARY(TW_UREM, x, y)
#define AND(x, y) TW_BINARY(TW_AND, x, y)
#define OR(x, y) TW_BINARY(TW_OR, x, y)
#define XOR(x, y) TW_BINARY(TW_XOR, x, y)
#define SHL(x, y) TW_BINARY(TW_SHL, x, y)
#define SHR(x, y) TW_BINARY(TW_SHR, x, y)
#define SAR(x, y) TW_BINARY(TW_SAR, x, y)
#define UMIN(x, y) TW_BINARY(TW_UMIN, x, y)
#define UMAX(x, y) TW_BINARY(TW_UMAX, x, y)
#define SMIN(x, y) TW_BINARY(TW_SMIN, x, y)
#define SMAX(x, y) TW_BINARY(TW_SMAX, x, y)
#define EQ(x, y) TW_BINARY(TW_EQ, x, y)
#define NE(x, y) NOT(EQ(x, y))
#define ULT(x, y) TW_BINARY(TW_ULT, x, y)
#define UGE(x, y) NOT(ULT(x, y))
#define SLT(x, y) TW_BINARY(TW_SLT, x, y)
#define SGE(x, y) NOT(SLT(x, y))
#define NOT(x) tw_unary(ir, TW_NOT, x, 0)
#define INVERT(x) XOR(x, -1)
#define NEGATE(x) MUL(x, -1)
#define SELECT(condition, yes, no) tw_select(ir, condition, yes, no)
#define BIT(condition) SELECT(condition, I32(1), I32(0))
#define ZEXT(x) tw_convert(ir, TW_ZEXT, TW_I64, x, 0)
#define LOW(x) tw_convert(ir, TW_LOW, TW_I32, x, 0)
#define HIGH(x) tw_convert(ir, TW_HIGH, TW_I32, x, 0)
#define PACK(low, high) tw_emit(ir, (tw_value){.op = TW_PACK, .type = TW_I64, .arg = {low, high}})
#define BITCAST(type, x) tw_convert(ir, TW_BITCAST, type, x, 0)
#define BITS(x) tw_as_integer(ir, x)
#define EXTRACT(x, index) tw_convert(ir, TW_EXTRACT, TW_I32, x, index)
#define FADD(x, y) tw_binary(ir, TW_FADD, x, y)
#define FSUB(x, y) FADD(x, FNEG(y))
#define FMUL(x, y) tw_binary(ir, TW_FMUL, x, y)
#define FMA(x, y, z) tw_rounded(ir, TW_FMA, TW_NEAREST, x, y, z)
#define FNEG(x) tw_unary(ir, TW_FNEG, x, 0)
#define FABS(x) tw_unary(ir, TW_FABS, x, 0)
#define FLUSH(x) tw_unary(ir, TW_FLUSH, x, 0)
#define FEQ(x, y) tw_binary(ir, TW_FEQ, x, y)
#define FLT(x, y) tw_binary(ir, TW_FLT, x, y)
#define FLE(x, y) tw_binary(ir, TW_FLE, x, y)
#define GET(variable) tw_get(ir, variable)
#define SET(variable, x) tw_set(ir, variable, x)
#define HEADER(field) tw_header(ir, offsetof(tw_launch_header, field), sizeof(((tw_launch_header *)0)->field))

tw_value *tw_get(tw_ir *ir, tw_variable *variable);
tw_value *tw_set(tw_ir *ir, tw_variable *variable, tw_value *x);
// A new variable that starts as `x`.
tw_variable *tw_variable_from(tw_ir *ir, tw_value *x);
tw_value *tw_header(tw_ir *ir, size_t offset, size_t size);

tw_value *tw_load(tw_ir *ir, tw_access access, tw_value *address);
tw_value *tw_store(tw_ir *ir, tw_access access, tw_value *address, tw_value *x);
// `expected` is NULL but for TW_ATOMIC_CAS.
tw_value *tw_atomic_op(tw_ir *ir, tw_access access, tw_atomic atomic, tw_value *address, tw_value *x,
                       tw_value *expected);
// Does an access again, at an address in another space.
tw_value *tw_access_at(tw_ir *ir, const tw_value *access, tw_space space, tw_value *address);
tw_value *tw_fence(tw_ir *ir, tw_scope scope);
// An operation with no result and at most one operand.
tw_value *tw_effect(tw_ir *ir, tw_op op, tw_value *x);
tw_value *tw_shuffle(tw_ir *ir, tw_value *mask, tw_value *x, tw_value *lane);
tw_value *tw_ballot(tw_ir *ir, tw_value *mask, tw_value *condition);
// The offset of new words in the control space.
uint32_t tw_control_words(tw_ir *ir, uint32_t count);

// Continues in a new entry block. Gives the old one, to which the new code must jump in the end.
tw_block *tw_begin_entry(tw_ir *ir);

// These end the current block.
void tw_jump(tw_ir *ir, tw_block *target);
void tw_branch(tw_ir *ir, tw_value *condition, tw_block *yes, tw_block *no);
// Goes to targets[index], or to the last one for an index past them.
void tw_switch(tw_ir *ir, tw_value *index, tw_block *const *targets, uint32_t count);

// `skip = tw_if(...); ...; skip = tw_else(skip); ...; tw_end(skip)`.
tw_block *tw_if(tw_ir *ir, tw_value *condition);
tw_block *tw_else(tw_ir *ir, tw_block *skip);
// Continues in `block`, which is also how a loop starts: `top = tw_end(tw_block_new())`.
tw_block *tw_end(tw_ir *ir, tw_block *block);
// Goes to `target` if the condition holds, and else on.
void tw_jump_if(tw_ir *ir, tw_value *condition, tw_block *target);

// A loop that updates a word of memory by compare-and-swap.
typedef struct tw_update {
    tw_access access;
    tw_value *address;
    tw_value *old; // compute the new value from this
    tw_variable *seen;
    tw_block *top;
} tw_update;

tw_update tw_update_begin(tw_ir *ir, tw_access access, tw_value *address);
// Gives the value that was replaced.
tw_value *tw_update_end(tw_ir *ir, const tw_update *update, tw_value *updated);

#endif
