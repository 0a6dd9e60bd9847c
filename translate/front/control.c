// Branches, calls and the stack.
#include "translate/front/calls.h"

static void leave_for(tw_ir *ir, tw_block *target)
{
    tw_jump(ir, target);
    ir->here = tw_block_new(ir);
}

static void branch(tw_front *f, tw_ir *ir)
{
    const tw_symbol *label = tw_operand_at(f, 0)->symbol;
    tw_take(f, "uni");
    if (label)
        leave_for(ir, tw_slot_of(f, f->frame, label)->block);
}

static void branch_by_index(tw_front *f, tw_ir *ir)
{
    tw_require(f, "idx");
    tw_take(f, "uni");
    tw_value *index = tw_read(f, 0, TW_B32);
    const tw_symbol *table = tw_operand_at(f, 1)->symbol;
    tw_blocks targets = {0};
    for (uint32_t i = 0; table && i < table->targets.count; i++) {
        const tw_symbol *label = table->targets.items[i].symbol;
        if (label && label->kind == TW_SYMBOL_LABEL)
            tw_push(ir->arena, targets, tw_slot_of(f, f->frame, label)->block);
    }
    if (!targets.count) {
        tw_invalid(f, "needs a list of .branchtargets");
        return;
    }
    tw_switch(ir, index, targets.at, targets.count);
    ir->here = tw_block_new(ir);
}

static void leave(tw_front *f, tw_ir *ir)
{
    tw_take(f, "uni");
    leave_for(ir, f->variant ? ir->exit : f->frame->end);
}

static void trap(tw_front *f, tw_ir *ir)
{
    (void)f;
    tw_build_fault(ir, TW_FAULT_TRAP);
}

static bool is_passable(const tw_front *f, const tw_operand *operand)
{
    return operand->kind == TW_OPERAND_SYMBOL && operand->symbol->kind <= TW_SYMBOL_PARAMETER &&
           !tw_is_kernel_parameter(f, operand->symbol);
}

static tw_values read_arguments(tw_front *f, const tw_operand *list, const tw_function *signature)
{
    tw_values words = {0};
    if (list->count != signature->parameters.count)
        tw_invalid(f, "the function takes %u arguments", signature->parameters.count);
    for (uint32_t i = 0; i < list->count && !f->error->status; i++) {
        if (is_passable(f, &list->items[i]))
            tw_read_words(f, list->items[i].symbol, &words);
        else
            tw_append_words(f->ir, &words,
                            tw_read_operand(f, &list->items[i], signature->parameters.at[i]->data));
    }
    if (words.count != tw_word_count(&signature->parameters))
        tw_invalid(f, "the arguments' sizes are not the parameters'");
    return words;
}

static bool has_signature(const tw_function *function, const tw_function *signature)
{
    return function->parameters.count == signature->parameters.count &&
           tw_word_count(&function->parameters) == tw_word_count(&signature->parameters) &&
           tw_word_count(&function->results) == tw_word_count(&signature->results);
}

static tw_values call_pointer(tw_front *f, tw_value *pointer, const tw_function *signature,
                              tw_values arguments)
{
    tw_ir *ir = f->ir;
    tw_block *end = tw_block_new(ir);
    tw_list(tw_variable *) outputs = {0};
    for (uint32_t count = tw_word_count(&signature->results); outputs.count < count;)
        tw_push(ir->arena, outputs, tw_variable_new(ir, TW_I32));
    tw_each (i, f->calls->all) {
        tw_callee *candidate = f->calls->all.at[i];
        if (!candidate->is_pointed_to || !has_signature(candidate->body->function, signature))
            continue;
        tw_block *other = tw_if(ir, EQ(pointer, candidate->body->function->symbol->offset));
        const tw_values results = tw_call_routine(f, candidate, arguments);
        tw_each (r, outputs)
            SET(outputs.at[r], results.at[r]);
        tw_jump(ir, end);
        ir->here = other;
    }
    tw_build_fault(ir, TW_FAULT_TRAP);
    ir->here = end;
    tw_values results = {0};
    tw_each (i, outputs)
        tw_push(ir->arena, results, GET(outputs.at[i]));
    return results;
}

static tw_values call_function(tw_front *f, const tw_function *function, tw_values arguments)
{
    if (!function->body)
        return tw_call_builtin(f, function->symbol->name, arguments);
    tw_callee *callee = tw_callee_of(f->calls, function);
    if (callee->is_routine)
        return tw_call_routine(f, callee, arguments);
    const tw_front outer = *f;
    const tw_values results = tw_expand(f, callee->body, arguments);
    f->at = outer.at;
    f->modifiers_taken = outer.modifiers_taken;
    f->operands_taken = outer.operands_taken;
    return results;
}

// A call through a pointer ends with a prototype, a list of targets or a table of them.
static const tw_function *signature_from(const tw_symbol *symbol)
{
    if (symbol && symbol->targets.count)
        symbol = symbol->targets.items[0].symbol;
    else if (symbol && symbol->relocations.count)
        symbol = symbol->relocations.at[0].target;
    return symbol ? symbol->function : NULL;
}

static void call(tw_front *f, tw_ir *ir)
{
    (void)ir;
    static const tw_operand empty;
    uint32_t next = 0;
    tw_take(f, "uni");
    const tw_operand *results =
        tw_operand_at(f, 0)->kind == TW_OPERAND_ARGUMENTS ? tw_operand_at(f, next++) : &empty;
    const tw_operand *target = tw_operand_at(f, next++), *list = &empty;
    if (next < f->at->operand_count && f->at->operands[next].kind == TW_OPERAND_ARGUMENTS)
        list = tw_operand_at(f, next++);
    const bool is_direct = target->symbol && target->symbol->kind == TW_SYMBOL_FUNCTION;
    const tw_function *signature = signature_from((is_direct ? target : tw_operand_at(f, next))->symbol);
    if (!signature || signature->is_kernel) {
        tw_invalid(f, "needs a function, or a pointer and a prototype");
        return;
    }
    tw_value *pointer = is_direct ? NULL : tw_read_operand(f, target, TW_B64);
    tw_values words = read_arguments(f, list, signature);
    if (!f->error->status && !f->calls->is_checking)
        words = is_direct ? call_function(f, signature, words) : call_pointer(f, pointer, signature, words);
    for (uint32_t i = 0; i < results->count; i++) {
        if (is_passable(f, &results->items[i]))
            tw_write_words(f, results->items[i].symbol, &words);
        else if (results->items[i].kind != TW_OPERAND_SINK)
            tw_invalid(f, "a result needs a register or a parameter");
    }
}

static void allocate(tw_front *f, tw_ir *ir)
{
    const uint64_t alignment = f->at->operand_count > 2 ? tw_immediate(f, 2) : 1;
    const uint64_t slack = alignment > TW_STACK_ALIGNMENT ? TW_MIN(alignment, TW_MAX_LOCAL_BYTES) - 1 : 0;
    tw_value *size = tw_resize(ir, UMIN(tw_read(f, 1, f->types[0]), TW_MAX_LOCAL_BYTES), TW_I32, false);
    tw_write(f, 0, f->types[0], AND(ADD(tw_push_stack(f, ADD(size, slack)), slack), ~slack));
}

static void save_stack(tw_front *f, tw_ir *ir)
{
    tw_write(f, 0, f->types[0], GET(f->calls->stack_top));
}

static void restore_stack(tw_front *f, tw_ir *ir)
{
    SET(f->calls->stack_top, tw_read(f, 0, TW_B32));
}

const tw_form tw_control_forms[] = {
    {"bra", "-", branch, 0},
    {"brx", "-", branch_by_index, 0},
    {"ret", "-", leave, false},
    {"exit", "-", leave, true},
    {"trap", "-", trap, 0},
    {"brkpt", "-", trap, 0},
    {"call", "-", call, 0},
    {"alloca", "u", allocate, 0},
    {"stacksave", "u", save_stack, 0},
    {"stackrestore", "u", restore_stack, 0},
    {0},
};
