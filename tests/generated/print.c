// Prints a program as PTX.
#include <inttypes.h>
#include <stdlib.h>

#include "common/text.h"
#include "tests/generated/program.h"

static void print_value(tw_text *out, value one)
{
    if (one.name)
        tw_text_puts(out, one.name);
    else if (one.type == '#')
        tw_text_printf(out, "%" PRId64, (int64_t)one.number);
    else
        tw_text_printf(out, "%c%c%" PRIu64, one.type == 'L' ? '$' : '%', one.type, one.number);
}

static void print_list(tw_text *out, const value *values, size_t most, const char *separator)
{
    for (size_t i = 0; i < most && values[i].type; i++) {
        tw_text_puts(out, i ? separator : "");
        print_value(out, values[i]);
    }
}

static void print_vector(tw_text *out, const value *values)
{
    tw_text_puts(out, values[1].type ? "{" : "");
    print_list(out, values, 4, ", ");
    tw_text_puts(out, values[1].type ? "}" : "");
}

static void print_access(tw_text *out, const instruction *at)
{
    print_vector(out, at->results);
    tw_text_puts(out, at->results[0].type ? ", [" : "[");
    print_list(out, at->operands, 2, "+");
    tw_text_puts(out, at->operands[2].type ? "], " : "]");
    print_vector(out, at->operands + 2);
}

static void print_statement(tw_text *out, const instruction *at)
{
    tw_text_puts(out, "    ");
    if (at->guard.type) {
        tw_text_puts(out, at->unless ? "@!" : "@");
        print_value(out, at->guard);
        tw_text_puts(out, " ");
    }
    tw_text_printf(out, "%s ", at->ptx);
    if (at->op >= LOAD && at->op <= ATOMIC) {
        print_access(out, at);
    } else if (at->op != CALL) {
        print_list(out, at->results, TW_COUNT(at->results), "|");
        tw_text_puts(out, at->results[0].type ? ", " : "");
        print_list(out, at->operands, TW_COUNT(at->operands), ", ");
    }
    tw_text_puts(out, ";\n");
}

static void print_instruction(tw_text *out, const instruction *at, uint32_t index, uint32_t names)
{
    if (at->op == TEXT) {
        tw_text_printf(out, "%s\n", at->ptx);
    } else if (at->op == LABEL && at->ptx) {
        tw_text_printf(out,
                       "%s\n{\n    .reg .pred %%p<%u>;\n    .reg .b32 %%r<%u>;\n    .reg .b64 %%x<%u>;\n",
                       at->ptx, names, names, names);
    } else if (at->op == LABEL) {
        print_value(out, at->operands[0]);
        tw_text_puts(out, ":\n");
    } else if (at->op == SWITCH) {
        tw_text_printf(out, "$targets%u: .branchtargets ", index);
        print_list(out, at->operands + 1, TW_COUNT(at->operands) - 1, ", ");
        tw_text_puts(out, ";\n    brx.idx ");
        print_value(out, at->operands[0]);
        tw_text_printf(out, ", $targets%u;\n", index);
    } else {
        print_statement(out, at);
    }
}

static void print_table(tw_text *out, const char *declaration, const uint8_t *table)
{
    tw_text_printf(out, "%s[%d] = {", declaration, TABLE_BYTES);
    for (int i = 0; i < TABLE_BYTES; i++)
        tw_text_printf(out, "%s%u", i ? "," : "", table[i]);
    tw_text_puts(out, "};\n");
}

const char *program_print(program *code)
{
    const gpu_launch *launch = &code->launch;
    tw_text out = {0};
    tw_text_printf(&out, "// grid %u,%u,%u block %u,%u,%u dynamic shared %u\n" GPU_PTX_HEADER,
                   launch->grid[0], launch->grid[1], launch->grid[2], launch->block[0], launch->block[1],
                   launch->block[2], launch->dynamic_shared);
    print_table(&out, ".const .align 16 .b8 constants", code->table);
    print_table(&out, ".global .align 16 .b8 variables", code->table);
    if (launch->dynamic_shared)
        tw_text_puts(&out, ".extern .shared .align 16 .b8 slots[];\n");
    else
        tw_text_printf(&out, ".shared .align 16 .b8 slots[%u];\n", code->slot_bytes);
    tw_text_printf(&out, ".shared .align 16 .b8 rest[%u];\n", code->rest_bytes);
    tw_each (i, code->code)
        print_instruction(&out, &code->code.at[i], i, code->names);
    const char *ptx = tw_arena_string(&code->arena, out.bytes, out.size);
    free(out.bytes);
    return ptx;
}
