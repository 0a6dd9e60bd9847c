// Loops that the compiler unrolled, rolled up again.
//
// Programs unroll thousands of matrix products, each of which takes us dozens of operations or hundreds, and
// the time that drivers take to compile grows faster than the code.
#ifndef TW_TRANSLATE_FRONT_REPEAT_H
#define TW_TRANSLATE_FRONT_REPEAT_H

#include "translate/front/front.h"

#define TW_FRESH UINT32_MAX

// A part that one register plays in each turn. Most turns give it to another.
typedef struct tw_role_in_turn {
    const tw_symbol *first, *last; // who plays it in those turns
    uint32_t source;               // the role that the same register had a turn before, or TW_FRESH
} tw_role_in_turn;

// Runs of `period` statements that differ only in their registers, and in numbers that go up evenly. The
// operands of the first run have those strides.
typedef struct tw_repeat {
    uint32_t start, period, turns;
    tw_list(tw_role_in_turn) roles;
} tw_repeat;

typedef tw_list(tw_repeat) tw_repeats;

// Finds those that are long enough to matter, in the order of their statements.
tw_repeats tw_find_repeats(tw_arena *arena, const tw_body *body);

#endif
