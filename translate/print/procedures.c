// Gives each call its arguments and results, and one procedure to all those whose bodies are alike.
//
// A variable that lives on both sides of a call goes in by value, and comes back if the body sets it.
#include "translate/ir/build.h"
#include "translate/print/structure.h"

// What one body does with a value or a variable.
typedef struct note {
    uint32_t number; // in the order of first mention, from 1
    bool is_set;
    tw_value *parameter;
} note;

// The work on one call.
typedef struct binder {
    tw_ir *ir;
    tw_node *call;
    tw_block *before; // the caller's code
    tw_procedure *procedure;
    tw_map notes; // by the address of a value or a variable
    uint32_t note_count;
    tw_list(tw_variable *) passed;
    tw_list(uint64_t) description; // equal for bodies that are alike
} binder;

static void describe(binder *b, uint64_t word)
{
    tw_push(b->ir->arena, b->description, word);
}

static note *note_on(binder *b, const void *thing)
{
    void **slot = tw_map_slot(&b->notes, b->ir->arena, &thing, sizeof thing);
    return *slot = *slot ? *slot : tw_new(b->ir->arena, note, 1);
}

// A value that the call itself defines, on one side or the other.
static tw_value *new_value(binder *b, tw_type type)
{
    return tw_insert(b->ir, b->call->block, NULL, (tw_value){.op = TW_GET, .type = type});
}

static tw_value *get_last(tw_ir *ir, tw_block *block, tw_variable *variable)
{
    ir->here = block;
    return GET(variable);
}

static void set_first(tw_ir *ir, tw_block *block, tw_variable *variable, tw_value *value)
{
    tw_insert(ir, block, NULL, (tw_value){.op = TW_SET, .arg = {value}, .variable = variable});
}

static tw_value *pass(binder *b, tw_value *argument)
{
    tw_value *parameter = new_value(b, argument->type);
    tw_push(b->ir->arena, b->call->arguments, argument);
    tw_push(b->ir->arena, b->procedure->parameters, parameter);
    describe(b, argument->type);
    return parameter;
}

static void define(binder *b, const tw_value *value)
{
    note_on(b, value)->number = ++b->note_count;
}

static void use(binder *b, tw_value **value)
{
    const bool is_constant = (*value)->op <= TW_UNDEF;
    note *used = is_constant ? NULL : note_on(b, *value);
    describe(b, is_constant ? (uintptr_t)*value : used->number);
    if (is_constant)
        return;
    if (!used->number) {
        define(b, *value);
        used->parameter = pass(b, *value);
    }
    *value = used->parameter ? used->parameter : *value;
}

static void use_variable(binder *b, const tw_value *access)
{
    tw_variable *variable = access->variable;
    note *used = note_on(b, variable);
    describe(b, used->number);
    used->is_set |= access->op == TW_SET;
    if (used->number)
        return;
    used->number = ++b->note_count;
    describe(b, (uint64_t)variable->steers << 1 | (access == variable->start));
    if (access == variable->start)
        return;
    tw_push(b->ir->arena, b->passed, variable);
    set_first(b->ir, b->call->body.at[0]->block, variable, pass(b, get_last(b->ir, b->before, variable)));
}

static void read_block(binder *b, const tw_block *block)
{
    tw_each_value (value, block) {
        if (value->op == TW_SET && !value->variable->is_read)
            continue;
        describe(b, (uint64_t)value->op << 8 | value->type);
        if (value->op == TW_GET || value->op == TW_SET)
            use_variable(b, value);
        else
            describe(b, value->imm);
        tw_each_arg (a, value)
            use(b, &value->arg[a]);
        define(b, value);
    }
    describe(b, TW_OP_COUNT << 8);
}

static void read_nodes(binder *b, const tw_nodes *nodes)
{
    describe(b, nodes->count);
    tw_each (i, *nodes) {
        tw_node *node = nodes->at[i];
        describe(b, (uint64_t)node->kind << 3 |
                        (uint64_t)(node->kind == TW_NODE_LOOP && node->block->stays_rolled) << 2 |
                        (uint64_t)node->has_rare_arm << 1 | node->is_tested_last);
        if (node->kind == TW_NODE_CODE) {
            read_block(b, node->block);
        } else if (node->kind == TW_NODE_CALL) {
            describe(b, node->procedure->number);
            tw_each (a, node->arguments)
                use(b, &node->arguments.at[a]);
            tw_each (r, node->results)
                define(b, node->results.at[r]);
        } else {
            if (node->condition)
                use(b, &node->condition);
            read_nodes(b, &node->body);
            read_nodes(b, &node->otherwise);
        }
    }
}

// `call` points at the call, between the code that comes before it and after it.
static void bind(tw_ir *ir, tw_map *procedures, tw_node *const *call)
{
    binder b = {ir, *call, call[-1]->block, .procedure = tw_new(ir->arena, tw_procedure, 1)};
    const tw_nodes body = b.procedure->body = b.call->body;
    read_nodes(&b, &body);
    tw_each (i, b.passed) {
        tw_variable *variable = b.passed.at[i];
        if (!note_on(&b, variable)->is_set)
            continue;
        tw_value *result = new_value(&b, variable->type);
        tw_push(ir->arena, b.procedure->results, get_last(ir, body.at[body.count - 1]->block, variable));
        tw_push(ir->arena, b.call->results, result);
        set_first(ir, call[1]->block, variable, result);
    }
    void **first =
        tw_map_slot(procedures, ir->arena, b.description.at, b.description.count * sizeof(uint64_t));
    if (!*first) {
        *first = b.procedure;
        b.procedure->number = ir->procedures.count;
        tw_push(ir->arena, ir->procedures, b.procedure);
    }
    b.call->procedure = *first;
    b.call->body = (tw_nodes){0};
}

static void bind_all(tw_ir *ir, tw_map *procedures, const tw_nodes *nodes)
{
    tw_each (i, *nodes) {
        bind_all(ir, procedures, &nodes->at[i]->body);
        bind_all(ir, procedures, &nodes->at[i]->otherwise);
        if (nodes->at[i]->kind == TW_NODE_CALL)
            bind(ir, procedures, &nodes->at[i]);
    }
}

void tw_make_procedures(tw_ir *ir, tw_nodes *nodes)
{
    bind_all(ir, &(tw_map){0}, nodes);
}
