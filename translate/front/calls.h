// Calls. Neither target language has recursion or function pointers, so a kernel becomes one function.
//
// Most calls are inlined. A function that is recursive, called through a pointer or too large to copy is a
// routine instead: it is built once, callers jump to it, and it jumps back to the site that they named.
#ifndef TW_TRANSLATE_FRONT_CALLS_H
#define TW_TRANSLATE_FRONT_CALLS_H

#include "translate/front/front.h"

enum {
    TW_STACK_ALIGNMENT = 16
};

typedef struct tw_callee {
    const tw_body *body;
    uint32_t call_sites;
    uint64_t inlined_size; // in statements
    bool is_open, is_routine, is_pointed_to;
    // Once a routine has been called.
    tw_block *entry, *leave;
    tw_blocks sites;
    tw_variable **inputs, **outputs;
    tw_variable *site, *base; // where to go back to, and its frame in local memory
} tw_callee;

typedef struct tw_calls {
    tw_map by_function;
    tw_list(tw_callee *) all;      // those that the kernel may reach; it is the first
    tw_list(tw_callee *) routines; // those called so far
    bool is_recursive, allocates;
    bool is_checking;               // calls are read and not followed
    tw_callee *routine;             // the one being built, or NULL for the kernel
    uint32_t frame_top, frame_size; // of its local memory: in use now, and at most
    tw_variable *stack_top, *local_limit;
} tw_calls;

// Reads the bodies that `kernel` may reach, picks the routines, and lays out the shared variables.
bool tw_plan_calls(tw_front *f, const tw_function *kernel);
tw_callee *tw_callee_of(const tw_calls *calls, const tw_function *function);

// Builds a body here. Arguments and results are 32-bit words.
tw_values tw_expand(tw_front *f, const tw_body *body, tw_values arguments);
void tw_append_words(tw_ir *ir, tw_values *words, tw_value *x);
uint32_t tw_word_count(const tw_symbols *parameters);
// Takes its words off the front of the list.
void tw_set_from_words(tw_ir *ir, tw_variable *variable, tw_values *words);
// A parameter or a register of the current frame, as words.
void tw_read_words(tw_front *f, const tw_symbol *symbol, tw_values *words);
void tw_write_words(tw_front *f, const tw_symbol *symbol, tw_values *words);

tw_values tw_call_routine(tw_front *f, tw_callee *routine, tw_values arguments);
// Builds every routine that was called, and gives the local memory that their frames take together.
uint64_t tw_build_routines(tw_front *f);
// Moves the stack's top up, faulting when it is full, and gives the start of the new room.
tw_value *tw_push_stack(tw_front *f, tw_value *bytes);

#endif
