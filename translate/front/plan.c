// Walks the call graph before anything is built.
#include "translate/front/calls.h"

enum {
    MAX_CALL_DEPTH = 256,
    // A function whose copies would add more statements than this becomes a routine.
    MAX_COPIED_STATEMENTS = 50000,
    MAX_SHARED_ALIGNMENT = 1024
};

tw_callee *tw_callee_of(const tw_calls *calls, const tw_function *function)
{
    return tw_map_get(&calls->by_function, &function, sizeof function);
}

typedef struct planner {
    tw_front *f;
    tw_list(tw_callee *) finished; // callees before their callers
    tw_list(const tw_function *) pointed_to;
    bool has_scanned;
} planner;

static void note_pointer(planner *p, const tw_symbol *symbol)
{
    if (symbol->function && symbol->function->body && !symbol->function->is_kernel)
        tw_push(p->f->ir->arena, p->pointed_to, symbol->function);
}

// One kernel may store a function's address for another to call, so this looks at the whole module.
static void find_pointed_to(planner *p)
{
    const tw_module *module = p->f->module;
    p->has_scanned = true;
    tw_each (i, module->variables)
        tw_each (r, module->variables.at[i]->relocations)
            note_pointer(p, module->variables.at[i]->relocations.at[r].target);
    tw_each (i, module->functions) {
        tw_arena arena = {0};
        tw_error ignored = {0};
        const tw_body *body = tw_parse_body(module, module->functions.at[i], &arena, &ignored);
        for (uint32_t m = 0; body && m < body->mentioned.count; m++)
            note_pointer(p, body->mentioned.at[m]);
        tw_arena_free(&arena);
    }
}

static tw_callee *visit(planner *p, const tw_function *function, unsigned depth)
{
    tw_front *f = p->f;
    tw_calls *calls = f->calls;
    tw_callee *callee = tw_callee_of(calls, function);
    if (callee && callee->is_open)
        callee->is_routine = calls->is_recursive = true;
    if (callee)
        return callee;
    if (depth > MAX_CALL_DEPTH)
        tw_error_set(f->error, TW_NOT_SUPPORTED, "its calls nest more than %d deep", MAX_CALL_DEPTH);
    const tw_body *body =
        f->error->status ? NULL : tw_parse_body(f->module, function, f->ir->arena, f->error);
    if (!body)
        return NULL;
    callee = tw_new(f->ir->arena, tw_callee, 1);
    *callee = (tw_callee){.body = body, .is_open = true};
    *tw_map_slot(&calls->by_function, f->ir->arena, &function, sizeof function) = callee;
    tw_push(f->ir->arena, calls->all, callee);
    calls->allocates |= body->allocates;
    for (uint32_t i = 0; i < body->callees.count && !calls->is_checking; i++) {
        const tw_function *target = body->callees.at[i]->function;
        tw_callee *inner = target->body && !target->is_kernel ? visit(p, target, depth + 1) : NULL;
        if (inner)
            inner->call_sites++;
    }
    if (body->calls_indirectly && !p->has_scanned && !calls->is_checking)
        find_pointed_to(p);
    // A function reached through a pointer may be any of those, itself included.
    calls->is_recursive |= body->calls_indirectly && !function->is_kernel;
    callee->is_open = false;
    tw_push(f->ir->arena, p->finished, callee);
    return callee;
}

static void pick_routine(const tw_calls *calls, tw_callee *callee)
{
    callee->inlined_size = callee->body->statements.count;
    tw_each (i, callee->body->callees) {
        const tw_callee *inner = tw_callee_of(calls, callee->body->callees.at[i]->function);
        callee->inlined_size += inner && !inner->is_routine ? inner->inlined_size : 0;
    }
    callee->is_routine |=
        callee->call_sites > 1 && callee->inlined_size * (callee->call_sites - 1) > MAX_COPIED_STATEMENTS;
}

static bool lay_out_shared(tw_front *f)
{
    uint64_t reserved = 0, dynamic_alignment = 4;
    tw_each (i, f->calls->all)
        reserved = f->calls->all.at[i]->body->uses_reserved_shared ? TW_RESERVED_SHARED : reserved;
    uint64_t size = reserved;
    tw_each (i, f->calls->all) {
        const tw_symbols *mentioned = &f->calls->all.at[i]->body->mentioned;
        tw_each (m, *mentioned) {
            const tw_symbol *symbol = mentioned->at[m];
            if (symbol->kind != TW_SYMBOL_SHARED || tw_map_get(&f->shared_offsets, &symbol, sizeof symbol))
                continue;
            if (symbol->is_extern) {
                dynamic_alignment = TW_MAX(dynamic_alignment, TW_MAX(symbol->alignment, 16U));
                continue;
            }
            uint32_t *offset = tw_new(f->ir->arena, uint32_t, 1);
            *tw_map_slot(&f->shared_offsets, f->ir->arena, &symbol, sizeof symbol) = offset;
            *offset = (uint32_t)tw_align_up(size, symbol->alignment);
            size = *offset + symbol->size;
            if (size > TW_MAX_STATIC_SHARED + reserved)
                return tw_fail(f->error, TW_INVALID_PTX, "it declares more than 48 KiB of shared memory");
        }
    }
    f->ir->shared_bytes = (uint32_t)tw_align_up(size, TW_MIN(dynamic_alignment, MAX_SHARED_ALIGNMENT));
    return true;
}

bool tw_plan_calls(tw_front *f, const tw_function *kernel)
{
    planner p = {.f = f};
    visit(&p, kernel, 0);
    tw_each (i, p.pointed_to) {
        tw_callee *target = visit(&p, p.pointed_to.at[i], 0);
        if (target)
            target->is_routine = target->is_pointed_to = true;
    }
    tw_each (i, p.finished)
        pick_routine(f->calls, p.finished.at[i]);
    return !f->error->status && lay_out_shared(f);
}
