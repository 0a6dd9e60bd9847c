// The IR: one function of scalar SSA values in basic blocks.
//
// There is no phi. A value that depends on the path taken goes through a variable, which the predecessors
// set and the block gets, so a pass may cut and redirect edges without repairing anything.
#ifndef TW_TRANSLATE_IR_IR_H
#define TW_TRANSLATE_IR_IR_H

#include "common/map.h"
#include "translate/ir/ops.h"
#include "translate/translate.h"

// Narrower integers, f16 and bf16 travel in an i32. A v4 is four of them, for memory and TW_MMA.
typedef enum tw_type {
    TW_VOID,
    TW_BOOL,
    TW_I32,
    TW_I64,
    TW_F32,
    TW_F64,
    TW_V4,
    TW_TYPE_COUNT
} tw_type;

typedef enum tw_rounding {
    TW_NEAREST,
    TW_TO_ZERO,
    TW_DOWN,
    TW_UP,
    TW_FUSIBLE, // to nearest, but a product and a sum that both say so may become one fma
} tw_rounding;

// Addresses are i64 up to TW_DEVICE, and i32 offsets from there on. The printers meet only the device,
// shared and local spaces, and for the last two the address counts elements of the size accessed.
typedef enum tw_space {
    TW_GENERIC,
    TW_GLOBAL, // by the program's pointer
    TW_DEVICE, // by device address
    TW_SHARED,
    TW_LOCAL,
    TW_PARAMETER,
    TW_CONTROL, // the translator's own memory for one block, which starts as zeros
    TW_SPILLED, // shared memory that has no place on the chip
} tw_space;

// The upper half of a generic address in these spaces. No pointer of a process has it.
enum {
    TW_SHARED_WINDOW = 0x7FFF0001,
    TW_LOCAL_WINDOW = 0x7FFF0002
};

typedef enum tw_order {
    TW_PLAIN,
    TW_READ_ONLY, // nothing writes there while the kernel runs
    TW_RELAXED,
    TW_VOLATILE, // relaxed, and the program may count on its warp moving in step
} tw_order;

typedef enum tw_scope {
    TW_SCOPE_DEVICE,
    TW_SCOPE_BLOCK
} tw_scope;

typedef enum tw_atomic {
    TW_ATOMIC_ADD,
    TW_ATOMIC_AND,
    TW_ATOMIC_OR,
    TW_ATOMIC_XOR,
    TW_ATOMIC_UMIN,
    TW_ATOMIC_UMAX,
    TW_ATOMIC_SMIN,
    TW_ATOMIC_SMAX,
    TW_ATOMIC_EXCHANGE,
    TW_ATOMIC_CAS,
    TW_ATOMIC_FADD,
    TW_ATOMIC_INC, // these two wrap at the operand, and no device has them
    TW_ATOMIC_DEC,
} tw_atomic;

typedef enum tw_wait {
    TW_WAIT_BLOCK, // for every thread that has not exited
    TW_WAIT_WARP,  // for the lanes of the mask
    TW_WAIT_STEP,  // for the lanes of the warp that are behind
    TW_WAIT_TURN,  // only until the others have had a turn
    TW_WAIT_FOREVER,
} tw_wait;

// 1, 2 and 4 bytes are an i32, zero-extended. 8 bytes are an i64, and 16 a v4.
typedef struct tw_access {
    uint8_t space, bytes, order, scope, atomic;
    bool never_waits; // no loop repeats it until another thread has acted
    // A load with a stride gives a whole warp a factor of a TW_MMA, from rows that are so many times 16 bytes
    // apart. The rows are the factor's lines, unless it is crosswise.
    uint8_t tile_stride;
    uint8_t product : 2, is_right : 1, is_crosswise : 1;
    uint8_t is_release : 1; // the write may announce earlier ones to the host
} tw_access;

typedef struct tw_block tw_block;
typedef struct tw_value tw_value;
typedef tw_list(tw_block *) tw_blocks;
typedef tw_list(tw_value *) tw_values;

typedef struct tw_variable {
    uint32_t id;
    tw_type type;
    bool merges; // only the start of one block gets it, and each way there sets it just before
    bool steers; // it picks the entry of a cycle, or belongs to a region that runs in rounds
    // The rest is filled in by tw_structure.
    bool is_read;
    bool is_flag;          // it is false until an edge sets it
    const tw_value *start; // sets it to zero, before all else that mentions it
} tw_variable;

// Unsigned, with both ends included.
typedef struct tw_range {
    uint64_t least, most;
} tw_range;

struct tw_value {
    tw_op op;
    tw_type type;
    uint32_t id;
    uint32_t uses;    // as of the last tw_simplify
    tw_value *arg[4]; // NULL after the last
    union {
        uint64_t imm;
        tw_variable *variable;
        tw_access access;
    };
    tw_range range; // of its bits
    tw_block *block;
    tw_value *next;
    tw_value *replacement;
};

typedef struct tw_loop {
    uint32_t id, depth;
    tw_block *header;
    tw_block *latch; // the only block that goes back to the header
    struct tw_loop *parent;
} tw_loop;

// A block's place in the depth-first walk and the dominator tree, from the entry or back from the exit.
typedef struct tw_place {
    uint32_t order; // in reverse postorder, from 1; 0 when not reached
    uint32_t visit; // in preorder
    tw_block *dominator;
} tw_place;

struct tw_block {
    uint32_t id;
    tw_value *first, *last;
    tw_value *condition;      // NULL for a jump to next[0]
    tw_block *next[2];        // taken when the condition is true, and when it is false
    bool is_rare;             // so it is better branched round than computed and discarded
    bool stays_rolled;        // if it heads a loop
    struct tw_region *region; // see lower/sync.h; a new block has that of the current one
    // The rest is filled in by flow.h.
    tw_blocks previous;
    tw_place forward, backward;
    tw_loop *loop; // the innermost
};

// One kernel, for one shape and one device. It is also the builder: new values go to the end of `here`.
typedef struct tw_ir {
    tw_arena *arena;
    tw_caps caps;
    tw_shape shape;
    uint32_t threads;
    tw_block *entry; // has no predecessor
    tw_block *exit;  // is empty, and the only block with no successor
    tw_block *here;
    tw_blocks blocks; // in reverse postorder, as of the last tw_order_blocks
    tw_values leaves;
    tw_map leaf_index;
    uint32_t value_count, block_count, variable_count, loop_count;
    uint32_t shared_bytes, spilled_bytes, local_bytes, control_bytes, parameter_bytes;
    bool has_stranded_product;                 // a TW_MMA stands where warps have to be emulated
    tw_list(struct tw_procedure *) procedures; // made by tw_structure; each comes before its callers
    tw_launch_needs needs;
} tw_ir;

#define tw_each_value(value, block) for (tw_value *value = (block)->first; value; value = value->next)
#define tw_each_arg(index, value) for (unsigned index = 0; (index) < 4 && (value)->arg[index]; (index)++)

void tw_ir_init(tw_ir *ir, tw_arena *arena, const tw_caps *caps, const tw_shape *shape);
tw_block *tw_block_new(tw_ir *ir);
tw_variable *tw_variable_new(tw_ir *ir, tw_type type);

// Adds a value like `model` to the current block, unless it folds to something simpler.
tw_value *tw_emit(tw_ir *ir, tw_value model);
// Adds a value as it is, after `after`, or first in the block when that is NULL.
tw_value *tw_insert(tw_ir *ir, tw_block *block, tw_value *after, tw_value model);
// Gets `value` after `*before` in `block`, and moves `*before` on. The first time, `*home` is made and set.
tw_value *tw_pass_through(tw_ir *ir, tw_variable **home, tw_value *value, tw_block *block, tw_value **before);
tw_value *tw_leaf(tw_ir *ir, tw_op op, tw_type type, uint64_t imm);
// A simpler value equal to `value`, or NULL. May put the operands in their canonical order.
tw_value *tw_fold(tw_ir *ir, tw_value *value);
tw_range tw_range_of(const tw_ir *ir, const tw_value *value);

// Gives the value that replaces `value`, having built it at ir->here, or NULL to keep it. It may add control
// flow. For an operation with no result, any value will do.
typedef tw_value *tw_rewriter(tw_ir *ir, tw_value *value, void *user);
// Passes every value to `rewriter`, each after its operands, and folds again those that are kept.
void tw_rewrite(tw_ir *ir, tw_rewriter *rewriter, void *user);

static inline unsigned tw_bits(tw_type type)
{
    return type == TW_BOOL ? 1 : type == TW_I32 || type == TW_F32 ? 32 : type == TW_V4 ? 128 : 64;
}

static inline uint64_t tw_ones(unsigned bits)
{
    return bits >= 64 ? UINT64_MAX : ((uint64_t)1 << bits) - 1;
}

static inline uint64_t tw_fill_below(uint64_t x)
{
    return x ? UINT64_MAX >> __builtin_clzll(x) : 0;
}

static inline uint64_t tw_sign_bit(tw_type type)
{
    return tw_ones(tw_bits(type)) ^ tw_ones(tw_bits(type) - 1);
}

static inline bool tw_is_const(const tw_value *value, uint64_t bits)
{
    return value->op == TW_CONST && value->imm == bits;
}

static inline bool tw_is_access(const tw_value *value)
{
    return value->op == TW_LOAD || value->op == TW_STORE || value->op == TW_ATOMIC;
}

static inline unsigned tw_successors(const tw_block *block)
{
    return block->condition ? 2 : block->next[0] != NULL;
}

#endif
