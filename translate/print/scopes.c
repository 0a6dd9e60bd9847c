// Starts each variable where it is first needed. A driver cannot tell that a flag is only true where a
// variable was set, and would carry the variable's old value round every loop outside. With thousands of
// variables, its compiler then does not finish.
#include "translate/ir/build.h"
#include "translate/ir/flow.h"
#include "translate/print/structure.h"

// Where a node stands.
typedef struct place {
    const tw_node *node;
    tw_block *before;     // the last code before it in its list
    struct place *parent; // the node that has that list
    const bool *is_open;  // the walk is in that list
} place;

typedef struct scoper {
    tw_ir *ir;
    // By variable id: the first node that mentions it, in the innermost list that has all its mentions.
    place **firsts;
    tw_list(tw_variable *) variables;
    const tw_variable **sets, **needs; // by block id: the last variable that it was found to set, and to need
    tw_blocks work;
} scoper;

static void note_mentions(scoper *s, place *here)
{
    tw_each_value (value, here->node->block) {
        if (value->op != TW_GET && value->op != TW_SET)
            continue;
        place **first = &s->firsts[value->variable->id];
        if (!*first) {
            *first = here;
            tw_push(s->ir->arena, s->variables, value->variable);
        }
        while (!*(*first)->is_open)
            *first = (*first)->parent;
    }
}

static void walk(scoper *s, const tw_nodes *nodes, place *parent)
{
    bool *is_open = tw_new(s->ir->arena, bool, 1);
    place *places = tw_new(s->ir->arena, place, nodes->count);
    tw_block *before = NULL;
    *is_open = true;
    tw_each (i, *nodes) {
        const tw_node *node = nodes->at[i];
        places[i] = (place){node, before, parent, is_open};
        if (node->kind == TW_NODE_CODE) {
            before = node->block;
            note_mentions(s, &places[i]);
        } else {
            walk(s, &node->body, &places[i]);
            walk(s, &node->otherwise, &places[i]);
        }
    }
    *is_open = false;
}

static place *loop_around(const place *inner)
{
    place *outer = inner->parent;
    while (outer && outer->node->kind != TW_NODE_LOOP)
        outer = outer->parent;
    return outer;
}

// Whether some way from the start of the loop that has all its mentions reads it before it is set. That goes
// by the edges of the graph, which know what the flags hide. The shortest way takes no back edge, and all
// ways are clear up to the first block that sets it.
static bool is_carried(scoper *s, const tw_variable_uses *uses)
{
    uint32_t first_set = UINT32_MAX;
    tw_each (i, uses->setters) {
        s->sets[uses->setters.at[i]->id] = uses->variable;
        first_set = TW_MIN(first_set, uses->setters.at[i]->forward.order);
    }
    s->work.count = 0;
    tw_each (i, uses->readers)
        tw_push(s->ir->arena, s->work, uses->readers.at[i]);
    while (s->work.count) {
        const tw_block *block = s->work.at[--s->work.count];
        if (block->forward.order <= first_set)
            return true;
        if (s->needs[block->id] == uses->variable)
            continue;
        s->needs[block->id] = uses->variable;
        tw_each (p, block->previous) {
            tw_block *before = block->previous.at[p];
            if (before->forward.order < block->forward.order && s->sets[before->id] != uses->variable)
                tw_push(s->ir->arena, s->work, before);
        }
    }
    return false;
}

static void start(scoper *s, tw_variable *variable, const tw_variable_uses *uses)
{
    tw_ir *ir = s->ir;
    const place *first = s->firsts[variable->id], *loop = loop_around(first);
    // No loop further out sets it, so those carry it too.
    if (loop && !variable->is_flag && is_carried(s, uses))
        for (; loop; loop = loop_around(loop))
            first = loop;
    const tw_value zero = {.op = TW_SET, .arg = {CONSTANT(variable->type, 0)}, .variable = variable};
    variable->start = first->node->kind == TW_NODE_CODE
                          ? tw_insert(ir, first->node->block, NULL, zero)
                          : tw_insert(ir, first->before, first->before->last, zero);
}

void tw_start_variables(tw_ir *ir, tw_nodes *nodes)
{
    scoper s = {.ir = ir,
                .firsts = tw_new(ir->arena, place *, ir->variable_count),
                .sets = tw_new(ir->arena, const tw_variable *, ir->block_count),
                .needs = tw_new(ir->arena, const tw_variable *, ir->block_count)};
    const tw_variable_uses *uses = tw_find_variable_uses(ir);
    walk(&s, nodes, NULL);
    tw_each (i, s.variables)
        if (s.variables.at[i]->is_read)
            start(&s, s.variables.at[i], &uses[s.variables.at[i]->id]);
}
