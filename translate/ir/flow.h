// Facts about the control-flow graph. They hold until an edge changes.
#ifndef TW_TRANSLATE_IR_FLOW_H
#define TW_TRANSLATE_IR_FLOW_H

#include "translate/ir/ir.h"

enum {
    TW_MAX_LOOP_DEPTH = 64
};

// Lists the reachable blocks in ir->blocks, with their predecessors.
void tw_order_blocks(tw_ir *ir);
// Both follow tw_order_blocks. A block that cannot reach the exit has the exit as its post-dominator.
void tw_find_dominators(tw_ir *ir);
void tw_find_post_dominators(tw_ir *ir);
// The nearest block that dominates both.
tw_block *tw_common_dominator(tw_block *a, tw_block *b);

// By block id: whether such a value is in it, or may still come.
bool *tw_find_those_before(const tw_ir *ir, bool (*is_sought)(const tw_value *));

// Gives every cycle one header and one latch, orders the blocks and tells each its loop.
bool tw_find_loops(tw_ir *ir, tw_error *error);

typedef struct tw_variable_uses {
    tw_variable *variable; // NULL if it has none
    tw_blocks setters;
    tw_blocks readers; // blocks that get it before they set it
} tw_variable_uses;

// By variable id.
tw_variable_uses *tw_find_variable_uses(tw_ir *ir);

static inline bool tw_ends_with(const tw_blocks *list, const tw_block *block)
{
    return list->count && list->at[list->count - 1] == block;
}

// NULL is the whole function.
static inline bool tw_loop_contains(const tw_loop *loop, const tw_block *block)
{
    const tw_loop *inner = block->loop;
    while (inner && inner != loop)
        inner = inner->parent;
    return inner == loop;
}

#endif
