// Pruned SSA construction by dominance frontiers (Cytron and others). Where paths merge, a fresh variable
// stands for the phi: the block gets it first, and each predecessor sets it last.
#include "translate/ir/build.h"
#include "translate/ir/flow.h"
#include "translate/ir/passes.h"

typedef struct merge {
    tw_variable_uses *of;
    tw_value *get;
} merge;

typedef struct node {
    tw_blocks frontier, children;
    tw_list(merge) merges;
    const tw_variable_uses *merged, *queued, *live; // the last variable that was
    uint32_t earliest;                              // the least order among the blocks that it reaches
    uint32_t first, size;                           // its subtree in the dominator tree's preorder
    uint32_t undo_mark;
    bool is_entered;
} node;

typedef struct change {
    tw_variable_uses *of;
    tw_value *before;
} change;

typedef struct promoter {
    tw_ir *ir;
    tw_variable_uses *variables;
    tw_value **current; // by variable id
    uint32_t variable_count;
    node *nodes;
    tw_list(change) undo;
    tw_blocks work;
} promoter;

static void build_tree(promoter *p)
{
    const tw_blocks *blocks = &p->ir->blocks;
    for (uint32_t i = blocks->count; i--;) {
        tw_block *block = blocks->at[i], *dominator = block->forward.dominator;
        p->nodes[block->id].size++;
        if (!dominator)
            continue;
        // For now `first` counts from the dominator's.
        p->nodes[block->id].first = p->nodes[dominator->id].size + 1;
        p->nodes[dominator->id].size += p->nodes[block->id].size;
        tw_push(p->ir->arena, p->nodes[dominator->id].children, block);
        tw_each (e, block->previous)
            for (tw_block *up = block->previous.at[e];
                 up != dominator && !tw_ends_with(&p->nodes[up->id].frontier, block);
                 up = up->forward.dominator)
                tw_push(p->ir->arena, p->nodes[up->id].frontier, block);
    }
    for (uint32_t i = 1; i < blocks->count; i++)
        p->nodes[blocks->at[i]->id].first += p->nodes[blocks->at[i]->forward.dominator->id].first;
}

// Most of a compiler's registers are set once, before all their uses.
static bool needs_merges(const promoter *p, const tw_variable_uses *of)
{
    if (of->setters.count != 1)
        return of->setters.count && of->readers.count;
    const node *setter = &p->nodes[of->setters.at[0]->id];
    tw_each (i, of->readers) {
        const uint32_t reader = p->nodes[of->readers.at[i]->id].first;
        if (reader <= setter->first || reader >= setter->first + setter->size)
            return true;
    }
    return false;
}

static void find_earliest(promoter *p)
{
    const tw_blocks *blocks = &p->ir->blocks;
    tw_each (i, *blocks) {
        p->work.count = 0;
        tw_push(p->ir->arena, p->work, blocks->at[i]);
        while (p->work.count) {
            const tw_block *block = p->work.at[--p->work.count];
            if (p->nodes[block->id].earliest)
                continue;
            p->nodes[block->id].earliest = i + 1;
            tw_each (e, block->previous)
                tw_push(p->ir->arena, p->work, block->previous.at[e]);
        }
    }
}

// Marks the blocks at whose start the variable is needed, as far back as any setter could reach.
static void mark_live(promoter *p, const tw_variable_uses *of)
{
    uint32_t earliest = UINT32_MAX;
    tw_each (i, of->setters) {
        p->nodes[of->setters.at[i]->id].queued = of;
        earliest = TW_MIN(earliest, p->nodes[of->setters.at[i]->id].earliest);
    }
    p->work.count = 0;
    tw_each (i, of->readers)
        tw_push(p->ir->arena, p->work, of->readers.at[i]);
    while (p->work.count) {
        const tw_block *block = p->work.at[--p->work.count];
        if (p->nodes[block->id].live == of || block->forward.order < earliest)
            continue;
        p->nodes[block->id].live = of;
        tw_each (e, block->previous)
            if (p->nodes[block->previous.at[e]->id].queued != of)
                tw_push(p->ir->arena, p->work, block->previous.at[e]);
    }
}

static void place_merges(promoter *p, tw_variable_uses *of)
{
    tw_ir *ir = p->ir;
    mark_live(p, of);
    tw_each (i, of->setters)
        tw_push(ir->arena, p->work, of->setters.at[i]);
    tw_each (i, p->work) {
        const tw_blocks frontier = p->nodes[p->work.at[i]->id].frontier;
        tw_each (j, frontier) {
            tw_block *block = frontier.at[j];
            node *at = &p->nodes[block->id];
            if (at->merged == of || at->live != of)
                continue;
            at->merged = of;
            tw_variable *phi = tw_variable_new(ir, of->variable->type);
            phi->merges = true;
            tw_value *get =
                tw_insert(ir, block, NULL, (tw_value){.op = TW_GET, .type = phi->type, .variable = phi});
            tw_push(ir->arena, at->merges, (merge){of, get});
            if (at->queued != of)
                tw_push(ir->arena, p->work, block);
            at->queued = of;
        }
    }
}

static tw_value *current(const promoter *p, const tw_variable_uses *of)
{
    return p->current[of - p->variables] ? p->current[of - p->variables]
                                         : tw_leaf(p->ir, TW_UNDEF, of->variable->type, 0);
}

static void define(promoter *p, tw_variable_uses *of, tw_value *value)
{
    tw_push(p->ir->arena, p->undo, (change){of, p->current[of - p->variables]});
    p->current[of - p->variables] = value->replacement ? value->replacement : value;
}

static void rename_block(promoter *p, tw_block *block)
{
    tw_ir *ir = p->ir;
    const node *at = &p->nodes[block->id];
    tw_each (i, at->merges)
        define(p, at->merges.at[i].of, at->merges.at[i].get);
    tw_each_value (value, block) {
        if ((value->op != TW_GET && value->op != TW_SET) || value->variable->id >= p->variable_count)
            continue;
        tw_variable_uses *of = &p->variables[value->variable->id];
        if (value->op == TW_SET)
            define(p, of, value->arg[0]);
        value->replacement = current(p, of);
    }
    ir->here = block;
    for (unsigned s = 0; s < tw_successors(block); s++) {
        const node *next = &p->nodes[block->next[s]->id];
        tw_each (i, next->merges)
            SET(next->merges.at[i].get->variable, current(p, next->merges.at[i].of));
    }
}

static void rename_all(promoter *p)
{
    p->work.count = 0;
    tw_push(p->ir->arena, p->work, p->ir->entry);
    while (p->work.count) {
        tw_block *block = p->work.at[p->work.count - 1];
        node *at = &p->nodes[block->id];
        if (at->is_entered) {
            for (; p->undo.count > at->undo_mark; p->undo.count--)
                p->current[p->undo.at[p->undo.count - 1].of - p->variables] =
                    p->undo.at[p->undo.count - 1].before;
            p->work.count--;
            continue;
        }
        at->is_entered = true;
        at->undo_mark = p->undo.count;
        rename_block(p, block);
        tw_each (i, at->children)
            tw_push(p->ir->arena, p->work, at->children.at[i]);
    }
}

void tw_promote(tw_ir *ir)
{
    promoter p = {.ir = ir,
                  .current = tw_new(ir->arena, tw_value *, ir->variable_count),
                  .variable_count = ir->variable_count,
                  .nodes = tw_new(ir->arena, node, ir->block_count)};
    tw_order_blocks(ir);
    tw_find_dominators(ir);
    build_tree(&p);
    find_earliest(&p);
    p.variables = tw_find_variable_uses(ir);
    for (uint32_t i = 0; i < p.variable_count; i++)
        if (needs_merges(&p, &p.variables[i]))
            place_merges(&p, &p.variables[i]);
    rename_all(&p);
    tw_simplify(ir);
}
