// Unrolled loops must do the same when they are rolled up again. Each random program is held against itself
// with a label before every turn, which keeps it as it is.
#include <stdlib.h>

#include "tests/translate/harness.h"
#include "translate/front/kernel.h"
#include "translate/ir/passes.h"

enum {
    PERIOD = 300,
    TURNS = 64,
    FIXED = 8, // registers that all turns share; each turn also has one for each of its statements
    REGISTERS = FIXED + (TURNS + 1) * PERIOD
};

// What one turn, or the code around them, does that a loop could get wrong.
typedef enum oddity {
    NONE,
    UNEVEN_NUMBER,
    OTHER_REGISTER,
    USED_AFTERWARDS,
    GUARDED_WRITES, // this and the next keep the whole from being rolled
    SEEN_BY_OUTER_LOOP,
    ODDITIES
} oddity;

// A shared register, or a result of this turn or of the one before.
static uint32_t source(uint64_t *seed, uint32_t own)
{
    return one_in(seed, 8) ? random_below(seed, FIXED) : own - 1 - random_below(seed, PERIOD - 1);
}

static void print_turn(tw_text *text, uint64_t seed, uint32_t turn, oddity odd, bool is_the_odd_one)
{
    for (uint32_t i = 0; i < PERIOD; i++) {
        const uint32_t own = FIXED + (turn + 1) * PERIOD + i, kind = random_below(&seed, 4);
        uint32_t x = source(&seed, own), number = random_below(&seed, 1000) * (turn - 5);
        const uint32_t y = source(&seed, own);
        x += is_the_odd_one && odd == OTHER_REGISTER && i == PERIOD / 2;
        number += is_the_odd_one && odd == UNEVEN_NUMBER;
        if (odd == GUARDED_WRITES && i == 7)
            tw_text_printf(text, "@%%p ");
        if (i % 50 == 49)
            tw_text_printf(text, "xor.b32 %%r%u, %%r%u, %%r%u; st.global.u32 [%u], %%r%u;\n", i / 50, i / 50,
                           x, turn * 4, y);
        if (kind)
            tw_text_printf(text, "%s.u32 %%r%u, %%r%u, %%r%u;\n", kind == 1 ? "sub" : "add", own, x, y);
        else
            tw_text_printf(text, "add.u32 %%r%u, %%r%u, %d;\n", own, x, (int)number);
    }
    // An input is written too, and only the outer loop's next turn can see that.
    if (odd == SEEN_BY_OUTER_LOOP)
        tw_text_printf(text, "st.global.u32 [0], %%s%u; mov.u32 %%s%u, %%r0; mov.u32 %%s%u, 1;\n", turn, turn,
                       turn + 1);
}

static tw_text program(uint64_t seed, oddity odd, bool has_labels)
{
    tw_text text = {0};
    const uint32_t odd_turn = (uint32_t)(seed % 6);
    tw_text_printf(&text, HEADING ".entry k() { .reg .b32 %%r<%d>, %%s<%d>, %%n; .reg .pred %%p;\n",
                   REGISTERS, TURNS + 1);
    for (uint32_t i = 0; i < FIXED + PERIOD; i++)
        tw_text_printf(&text, "mov.u32 %%r%u, %u;\n", i, i * 2654435761U);
    tw_text_printf(&text, "mov.u32 %%n, 0; outer: setp.eq.u32 %%p, %%n, 0;\n");
    for (uint32_t turn = 0; turn < TURNS; turn++) {
        if (has_labels)
            tw_text_printf(&text, "turn%u:\n", turn);
        print_turn(&text, seed, turn, odd, turn == odd_turn);
    }
    tw_text_printf(&text, "end:\n");
    for (uint32_t i = 0; i < PERIOD; i++)
        tw_text_printf(&text, "st.global.u32 [0], %%r%u;\n", REGISTERS - 1 - i);
    if (odd == USED_AFTERWARDS)
        tw_text_printf(&text, "st.global.u32 [0], %%r%u;\n", FIXED + (odd_turn + 1) * PERIOD);
    tw_text_printf(&text, "add.u32 %%n, %%n, 1; @%%p bra outer; }");
    return text;
}

// Gives the trace of its stores.
static uint64_t run(tw_text text, uint32_t *values)
{
    const tw_caps caps = tw_caps_typical(TW_SPIRV);
    tw_error error = {0};
    tw_arena arena = {0};
    tw_ir ir;
    tw_ir_init(&ir, &arena, &caps, &(tw_shape){.block = {1, 1, 1}});
    tw_module *module = tw_module_parse(&(tw_source){text.bytes, text.size}, 1, &error);
    if (!module || !tw_build_kernel(&ir, module, module->kernels.at[0], &error) || !tw_validate(&ir, &error))
        fail_msg("%s", error.message);
    *values = ir.value_count;
    interpreter in = interpreter_for(&ir);
    interpret_graph(&in);
    tw_module_free(module);
    tw_arena_free(&arena);
    free(text.bytes);
    return in.trace;
}

static void rolled_loops_do_the_same(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 3 * ODDITIES; seed++) {
        const oddity odd = (oddity)(seed / 3);
        uint32_t rolled, unrolled;
        if (run(program(seed, odd, false), &rolled) != run(program(seed, odd, true), &unrolled))
            fail_msg("seed %llu differs", (unsigned long long)seed);
        if (odd < GUARDED_WRITES && rolled * 4 > unrolled)
            fail_msg("seed %llu has %u of %u values left", (unsigned long long)seed, rolled, unrolled);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(rolled_loops_do_the_same)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
