// The integer emulation of floats agrees with the host's hardware in every rounding.
#include <fenv.h>
#include <math.h>

#include "tests/translate/harness.h"
#include "translate/lower/soft.h"

typedef enum operation {
    FUSED,
    QUOTIENT,
    ROOT,
    WHOLE,
    FROM_DOUBLE,
    FROM_INTEGER,
    OPERATIONS
} operation;

static tw_value *build(tw_ir *ir, operation op, tw_format format, tw_rounding rounding)
{
    tw_value *wide[3], *x[3];
    for (size_t i = 0; i < 3; i++) {
        wide[i] = tw_header(ir, i * 8, 8);
        x[i] = format.fraction_bits > 23 ? wide[i] : LOW(wide[i]);
    }
    switch (op) {
    case FUSED:
        return tw_soft_fma(ir, format, rounding, x[0], x[1], x[2]);
    case QUOTIENT:
        return tw_soft_divide(ir, format, rounding, x[0], x[1]);
    case ROOT:
        return tw_soft_sqrt(ir, format, rounding, x[0]);
    case WHOLE:
        return tw_soft_round(ir, format, rounding, x[0]);
    case FROM_DOUBLE:
        return tw_soft_convert(ir, format, rounding, TW_DOUBLE, wide[0]);
    default:
        return tw_soft_from_integer(ir, format, rounding, wide[0], true);
    }
}

typedef union number {
    uint64_t bits;
    int64_t integer;
    double wide;
    float single;
} number;

static number on_host(operation op, bool is_double, const volatile number *x)
{
    if (is_double) {
        const double results[] = {fma(x[0].wide, x[1].wide, x[2].wide),
                                  x[0].wide / x[1].wide,
                                  sqrt(x[0].wide),
                                  nearbyint(x[0].wide),
                                  x[0].wide,
                                  (double)x[0].integer};
        return (number){.wide = results[op]};
    }
    const float results[] = {fmaf(x[0].single, x[1].single, x[2].single),
                             x[0].single / x[1].single,
                             sqrtf(x[0].single),
                             nearbyintf(x[0].single),
                             (float)x[0].wide,
                             (float)x[0].integer};
    number result = {0};
    result.single = results[op];
    return result;
}

// Favours extreme and equal exponents, and fractions with long runs of ones or zeros.
static uint64_t draw(uint64_t *seed, tw_format format)
{
    const uint64_t top = tw_ones(format.exponent_bits), near = random_below(seed, 3);
    const uint64_t exponents[] = {near,           top - near,
                                  top / 2 + near, top / 2 + random_below(seed, 60),
                                  top / 4 + near, random_below(seed, top)};
    const uint64_t noise = random_next(seed), run = tw_ones(random_below(seed, 54));
    const uint64_t fractions[] = {0, noise, noise, run, ~run, noise & ~run};
    const uint64_t exponent = exponents[random_below(seed, TW_COUNT(exponents))];
    const uint64_t fraction =
        fractions[random_below(seed, TW_COUNT(fractions))] & tw_ones(format.fraction_bits);
    return ((uint64_t)one_in(seed, 2) << format.exponent_bits | exponent) << format.fraction_bits | fraction;
}

static void check(operation op, bool is_double, tw_rounding rounding)
{
    static const int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    const tw_caps caps = tw_caps_typical(TW_SPIRV);
    const tw_format format = is_double ? TW_DOUBLE : TW_SINGLE;
    tw_arena arena = {0};
    tw_ir ir;
    tw_ir_init(&ir, &arena, &caps, &(tw_shape){.block = {1, 1, 1}});
    const tw_value *result = build(&ir, op, format, rounding);
    interpreter in = interpreter_for(&ir);
    uint64_t seed = op;
    for (int i = 0; i < (op == QUOTIENT || op == ROOT ? 400 : 2000); i++) {
        number x[3];
        for (size_t a = 0; a < 3; a++)
            x[a].bits = draw(&seed, op >= FROM_DOUBLE ? TW_DOUBLE : format);
        memcpy(in.arguments, x, sizeof x);
        interpret_graph(&in);
        fesetround(modes[rounding]);
        const volatile number expected = on_host(op, is_double, x);
        fesetround(FE_TONEAREST);
        const number got = {value_of(&in, result)};
        if (got.bits != expected.bits && !(is_double ? isnan(got.wide) && isnan(expected.wide)
                                                     : isnan(got.single) && isnan(expected.single)))
            fail_msg("operation %d, rounding %d: %lx %lx %lx gave %lx, not %lx", op, rounding, x[0].bits,
                     x[1].bits, x[2].bits, got.bits, expected.bits);
    }
    tw_arena_free(&arena);
}

static void every_operation_and_rounding(void **state)
{
    (void)state;
    for (operation op = FUSED; op < OPERATIONS; op++) {
        for (tw_rounding rounding = TW_NEAREST; rounding <= TW_UP; rounding++) {
            check(op, false, rounding);
            check(op, true, rounding);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_operation_and_rounding)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
