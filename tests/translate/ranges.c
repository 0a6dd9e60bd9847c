// Random formulas of the thread's number are built once as they are, and once for each thread from constants.
#include "tests/translate/harness.h"

enum {
    FORMULAS = 4000,
    STEPS = 12,
    MOST_THREADS = 40
};

// Near the places where sums wrap and signs change.
static uint64_t awkward_number(uint64_t *seed)
{
    static const uint64_t places[] = {0, 0, 64, 1ULL << 31, 1ULL << 32, 1ULL << 63};
    const uint64_t place = places[random_below(seed, TW_COUNT(places))];
    return place + random_below(seed, 7) * (one_in(seed, 2) ? 1 : -UINT64_C(1));
}

static tw_value *step(tw_ir *ir, uint64_t seed, tw_value *const *earlier, uint32_t count)
{
    static const tw_op ops[] = {TW_ADD,  TW_ADD,  TW_SUB, TW_MUL, TW_UDIV, TW_UREM, TW_AND,
                                TW_OR,   TW_XOR,  TW_SHL, TW_SHR, TW_SAR,  TW_UMIN, TW_UMAX,
                                TW_SMIN, TW_SMAX, TW_EQ,  TW_ULT, TW_SLT,  TW_HIGH};
    const tw_op op = ops[random_below(&seed, TW_COUNT(ops))];
    const tw_type type = one_in(&seed, 3) ? TW_I64 : TW_I32;
    const bool is_signed = one_in(&seed, 2);
    tw_value *operands[2];
    for (int i = 0; i < 2; i++)
        operands[i] = one_in(&seed, 3) ? CONSTANT(type, awkward_number(&seed))
                                       : tw_resize(ir, earlier[random_below(&seed, count)], type, is_signed);
    tw_value *x = operands[0], *y = operands[1];
    if (op == TW_HIGH)
        return HIGH(tw_resize(ir, x, TW_I64, is_signed));
    if (op == TW_UDIV || op == TW_UREM)
        y = UMAX(y, 1);
    if (op == TW_SHL || op == TW_SHR || op == TW_SAR)
        y = AND(tw_resize(ir, y, TW_I32, false), tw_bits(type) - 1);
    tw_value *result = tw_binary(ir, op, x, y);
    return result->type != TW_BOOL ? result : is_signed ? SELECT(result, x, y) : BIT(result);
}

static void build(tw_ir *ir, uint64_t seed, tw_value *thread, tw_value **values)
{
    values[0] = thread;
    for (uint32_t i = 1; i < STEPS; i++)
        values[i] = step(ir, random_next(&seed), values, i);
}

static void every_value_is_in_its_range_and_folds_to_itself(void **state)
{
    (void)state;
    const tw_caps caps = tw_caps_typical(TW_SPIRV);
    for (uint32_t seed = 0; seed < FORMULAS; seed++) {
        tw_arena arena = {0};
        tw_ir program, *ir = &program;
        tw_value *general[STEPS], *exact[STEPS];
        tw_ir_init(ir, &arena, &caps, &(tw_shape){.block = {1 + seed % MOST_THREADS, 1, 1}});
        build(ir, seed, THREAD(), general);
        interpreter in = interpreter_for(ir);
        for (in.thread = 0; in.thread < ir->threads; in.thread++) {
            build(ir, seed, I32(in.thread), exact);
            interpret_graph(&in);
            for (uint32_t i = 0; i < STEPS; i++) {
                assert_int_equal(exact[i]->op, TW_CONST);
                assert_int_equal(value_of(&in, general[i]), exact[i]->imm);
                assert_in_range(exact[i]->imm, general[i]->range.least, general[i]->range.most);
            }
        }
        tw_arena_free(&arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_value_is_in_its_range_and_folds_to_itself)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
