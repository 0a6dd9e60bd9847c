// The IR as text, for people.
#include <inttypes.h>

#include "translate/ir/flow.h"
#include "translate/ir/passes.h"

static const char *const types[] = {"void", "bool", "i32", "i64", "f32", "f64", "v4"};
static const char *const spaces[] = {"generic", "global",    "device",  "shared",
                                     "local",   "parameter", "control", "spilled"};
static const char *const orders[] = {"", ".read_only", ".relaxed", ".volatile"};
static const char *const atomics[] = {"add",  "and",      "or",  "xor",  "umin", "umax", "smin",
                                      "smax", "exchange", "cas", "fadd", "inc",  "dec"};

static void print_operand(tw_text *text, const tw_value *value)
{
    if (value->op == TW_CONST)
        tw_text_printf(text, " 0x%" PRIx64, value->imm);
    else if (tw_class_of(value->op) == TW_CLASS_LEAF)
        tw_text_printf(text, " %s%" PRIu64, tw_op_name(value->op), value->imm);
    else
        tw_text_printf(text, " %%%u", value->id);
}

static void print_value(tw_text *text, const tw_value *value)
{
    tw_text_puts(text, "    ");
    if (value->type != TW_VOID)
        tw_text_printf(text, "%%%u:%s = ", value->id, types[value->type]);
    tw_text_puts(text, tw_op_name(value->op));
    if (value->op == TW_ATOMIC)
        tw_text_printf(text, ".%s", atomics[value->access.atomic]);
    if (tw_is_access(value))
        tw_text_printf(text, ".%s.%u%s", spaces[value->access.space], value->access.bytes,
                       orders[value->access.order]);
    else if (value->op == TW_GET || value->op == TW_SET)
        tw_text_printf(text, " v%u", value->variable->id);
    else if (value->op == TW_FENCE)
        tw_text_puts(text, value->access.scope == TW_SCOPE_BLOCK ? ".block" : ".device");
    else if (value->imm)
        tw_text_printf(text, ".%" PRIu64, value->imm);
    if (value->op == TW_LOAD && value->access.tile_stride)
        tw_text_printf(text, ".%s%s.%u", value->access.is_right ? "right" : "left",
                       value->access.is_crosswise ? ".crosswise" : "", value->access.tile_stride * 16U);
    tw_each_arg (a, value)
        print_operand(text, value->arg[a]);
    tw_text_puts(text, "\n");
}

void tw_print_ir(tw_ir *ir, tw_text *text)
{
    tw_order_blocks(ir);
    tw_text_printf(text, "threads %u, shared %u, local %u, scratch %u\n", ir->threads, ir->shared_bytes,
                   ir->local_bytes, ir->needs.scratch_bytes);
    tw_each (i, ir->blocks) {
        const tw_block *block = ir->blocks.at[i];
        tw_text_printf(text, "b%u:\n", block->id);
        tw_each_value (value, block)
            print_value(text, value);
        tw_text_puts(text, block->condition ? "    branch" : block->next[0] ? "    jump" : "    exit");
        if (block->condition)
            print_operand(text, block->condition);
        for (unsigned s = 0; s < tw_successors(block); s++)
            tw_text_printf(text, " b%u", block->next[s]->id);
        tw_text_puts(text, "\n");
    }
}
