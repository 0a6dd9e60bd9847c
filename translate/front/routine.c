// Functions that are built once and jumped to, and the stack in local memory that lets them recurse.
#include "translate/front/calls.h"

typedef tw_list(tw_variable *) variables;

tw_value *tw_push_stack(tw_front *f, tw_value *bytes)
{
    tw_ir *ir = f->ir;
    tw_value *start = GET(f->calls->stack_top);
    tw_block *skip = tw_if(ir, ULT(SUB(GET(f->calls->local_limit), start), bytes));
    tw_build_fault(ir, TW_FAULT_STACK);
    tw_end(ir, skip);
    SET(f->calls->stack_top, AND(ADD(ADD(start, bytes), TW_STACK_ALIGNMENT - 1), -TW_STACK_ALIGNMENT));
    return start;
}

static tw_variable **new_words(tw_ir *ir, uint32_t count)
{
    tw_variable **words = tw_new(ir->arena, tw_variable *, count);
    for (uint32_t i = 0; i < count; i++)
        words[i] = tw_variable_new(ir, TW_I32);
    return words;
}

static void prepare(tw_front *f, tw_callee *routine)
{
    tw_ir *ir = f->ir;
    routine->entry = tw_block_new(ir);
    routine->inputs = new_words(ir, tw_word_count(&routine->body->function->parameters));
    routine->outputs = new_words(ir, tw_word_count(&routine->body->function->results));
    routine->site = tw_variable_new(ir, TW_I32);
    routine->base = tw_variable_new(ir, TW_I32);
    tw_push(ir->arena, f->calls->routines, routine);
}

// Widens [*first, *last] over each backward branch that overlaps it.
static void span_loops(const tw_body *body, uint32_t *first, uint32_t *last)
{
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        tw_each (i, body->symbols) {
            const tw_symbol *label = body->symbols.at[i];
            if (label->kind != TW_SYMBOL_LABEL || label->first_use > *last || label->last_use < *first)
                continue;
            has_grown |= label->first_use < *first || label->last_use > *last;
            *first = TW_MIN(*first, label->first_use);
            *last = TW_MAX(*last, label->last_use);
        }
    }
}

// What a recursive call could overwrite, and the code after it could still need.
static variables find_live(tw_front *f)
{
    tw_arena *arena = f->ir->arena;
    variables live = {0};
    tw_push(arena, live, f->calls->routine->site);
    tw_push(arena, live, f->calls->routine->base);
    for (tw_frame *frame = f->frame; frame; frame = frame->caller) {
        uint32_t first = (uint32_t)(frame->at - frame->body->statements.at), last = first;
        span_loops(frame->body, &first, &last);
        if (frame->stack_top)
            tw_push(arena, live, frame->stack_top);
        tw_each (i, frame->body->symbols) {
            const tw_symbol *symbol = frame->body->symbols.at[i];
            if (symbol->range || symbol->first_use > last || symbol->last_use <= first ||
                frame->slots[i].is_local)
                continue;
            for (uint32_t p = 0; p < tw_part_count(symbol); p++)
                tw_push(arena, live, tw_slot_of(f, frame, symbol)->parts[p]);
        }
    }
    return live;
}

static const tw_access stack_word = {.space = TW_LOCAL, .bytes = 4};

// Gives the bytes pushed.
static uint32_t save(tw_front *f, const variables *live)
{
    tw_ir *ir = f->ir;
    tw_values words = {0};
    tw_each (i, *live)
        tw_append_words(ir, &words, GET(live->at[i]));
    const uint32_t bytes = (uint32_t)tw_align_up(words.count * 4, TW_STACK_ALIGNMENT);
    tw_value *start = tw_push_stack(f, I32(bytes));
    tw_each (i, words)
        tw_store(ir, stack_word, ADD(start, i * 4), words.at[i]);
    return bytes;
}

static void restore(tw_front *f, const variables *live, uint32_t bytes)
{
    tw_ir *ir = f->ir;
    tw_value *start = SUB(GET(f->calls->stack_top), bytes);
    tw_values words = {0};
    for (uint32_t offset = 0; offset < bytes; offset += 4)
        tw_push(ir->arena, words, tw_load(ir, stack_word, ADD(start, offset)));
    tw_each (i, *live)
        tw_set_from_words(ir, live->at[i], &words);
    SET(f->calls->stack_top, start);
}

tw_values tw_call_routine(tw_front *f, tw_callee *routine, tw_values arguments)
{
    tw_ir *ir = f->ir;
    if (!routine->entry)
        prepare(f, routine);
    const bool may_recurse = f->calls->routine && f->calls->is_recursive;
    const variables live = may_recurse ? find_live(f) : (variables){0};
    const uint32_t saved = may_recurse ? save(f, &live) : 0;
    tw_each (i, arguments)
        SET(routine->inputs[i], arguments.at[i]);
    SET(routine->site, I32(routine->sites.count));
    tw_jump(ir, routine->entry);
    ir->here = tw_block_new(ir);
    tw_push(ir->arena, routine->sites, ir->here);
    tw_values results = {0};
    for (uint32_t i = 0, count = tw_word_count(&routine->body->function->results); i < count; i++)
        tw_push(ir->arena, results, GET(routine->outputs[i]));
    if (may_recurse)
        restore(f, &live, saved);
    return results;
}

static uint32_t build_routine(tw_front *f, tw_callee *routine)
{
    tw_ir *ir = f->ir;
    tw_calls *calls = f->calls;
    tw_block *start = ir->here = tw_block_new(ir);
    tw_values arguments = {0};
    calls->routine = routine;
    calls->frame_size = 0;
    for (uint32_t i = 0, count = tw_word_count(&routine->body->function->parameters); i < count; i++)
        tw_push(ir->arena, arguments, GET(routine->inputs[i]));
    const tw_values results = tw_expand(f, routine->body, arguments);
    tw_each (i, results)
        SET(routine->outputs[i], results.at[i]);
    SET(calls->stack_top, GET(routine->base));
    routine->leave = ir->here;
    // Only now is the frame's size known.
    const uint32_t size = (uint32_t)tw_align_up(calls->frame_size, TW_STACK_ALIGNMENT);
    ir->here = routine->entry;
    SET(routine->base, size && (calls->is_recursive || calls->allocates) ? tw_push_stack(f, I32(size))
                                                                         : GET(calls->stack_top));
    SET(calls->stack_top, ADD(GET(routine->base), size));
    tw_jump(ir, start);
    return size;
}

uint64_t tw_build_routines(tw_front *f)
{
    tw_ir *ir = f->ir;
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < f->calls->routines.count && !f->error->status; i++)
        bytes += build_routine(f, f->calls->routines.at[i]);
    for (uint32_t i = 0; i < f->calls->routines.count && !f->error->status; i++) {
        tw_callee *routine = f->calls->routines.at[i];
        ir->here = routine->leave;
        tw_switch(ir, GET(routine->site), routine->sites.at, routine->sites.count);
    }
    return bytes;
}
