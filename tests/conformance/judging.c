// The conformance test is worth only as much as its verdicts, so these check that it rejects what it should.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "common/util.h"
#include "tests/conformance/compare.h"
#include "tests/conformance/record.h"

static tw_arena arena;
static form_list forms;

static const form *form_named(const char *start)
{
    tw_each (i, forms)
        if (!strncmp(forms.at[i].name, start, strlen(start)))
            return &forms.at[i];
    fail_msg("no form starts with %s", start);
    return NULL;
}

static void verdicts_follow_ptx(void **state)
{
    (void)state;
    static const struct {
        const char *form;
        uint64_t inputs[3], expected, actual;
        bool agrees;
    } cases[] = {
        {"add.rn.f32", {0, 0}, 0, 0x80000000, false},
        {"add.rn.f32", {0x3f800000, 0}, 0x3f800000, 0x3f800001, false},
        {"add.rn.f32", {0x7fc00005, 0}, 0x7fffffff, 0xffc00000, true},
        {"add.rn.f32", {0x7fc00005, 0}, 0x7fffffff, 0x7f800000, false},
        {"add.rn.f16x2", {0x7e003c00, 0}, 0x7fff3c00, 0x7e003c00, true},
        {"add.rn.f16x2", {0x7e003c00, 0}, 0x7fff3c00, 0x7e003c01, false},
        {"min.NaN.f32", {0x7fc00005, 0}, 0x7fffffff, 0x7fc00005, false},
        {"div.u32", {7, 0}, 0xffffffff, 0, true},
        {"div.u32", {7, 1}, 7, 0, false},
        {"rcp.approx.f32", {0x40400000}, 0x3eaaaaab, 0x3eaaaaaa, true},
        {"rcp.approx.f32", {0x40400000}, 0x3eaaaaab, 0x3eaaaaad, false},
        {"rcp.approx.f32", {0x7f000000}, 0x00400000, 0, false},
        {"rcp.approx.ftz.f32", {0x7f000000}, 0, 0x00400000, false},
        {"div.approx.f32", {0x7f000000, 0x7f000000}, 0, 0x3f800000, false},
        {"sin.approx.f32", {0x3f800000}, 0x3f576aa4, 0x3f576aa8, true},
        {"sin.approx.f32", {0x3f800000}, 0x3f576aa4, 0x3f576ac4, false},
        {"sin.approx.f32", {0x7e000000}, 0, 0x3f800000, true},
        {"sin.approx.f32", {0x7f800000}, 0x7fffffff, 0, false},
        {"cos.approx.f32", {0}, 0x3f800000, 0x3f7fffff, false},
        {"vadd.u32.u32.u32.sat >", {0xffff7fff, 0xffffff7f}, 0xffff7f7e, 0xffffffff, true},
        {"vadd.u32.u32.u32.sat >", {0xffff7fff, 0xffffff7f}, 0xffff7f7e, 0, false},
    };
    for (size_t i = 0; i < TW_COUNT(cases); i++)
        if (results_agree(form_named(cases[i].form), cases[i].inputs, 0, cases[i].expected,
                          cases[i].actual) != cases[i].agrees)
            fail_msg("case %zu, of %s", i, cases[i].form);
}

static void recording_covers_the_table(void **state)
{
    (void)state;
    record all = {0};
    record_read(&all, CONFORMANCE_DATA "/recorded.zst");
    tw_each (i, forms)
        if (!record_find(&all, &forms.at[i], &arena))
            fail_msg("not recorded: %s", forms.at[i].text);

    // A sum is right only if the inputs made here are those that the GPU saw.
    const form *add = form_named("add.u64");
    const uint64_t *sums = record_find(&all, add, &arena);
    for (uint32_t row = 0; row < add->options.rows; row++) {
        uint64_t inputs[MAX_OPERANDS];
        row_values(add->inputs.kinds, add->inputs.count, row, inputs);
        assert_int_equal(sums[row], inputs[0] + inputs[1]);
    }
    tw_arena_free(&all.arena);
}

int main(void)
{
    forms = table_read(&arena, CONFORMANCE_DATA);
    const struct CMUnitTest tests[] = {cmocka_unit_test(verdicts_follow_ptx),
                                       cmocka_unit_test(recording_covers_the_table)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
