// The passes that know nothing of the device.
#ifndef TW_TRANSLATE_IR_PASSES_H
#define TW_TRANSLATE_IR_PASSES_H

#include "translate/ir/ir.h"

// Turns variables into SSA values, but for those that merge paths.
void tw_promote(tw_ir *ir);
// Folds, drops what is unused, joins blocks and counts each value's uses.
void tw_simplify(tw_ir *ir);

void tw_print_ir(tw_ir *ir, tw_text *text);
// Checks operand counts, types and links.
bool tw_validate(tw_ir *ir, tw_error *error);

// Which threads agree on a value, or on reaching a block.
typedef enum tw_spread {
    TW_SAME_IN_BLOCK,
    TW_SAME_IN_WARP,
    TW_VARIES
} tw_spread;

// Arrays of tw_spread, by id.
typedef struct tw_spreads {
    uint8_t *values, *variables;
    uint8_t *blocks;
} tw_spreads;

// Gives a value's level, where `inherited` is the highest of its operands'.
typedef tw_spread tw_spread_rule(const tw_ir *ir, const tw_value *value, tw_spread inherited,
                                 const tw_spreads *so_far);
// Carries levels along data and control dependences. Needs the post-dominators.
tw_spreads tw_propagate(tw_ir *ir, tw_spread_rule *rule);
tw_spread_rule tw_divergence;

#endif
