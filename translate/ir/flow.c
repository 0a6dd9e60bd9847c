// Block order and dominators, by Cooper, Harvey and Kennedy's iteration. Nothing recurses on the graph.
#include "translate/ir/flow.h"

static tw_place *place(tw_block *block, bool backward)
{
    return backward ? &block->backward : &block->forward;
}

static tw_blocks edges(tw_block *block, bool backward)
{
    return backward ? block->previous : (tw_blocks){.at = block->next, .count = tw_successors(block)};
}

// Fills `order` with the blocks that `root` reaches, in reverse postorder.
static void walk(tw_ir *ir, tw_block *root, bool backward, tw_blocks *order)
{
    uint32_t *edges_taken = tw_new(ir->arena, uint32_t, ir->block_count); // plus one, once seen
    tw_blocks stack = {0};
    uint32_t visits = 0;
    order->count = 0;
    tw_push(ir->arena, stack, root);
    while (stack.count) {
        tw_block *block = stack.at[stack.count - 1];
        const tw_blocks out = edges(block, backward);
        if (!edges_taken[block->id]) {
            edges_taken[block->id] = 1;
            *place(block, backward) = (tw_place){.visit = ++visits};
        }
        if (edges_taken[block->id] > out.count) {
            tw_push(ir->arena, *order, block);
            stack.count--;
            continue;
        }
        // The last edge goes first, which leaves the first one's target earlier in the order.
        tw_block *next = out.at[out.count - edges_taken[block->id]++];
        if (!edges_taken[next->id])
            tw_push(ir->arena, stack, next);
    }
    for (uint32_t i = 0; i < order->count / 2; i++) {
        const uint32_t j = order->count - 1 - i;
        tw_block *swapped = order->at[i];
        order->at[i] = order->at[j];
        order->at[j] = swapped;
    }
    tw_each (i, *order)
        place(order->at[i], backward)->order = i + 1;
}

void tw_order_blocks(tw_ir *ir)
{
    walk(ir, ir->entry, false, &ir->blocks);
    ir->exit->previous.count = 0;
    tw_each (i, ir->blocks)
        ir->blocks.at[i]->previous.count = 0;
    tw_each (i, ir->blocks) {
        tw_block *block = ir->blocks.at[i];
        for (unsigned s = 0; s < tw_successors(block); s++)
            tw_push(ir->arena, block->next[s]->previous, block);
    }
}

static tw_block *meet(tw_block *a, tw_block *b, bool backward)
{
    while (a != b) {
        if (place(a, backward)->order > place(b, backward)->order)
            a = place(a, backward)->dominator;
        else
            b = place(b, backward)->dominator;
    }
    return a;
}

tw_block *tw_common_dominator(tw_block *a, tw_block *b)
{
    return meet(a, b, false);
}

static void dominate(const tw_blocks *order, bool backward)
{
    for (bool changed = true; changed;) {
        changed = false;
        for (uint32_t i = 1; i < order->count; i++) {
            const tw_blocks in = edges(order->at[i], !backward);
            tw_block *dominator = NULL;
            // From the last, so that a chain of branches to one block is climbed only once.
            for (uint32_t e = in.count; e--;)
                if (in.at[e] == order->at[0] || place(in.at[e], backward)->dominator)
                    dominator = dominator ? meet(dominator, in.at[e], backward) : in.at[e];
            changed |= place(order->at[i], backward)->dominator != dominator;
            place(order->at[i], backward)->dominator = dominator;
        }
    }
}

void tw_find_dominators(tw_ir *ir)
{
    dominate(&ir->blocks, false);
}

void tw_find_post_dominators(tw_ir *ir)
{
    tw_blocks order = {0};
    tw_each (i, ir->blocks)
        ir->blocks.at[i]->backward = (tw_place){0};
    walk(ir, ir->exit, true, &order);
    dominate(&order, true);
    tw_each (i, ir->blocks)
        if (!ir->blocks.at[i]->backward.order)
            ir->blocks.at[i]->backward.dominator = ir->exit;
}

tw_variable_uses *tw_find_variable_uses(tw_ir *ir)
{
    tw_variable_uses *all = tw_new(ir->arena, tw_variable_uses, ir->variable_count);
    tw_each (i, ir->blocks) {
        tw_block *block = ir->blocks.at[i];
        tw_each_value (value, block) {
            if (value->op != TW_GET && value->op != TW_SET)
                continue;
            tw_variable_uses *uses = &all[value->variable->id];
            tw_blocks *list = value->op == TW_SET ? &uses->setters : &uses->readers;
            uses->variable = value->variable;
            if (!tw_ends_with(&uses->setters, block) && !tw_ends_with(list, block))
                tw_push(ir->arena, *list, block);
        }
    }
    return all;
}

bool *tw_find_those_before(const tw_ir *ir, bool (*is_sought)(const tw_value *))
{
    bool *is_before = tw_new(ir->arena, bool, ir->block_count);
    tw_blocks work = {0};
    tw_each (i, ir->blocks)
        tw_each_value (value, ir->blocks.at[i])
            if (is_sought(value) && !tw_ends_with(&work, value->block))
                tw_push(ir->arena, work, value->block);
    while (work.count) {
        const tw_block *block = work.at[--work.count];
        for (uint32_t p = 0; !is_before[block->id] && p < block->previous.count; p++)
            tw_push(ir->arena, work, block->previous.at[p]);
        is_before[block->id] = true;
    }
    return is_before;
}
