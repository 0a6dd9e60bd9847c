// Makes and links values and blocks.
#include "translate/ir/ir.h"

#include "translate/ir/flow.h"

static const struct {
    const char *name;
    tw_op_class class;
} ops[] = {
#define X(id, name, class) {name, TW_CLASS_##class},
    TW_OPS(X)
#undef X
};

const char *tw_op_name(tw_op op)
{
    return ops[op].name;
}

tw_op_class tw_class_of(tw_op op)
{
    return ops[op].class;
}

void tw_ir_init(tw_ir *ir, tw_arena *arena, const tw_caps *caps, const tw_shape *shape)
{
    *ir = (tw_ir){.arena = arena, .caps = *caps, .shape = *shape};
    ir->threads = shape->block[0] * shape->block[1] * shape->block[2];
    ir->here = ir->entry = tw_block_new(ir);
    ir->exit = tw_block_new(ir);
}

tw_block *tw_block_new(tw_ir *ir)
{
    tw_block *block = tw_new(ir->arena, tw_block, 1);
    block->id = ir->block_count++;
    block->region = ir->here ? ir->here->region : NULL;
    return block;
}

tw_variable *tw_variable_new(tw_ir *ir, tw_type type)
{
    tw_variable *variable = tw_new(ir->arena, tw_variable, 1);
    *variable = (tw_variable){.id = ir->variable_count++, .type = type};
    return variable;
}

static tw_value *value_new(tw_ir *ir, const tw_value *model)
{
    tw_value *value = tw_new(ir->arena, tw_value, 1);
    *value = *model;
    value->id = ir->value_count++;
    value->range = tw_range_of(ir, value);
    return value;
}

static void link_after(tw_block *block, tw_value *after, tw_value *value)
{
    tw_value **link = after ? &after->next : &block->first;
    value->block = block;
    value->next = *link;
    *link = value;
    if (!value->next)
        block->last = value;
}

tw_value *tw_insert(tw_ir *ir, tw_block *block, tw_value *after, tw_value model)
{
    tw_value *value = value_new(ir, &model);
    link_after(block, after, value);
    return value;
}

tw_value *tw_pass_through(tw_ir *ir, tw_variable **home, tw_value *value, tw_block *block, tw_value **before)
{
    if (!*home) {
        *home = tw_variable_new(ir, value->type);
        tw_insert(ir, value->block, value, (tw_value){.op = TW_SET, .arg = {value}, .variable = *home});
    }
    return *before = tw_insert(ir, block, *before,
                               (tw_value){.op = TW_GET, .type = value->type, .variable = *home});
}

tw_value *tw_emit(tw_ir *ir, tw_value model)
{
    tw_value *simpler = tw_fold(ir, &model);
    return simpler ? simpler : tw_insert(ir, ir->here, ir->here->last, model);
}

tw_value *tw_leaf(tw_ir *ir, tw_op op, tw_type type, uint64_t imm)
{
    const uint64_t key[] = {(uint64_t)op << 8 | type, imm & tw_ones(tw_bits(type))};
    void **slot = tw_map_slot(&ir->leaf_index, ir->arena, key, sizeof key);
    if (!*slot) {
        *slot = value_new(ir, &(tw_value){.op = op, .type = type, .imm = key[1]});
        tw_push(ir->arena, ir->leaves, *slot);
    }
    return *slot;
}

static void resolve(tw_value **value)
{
    while (*value && (*value)->replacement)
        *value = (*value)->replacement;
}

static void resolve_all(tw_ir *ir)
{
    tw_each (i, ir->blocks) {
        tw_each_value (value, ir->blocks.at[i])
            tw_each_arg (a, value)
                resolve(&value->arg[a]);
        resolve(&ir->blocks.at[i]->condition);
    }
}

// True if it replaced anything.
static bool rewrite_block(tw_ir *ir, tw_block *block, tw_rewriter *rewriter, void *user)
{
    const tw_block old = *block;
    bool has_replaced = false;
    block->first = block->last = block->condition = NULL;
    ir->here = block;
    for (tw_value *value = old.first, *next; value; value = next) {
        next = value->next;
        tw_each_arg (a, value)
            resolve(&value->arg[a]);
        if (!value->replacement)
            value->replacement = tw_fold(ir, value);
        if (!value->replacement && rewriter)
            value->replacement = rewriter(ir, value, user);
        has_replaced |= value->replacement != NULL;
        if (!value->replacement) {
            value->range = tw_range_of(ir, value);
            link_after(ir->here, ir->here->last, value);
        }
    }
    ir->here->condition = old.condition;
    ir->here->next[0] = old.next[0];
    ir->here->next[1] = old.next[1];
    return has_replaced;
}

void tw_rewrite(tw_ir *ir, tw_rewriter *rewriter, void *user)
{
    tw_order_blocks(ir);
    const uint32_t blocks_before = ir->block_count;
    bool has_replaced = false;
    tw_each (i, ir->blocks)
        has_replaced |= rewrite_block(ir, ir->blocks.at[i], rewriter, user);
    if (ir->block_count != blocks_before)
        tw_order_blocks(ir);
    if (has_replaced)
        resolve_all(ir);
}
