// Passes through a variable each value that is used where its definition is out of scope.
#include "translate/lower/sync.h"
#include "translate/print/structure.h"

typedef struct confiner {
    tw_ir *ir;
    bool *is_in_scope;   // by block id
    tw_variable **homes; // by value id
} confiner;

static void note_read(tw_variable *variable, const tw_block *block)
{
    variable->is_read = true;
    variable->steers |= block->region && block->region->runs_in_rounds;
}

// Gives what to use for `value` at the place after `*before` in `block`.
static tw_value *reach(confiner *c, tw_value *value, tw_block *block, tw_value **before)
{
    if (!value->block || c->is_in_scope[value->block->id])
        return value;
    tw_value *get = tw_pass_through(c->ir, &c->homes[value->id], value, block, before);
    note_read(get->variable, block);
    return get;
}

static void confine_block(confiner *c, tw_block *block)
{
    tw_value *before = NULL;
    c->is_in_scope[block->id] = true;
    tw_each_value (value, block) {
        tw_each_arg (a, value)
            value->arg[a] = reach(c, value->arg[a], block, &before);
        if (value->op == TW_GET)
            note_read(value->variable, block);
        before = value;
    }
}

static void confine(confiner *c, const tw_nodes *nodes)
{
    tw_each (i, *nodes) {
        tw_node *node = nodes->at[i];
        if (node->kind == TW_NODE_CODE)
            confine_block(c, node->block);
        if (node->kind == TW_NODE_IF) {
            tw_block *block = nodes->at[i - 1]->block;
            tw_value *last = block->last;
            node->condition = reach(c, node->condition, block, &last);
        }
        confine(c, &node->body);
        confine(c, &node->otherwise);
    }
    tw_each (i, *nodes)
        if (nodes->at[i]->kind == TW_NODE_CODE)
            c->is_in_scope[nodes->at[i]->block->id] = false;
}

void tw_confine_values(tw_ir *ir, tw_nodes *nodes)
{
    confiner c = {ir, tw_new(ir->arena, bool, ir->block_count),
                  tw_new(ir->arena, tw_variable *, ir->value_count)};
    confine(&c, nodes);
}
