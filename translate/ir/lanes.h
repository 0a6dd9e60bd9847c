// What an address is in each thread, as far as that follows from the thread's number.
#ifndef TW_TRANSLATE_IR_LANES_H
#define TW_TRANSLATE_IR_LANES_H

#include "translate/ir/passes.h"

// The low word of a value in a thread is `words[thread] + offset`, plus a rest on which its warp agrees.
typedef struct tw_by_thread {
    const uint32_t *words; // NULL if nothing is known
    uint32_t offset;
    uint32_t rest;       // names the rest, so that equal names mean equal rests; 0 if there is none
    uint32_t rest_zeros; // so many of its low bits are zero
    uint32_t steps;      // the operations behind it, counting each use
} tw_by_thread;

typedef struct tw_tabulator {
    tw_ir *ir;
    const tw_spreads *divergence; // without it, only values with no rest are known
    tw_by_thread *known;          // by value id
    const uint32_t *zeros;
    uint32_t tables;
    tw_map twins; // from tw_value_in_lane
} tw_tabulator;

tw_tabulator tw_tabulator_new(tw_ir *ir, const tw_spreads *divergence);
// The value must be older than the tabulator.
tw_by_thread tw_tabulate(tw_tabulator *t, const tw_value *value);
// Gives every lane what a tabulated value is in this one, by code that it inserts beside the value's own.
tw_value *tw_value_in_lane(tw_tabulator *t, tw_value *value, uint32_t lane);

static inline uint32_t tw_in_thread(const tw_by_thread *table, uint32_t thread)
{
    return table->words[thread] + table->offset;
}

#endif
