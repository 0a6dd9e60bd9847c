#include "tests/conformance/compare.h"

#include <err.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"
#include "tests/conformance/random.h"
#include "tests/conformance/video.h"

static long double reciprocal(long double x)
{
    return 1 / x;
}

static long double reciprocal_root(long double x)
{
    return 1 / sqrtl(x);
}

static long double true_result(const form *one, const long double *operand)
{
    static const struct {
        const char *name;
        long double (*function)(long double);
    } functions[] = {{"rcp.", reciprocal}, {"sqrt.", sqrtl}, {"rsqrt.", reciprocal_root},
                     {"sin.", sinl},       {"cos.", cosl},   {"lg2.", log2l},
                     {"ex2.", exp2l},      {"tanh.", tanhl}};
    if (!strncmp(one->name, "div.", 4))
        return operand[0] / operand[1];
    for (size_t i = 0; i < TW_COUNT(functions); i++)
        if (!strncmp(one->name, functions[i].name, strlen(functions[i].name)))
            return functions[i].function(operand[0]);
    errx(EXIT_FAILURE, "%s has an error bound, but no known function", one->name);
}

static long double least_normal(const kind *format)
{
    return ldexpl(1, 1 - float_bias(format));
}

// Infinity counts as the first value past the largest, so that a result may overflow within the bound.
static long double clamped(const kind *format, long double value)
{
    return copysignl(fminl(fabsl(value), ldexpl(1, float_bias(format) + 1)), value);
}

static bool within_bound(const form *one, const kind *format, long double exact, long double result)
{
    if (isnan(exact) || isnan(result))
        return false;
    const form_options *bound = &one->options;
    exact = clamped(format, exact);
    long double ulp = ldexpl(1, ilogbl(fmaxl(fabsl(exact), least_normal(format))) - (int)format->mantissa);
    // Ulps count from the correctly rounded result. No bound can be finer than the subnormals' spacing.
    long double allowed = ldexpl(least_normal(format), -(int)format->mantissa);
    if (bound->ulp != 0)
        allowed = fmaxl(allowed, (bound->ulp + 0.5) * ulp);
    if (bound->relative != 0)
        allowed = fmaxl(allowed, fabsl(exact) * exp2(bound->relative));
    if (bound->absolute != 0)
        allowed = fmaxl(allowed, exp2(bound->absolute));
    if (bound->absolute == 0 && !signbit(result) != !signbit(exact))
        return false;
    if (strstr(one->name, ".ftz") && fabsl(result) < least_normal(format))
        return result == 0 && fabsl(exact) - allowed < least_normal(format);
    return fabsl(clamped(format, result) - exact) <= allowed;
}

// PTX lists the results for zeros, infinities and NaNs, and those must be CUDA's. So must any result that it
// fixes outside the bound, as it does for div.approx by a huge number.
static bool close_enough(const form *one, const uint64_t *inputs, unsigned shift, long double expected,
                         long double actual)
{
    const kind *format = one->outputs.kinds[0];
    long double operand[MAX_OPERANDS] = {0};
    for (unsigned i = 0; i < one->inputs.count; i++) {
        operand[i] = float_value(format, inputs[i] >> shift);
        bool flushed = strstr(one->name, ".ftz") && fabsl(operand[i]) < least_normal(format);
        if (flushed || operand[i] == 0 || !isfinite(operand[i]))
            return false;
    }
    long double exact = true_result(one, operand);
    return within_bound(one, format, exact, expected) && within_bound(one, format, exact, actual);
}

bool is_specified(const form *one, const uint64_t *inputs)
{
    if (!one->inputs.count)
        return true;
    const kind *type = one->inputs.kinds[one->inputs.count - 1];
    uint64_t last = inputs[one->inputs.count - 1];
    long double size = type->family == FLOAT ? fabsl(float_value(type, last)) : (long double)last;
    if (type->family == FLOAT && (size == 0 || !isfinite(size)))
        return true;
    return size >= one->options.least && size <= one->options.most;
}

bool results_agree(const form *one, const uint64_t *inputs, unsigned output, uint64_t expected,
                   uint64_t actual)
{
    const kind *type = one->outputs.kinds[output];
    if (expected == actual || !is_specified(one, inputs))
        return true;
    if (one->options.video != 0)
        return actual == video_result(one, inputs);
    if (type->family != FLOAT || one->options.bits != 0)
        return false;
    bool approximate = one->options.ulp != 0 || one->options.relative != 0 || one->options.absolute != 0;
    for (unsigned shift = 0; shift < type->bits; shift += float_bits(type)) {
        long double want = float_value(type, expected >> shift), got = float_value(type, actual >> shift);
        if (!low_bits((expected ^ actual) >> shift, float_bits(type)) || (isnan(want) && isnan(got)))
            continue;
        if (!approximate || !close_enough(one, inputs, shift, want, got))
            return false;
    }
    return true;
}
