#include "tests/conformance/batch.h"

#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "tests/conformance/random.h"

// A block's scratch memory has four parts, and each thread has 32 bytes in each part.
enum {
    THREAD_SCRATCH = 4 * 32,
    CONSTANT_BYTES = 32 * 32
};

static const char prologue[] = "{\n"
                               ".reg .pred %p<4>;\n"
                               ".reg .b16 %h<4>;\n"
                               ".reg .b32 %r<8>, %s<8>, %t<8>, %u<8>, %thread, %block;\n"
                               ".reg .b64 %x<4>, %y<4>, %z<4>, %w<4>, %buffer, %row;\n"
                               "mov.u32 %r0, %tid.x; mov.u32 %r1, %tid.y; mov.u32 %r2, %tid.z;\n"
                               "mad.lo.u32 %r1, %r2, 4, %r1; mad.lo.u32 %thread, %r1, 8, %r0;\n"
                               "mov.u32 %r0, %ctaid.x; mov.u32 %r1, %ctaid.y; mov.u32 %r2, %ctaid.z;\n"
                               "mov.u32 %r3, %nctaid.x; mov.u32 %r4, %nctaid.y;\n"
                               "mad.lo.u32 %r1, %r2, %r4, %r1; mad.lo.u32 %block, %r1, %r3, %r0;\n"
                               "ld.param.u64 %x0, [buffer]; cvta.to.global.u64 %buffer, %x0;\n"
                               "mad.lo.u32 %r0, %block, 64, %thread;\n"
                               "mul.wide.u32 %x0, %r0, 8; add.u64 %row, %buffer, %x0;\n";

// Set up only where a form names them, so that a fault in one space does not fail every form.
static const struct {
    const char *name, *setup;
} spaces[] = {
    {"global", "mul.wide.u32 %x0, %block, 8192; add.u64 %x0, %buffer, %x0;"},
    {"shared", ".shared .align 128 .b8 shared_bytes[8192]; mov.u64 %x0, shared_bytes;"},
    {"local", ".local .align 16 .b8 local_bytes[32]; mov.u64 %x0, local_bytes;"},
    {"const", "mov.u64 %x0, const_bytes;"},
};

static bool mentions(const form *forms, size_t count, const char *space)
{
    for (size_t i = 0; i < count; i++)
        if (strstr(forms[i].ptx, space))
            return true;
    return false;
}

static void add_addresses(tw_text *ptx, const char *space, const char *setup)
{
    bool local = !strcmp(space, "local"), per_warp = !local && strcmp(space, "const") != 0;
    tw_text_printf(ptx, ".reg .b64 %%%s, %%warp%s, %%to%s, %%warpto%s;\n%s\n", space, space, space, space,
                   setup);
    tw_text_printf(ptx,
                   "and.b32 %%r0, %%thread, %d; mul.wide.u32 %%x1, %%r0, 32; add.u64 %%warp%s, %%x0, %%x1;\n",
                   per_warp ? 32 : 0, space);
    tw_text_printf(ptx,
                   "and.b32 %%r0, %%thread, %d; mul.wide.u32 %%x1, %%r0, 32; add.u64 %%%s, %%warp%s, %%x1;\n",
                   local ? 0 : 31, space, space);
    tw_text_printf(ptx, "cvta.%s.u64 %%to%s, %%%s;\n", space, space, space);
    tw_text_printf(ptx, "cvta.%s.u64 %%warpto%s, %%warp%s;\n", space, space, space);
}

static void add_head(tw_text *ptx, const form *forms, size_t count)
{
    tw_text_puts(ptx, GPU_PTX_HEADER);
    if (mentions(forms, count, "const")) {
        uint64_t state = 0;
        tw_text_printf(ptx, ".const .align 16 .b8 const_bytes[%d] = {", CONSTANT_BYTES);
        for (int i = 0; i < CONSTANT_BYTES; i++)
            tw_text_printf(ptx, "%s%u", i ? "," : "", random_below(&state, 256));
        tw_text_puts(ptx, "};\n");
    }
    tw_text_puts(ptx, GPU_PTX_ENTRY);
    tw_text_puts(ptx, prologue);
    for (size_t i = 0; i < TW_COUNT(spaces); i++)
        if (mentions(forms, count, spaces[i].name))
            add_addresses(ptx, spaces[i].name, spaces[i].setup);
}

// The buffer is a run of columns, each of 8 bytes a row. Register %vN belongs to column N.
static void add_loads(tw_text *ptx, const operands *inputs, size_t column, size_t rows)
{
    for (unsigned i = 0; i < inputs->count; i++, column++) {
        const kind *type = inputs->kinds[i];
        tw_text_printf(ptx, ".reg .%s %%v%zu; ", type->type, column);
        if (!strcmp(type->type, "pred"))
            tw_text_printf(ptx, "ld.global.u32 %%r0, [%%row+%zu]; setp.ne.u32 %%v%zu, %%r0, 0;\n",
                           column * rows * 8, column);
        else
            tw_text_printf(ptx, "ld.global.%s %%v%zu, [%%row+%zu];\n", type->type, column, column * rows * 8);
    }
}

static void add_form(tw_text *ptx, const form *one, size_t input, size_t output, size_t rows)
{
    for (unsigned i = 0; i < one->outputs.count; i++)
        tw_text_printf(ptx, ".reg .%s %%v%zu; ", one->outputs.kinds[i]->type, output + i);
    tw_text_puts(ptx, "\n{ ");
    size_t next = output;
    for (const char *at = one->ptx; *at; at++) {
        if (*at == '<' || *at == '>')
            tw_text_printf(ptx, "%%v%zu", *at == '<' ? input++ : next++);
        else
            tw_text_add(ptx, at, 1);
    }
    tw_text_puts(ptx, "; }\n");
    for (unsigned i = 0; i < one->outputs.count; i++, output++) {
        const kind *type = one->outputs.kinds[i];
        if (!strcmp(type->type, "pred"))
            tw_text_printf(ptx, "selp.u32 %%r0, 1, 0, %%v%zu; st.global.u32 [%%row+%zu], %%r0;\n", output,
                           output * rows * 8);
        else
            tw_text_printf(ptx, "st.global.%s [%%row+%zu], %%v%zu;\n", type->type, output * rows * 8, output);
    }
}

static void fill_inputs(const operands *inputs, uint64_t *columns, uint32_t rows)
{
    for (uint32_t row = 0; row < rows; row++) {
        uint64_t values[MAX_OPERANDS];
        row_values(inputs->kinds, inputs->count, row, values);
        for (unsigned i = 0; i < inputs->count; i++)
            columns[i * rows + row] = values[i];
    }
}

// The first form with the same kinds of input. Sharing its loads keeps the kernel small.
static size_t first_alike(const form *forms, size_t index)
{
    size_t first = 0;
    while (memcmp(forms[first].inputs.kinds, forms[index].inputs.kinds, sizeof forms->inputs.kinds) != 0)
        first++;
    return first;
}

// Both the block and the grid have three dimensions, for the sake of the special registers.
static gpu_launch shaped_launch(uint32_t rows)
{
    gpu_launch launch = {.block = {8, 4, 2}, .grid = {1, 1, rows / BLOCK_THREADS}};
    for (int axis = 0; axis < 2 && launch.grid[2] % 2 == 0; axis++) {
        launch.grid[axis] = 2;
        launch.grid[2] /= 2;
    }
    uint64_t state = 1;
    for (size_t i = 0; i < sizeof launch.bytes; i++)
        launch.bytes[i] = (uint8_t)random_next(&state);
    return launch;
}

batch batch_make(tw_arena *arena, const form *forms, size_t count)
{
    uint32_t rows = (uint32_t)forms->options.rows;
    batch new = {shaped_launch(rows), tw_new(arena, uint64_t *, count)};
    size_t column = THREAD_SCRATCH / 8, columns = column, *inputs = tw_new(arena, size_t, count);
    for (size_t i = 0; i < count; i++)
        columns += forms[i].outputs.count + (first_alike(forms, i) == i ? forms[i].inputs.count : 0);
    uint64_t *buffer = tw_new(arena, uint64_t, columns * rows);
    new.launch.buffer = buffer;
    new.launch.size = columns *rows * sizeof *buffer;
    memset(buffer, 0xa5, new.launch.size);

    tw_text ptx = {0};
    add_head(&ptx, forms, count);
    for (size_t i = 0; i < count; i++) {
        size_t first = first_alike(forms, i);
        if (first == i) {
            inputs[i] = column;
            add_loads(&ptx, &forms[i].inputs, column, rows);
            fill_inputs(&forms[i].inputs, buffer + column * rows, rows);
            column += forms[i].inputs.count;
        }
        add_form(&ptx, &forms[i], inputs[first], column, rows);
        new.results[i] = buffer + column *rows;
        column += forms[i].outputs.count;
    }
    tw_text_puts(&ptx, "ret;\n}\n");
    new.launch.ptx = tw_arena_string(arena, ptx.bytes, ptx.size);
    free(ptx.bytes);
    return new;
}

void batch_trim(const batch *done, const form *forms, size_t count)
{
    size_t rows = (size_t)forms->options.rows;
    for (size_t i = 0; i < count; i++)
        for (size_t at = 0; at < forms[i].outputs.count * rows; at++)
            done->results[i][at] = low_bits(done->results[i][at], forms[i].outputs.kinds[at / rows]->bits);
}
