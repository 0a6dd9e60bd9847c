// Starts by trusting the device with everything, and gives up a feature for each answer that comes out wrong,
// until the translator's emulations make all of them right.
#include "server/device/selftest.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"

enum {
    THREADS = 64,
    CASES = 4096,
    MAX_CHECKS = 48,
    LONG_LOOP = 70000
};

typedef struct test_case {
    float a, b, c;
    uint32_t index;
    double x, y, z;
    union {
        float single;
        double wide;
    } results[MAX_CHECKS];
} test_case;

static float flushed(float x)
{
    return fpclassify(x) == FP_SUBNORMAL ? copysignf(0, x) : x;
}

static double least(double x, double y)
{
    return x == y && signbit(y) ? y : x == y ? x : fmin(x, y);
}

static double as_half(double x)
{
    const int quantum = isfinite(x) && x != 0 ? TW_MAX(ilogb(x), -14) - 10 : 0;
    const double rounded = ldexp(rint(ldexp(x, -quantum)), quantum);
    return fabs(rounded) > 65504 ? copysign(INFINITY, x) : rounded;
}

static double clamped(double x, double least, double most)
{
    return isnan(x) ? 0 : fmax(fmin(x, most), least) + 0.0;
}

// An argument for the approximations, within (-pi, pi) and never zero.
static double angle(const test_case *t)
{
    return ((double)t->index - 2047.5) * (3.0 / 2048);
}

#define WITHOUT(feature) ((uint64_t)1 << TW_HAS_##feature)

// X(what, stage, features to give up in turn, PTX that leaves %f or %d, right answer, tolerance).
// A wrong answer is blamed only if all of the earlier stages are right, since it may rest on them.
#define CHECKS(X)                                                                                            \
    X("a loop of 70,000 turns, as lavapipe does before Mesa 25", 0, 0,                                       \
      "setp.eq.u32 %p, %i, 0; selp.u32 %r, 70000, 1, %p; mov.f32 %f, 0.0;"                                   \
      "turn: add.rn.f32 %f, %f, 1.0; cvt.rzi.u32.f32 %s, %f; setp.lt.u32 %p, %s, %r; @%p bra turn;",         \
      t->index ? 1 : LONG_LOOP, 0)                                                                           \
    X("a shuffle", 0, WITHOUT(WARP32), "shfl.sync.bfly.b32 %r, %i, 21, 31, -1; cvt.rn.f32.u32 %f, %r;",      \
      t->index ^ 21, 0)                                                                                      \
    X("an f64 product and sum", 0, WITHOUT(F64), "mul.rn.f64 %d, %x, %y; add.rn.f64 %d, %d, %z;",            \
      t->x * t->y + t->z, 0)                                                                                 \
    X("an f32 sum", 0, WITHOUT(SUBNORMALS32), "add.rn.f32 %f, %a, %b;", t->a + t->b, 0)                      \
    X("an f32 product and sum", 0, WITHOUT(SUBNORMALS32), "mul.rn.f32 %f, %a, %c; add.rn.f32 %f, %f, %b;",   \
      t->a * t->c + t->b, 0)                                                                                 \
    X("an f32 comparison", 0, WITHOUT(SUBNORMALS32), "setp.lt.f32 %p, %a, %b; selp.f32 %f, 1.0, 0.0, %p;",   \
      t->a < t->b, 0)                                                                                        \
    X("rounding an f32 down", 0, WITHOUT(SUBNORMALS32), "cvt.rmi.f32.f32 %f, %a;", floorf(t->a), 0)          \
    X("an integer as f32", 0, WITHOUT(SUBNORMALS32), "mov.b64 %l, %x; cvt.rn.f32.u64 %f, %l;",               \
      (float)bits_of(t->x), 0)                                                                               \
    X("a sum that flushes", 0, WITHOUT(FLUSHING_FMA32), "add.rn.ftz.f32 %f, %a, %b;",                        \
      flushed(flushed(t->a) + flushed(t->b)), 0)                                                             \
    X("an f32 through f64", 1, WITHOUT(F64),                                                                 \
      "cvt.f64.f32 %d, %a; mul.rn.f64 %d, %d, %y; cvt.rn.f32.f64 %f, %d;", (float)(t->a * t->y), 0)          \
    X("an f64 fma", 1, WITHOUT(FMA64), "fma.rn.f64 %d, %y, %z, %x;", fma(t->y, t->z, t->x), 0)               \
    X("an f64 to the nearest whole", 1, WITHOUT(ROUND64), "cvt.rni.f64.f64 %d, %x;", rint(t->x), 0)          \
    X("a large f64's whole part", 1, WITHOUT(ROUND64), "mul.rn.f64 %d, %x, 1e9; cvt.rzi.f64.f64 %d, %d;",    \
      trunc(t->x * 1e9), 0)                                                                                  \
    X("an f64 quotient", 1, WITHOUT(DIVIDE64), "div.rn.f64 %d, %x, %y;", t->x / t->y, 0)                     \
    X("an f64 root", 1, WITHOUT(SQRT64), "sqrt.rn.f64 %d, %x;", sqrt(t->x), 0)                               \
    X("an f32 fma", 1, WITHOUT(FMA32) | WITHOUT(CONTRACT32), "fma.rn.f32 %f, %b, %c, %a;",                   \
      fmaf(t->b, t->c, t->a), 0)                                                                             \
    X("an f32 product's error", 1, WITHOUT(FMA32) | WITHOUT(CONTRACT32),                                     \
      "mul.rn.f32 %f, %a, %b; neg.f32 %f, %f; fma.rn.f32 %f, %a, %b, %f;", fmaf(t->a, t->b, -(t->a * t->b)), \
      0)                                                                                                     \
    X("two fmas with one product", 1, WITHOUT(FMA32) | WITHOUT(CONTRACT32),                                  \
      "fma.rn.f32 %f, %b, %c, %b; fma.rn.f32 %f, %b, %c, %f;", fmaf(t->b, t->c, fmaf(t->b, t->c, t->b)), 0)  \
    X("an f32 minimum", 1, WITHOUT(MINMAX), "min.f32 %f, %a, %b;", least(t->a, t->b), 0)                     \
    X("an f32 maximum", 1, WITHOUT(MINMAX), "max.f32 %f, %a, %b;", -least(-t->a, -t->b), 0)                  \
    X("an f64 minimum", 1, WITHOUT(MINMAX64), "min.f64 %d, %x, %y;", least(t->x, t->y), 0)                   \
    X("saturation", 1, WITHOUT(MINMAX), "cvt.sat.f32.f32 %f, %a;", t->a > 0 ? fmin(t->a, 1) : 0, 0)          \
    X("an f32 as a signed integer", 1, WITHOUT(SATURATION),                                                  \
      "cvt.rni.s32.f32 %r, %a; cvt.rn.f32.s32 %f, %r;", (float)clamped(rintf(t->a), INT32_MIN, INT32_MAX),   \
      0)                                                                                                     \
    X("an f32 as an unsigned integer", 1, WITHOUT(SATURATION),                                               \
      "cvt.rpi.u32.f32 %r, %a; cvt.rn.f32.u32 %f, %r;", (float)clamped(ceilf(t->a), 0, UINT32_MAX), 0)       \
    X("infinity as an integer", 1, WITHOUT(SATURATION),                                                      \
      "cvt.rzi.s32.f32 %r, 0f7F800000; xor.b32 %r, %r, 0x7FFFFFFF; cvt.rn.f32.u32 %f, %r;", 0, 0)            \
    X("an f32 through f16", 1, WITHOUT(HALF), "cvt.rn.f16.f32 %h, %c; cvt.f32.f16 %f, %h;", as_half(t->c),   \
      0)                                                                                                     \
    X("an f64 through f32", 1, WITHOUT(F64), "cvt.rn.f32.f64 %t, %z; cvt.f64.f32 %d, %t;", (float)t->z, 0)   \
    X("a sine", 1, WITHOUT(APPROXIMATIONS), "sin.approx.ftz.f32 %f, %w;", sin(angle(t)), -0x1.6p-21)         \
    X("a cosine", 1, WITHOUT(APPROXIMATIONS), "cos.approx.ftz.f32 %f, %w;", cos(angle(t)), -0x1.6p-21)       \
    X("an exponential", 1, WITHOUT(APPROXIMATIONS), "mul.rn.f32 %f, %w, 32.0; ex2.approx.ftz.f32 %f, %f;",   \
      exp2(angle(t) * 32), 0x1p-22)                                                                          \
    X("an exponential's limits", 1, WITHOUT(FLUSHING_APPROXIMATIONS) | WITHOUT(APPROXIMATIONS),              \
      "cvt.rzi.f32.f32 %f, %a; ex2.approx.ftz.f32 %f, %f;", flushed(exp2f(truncf(t->a))), 0)                 \
    X("an exponential near zero", 1, WITHOUT(APPROXIMATIONS),                                                \
      "mul.rn.f32 %f, %w, 0f00000400; ex2.approx.ftz.f32 %f, %f;", 1, 0)                                     \
    X("a logarithm", 1, WITHOUT(APPROXIMATIONS), "lg2.approx.ftz.f32 %f, %w;", log2(angle(t)), -0x1p-22)     \
    X("a reciprocal", 1, WITHOUT(APPROXIMATIONS), "rcp.approx.ftz.f32 %f, %w;", 1 / angle(t), 0x1p-23)       \
    X("a reciprocal root", 1, WITHOUT(APPROXIMATIONS), "rsqrt.approx.ftz.f32 %f, %w;", 1 / sqrt(angle(t)),   \
      0x1.2p-23)                                                                                             \
    X("a subnormal exponential", 2, WITHOUT(FLUSHING_APPROXIMATIONS),                                        \
      "sub.rn.f32 %f, %w, 130.0; ex2.approx.ftz.f32 %f, %f;", 0, 0)                                          \
    X("a subnormal's logarithm", 2, WITHOUT(FLUSHING_APPROXIMATIONS), "lg2.approx.ftz.f32 %f, %u;",          \
      -INFINITY, 0)                                                                                          \
    X("a subnormal's root", 2, WITHOUT(FLUSHING_APPROXIMATIONS), "sqrt.approx.ftz.f32 %f, %u;",              \
      copysign(0, angle(t)), 0)                                                                              \
    X("a subnormal's reciprocal root", 2, WITHOUT(FLUSHING_APPROXIMATIONS), "rsqrt.approx.ftz.f32 %f, %u;",  \
      copysign(INFINITY, angle(t)), 0)                                                                       \
    X("an atomic f32 sum", 2, WITHOUT(ATOMIC_ADD_F32),                                                       \
      "st.f32 [%out], %a; red.global.add.f32 [%out], %b; ld.volatile.f32 %f, [%out];",                       \
      flushed(flushed(t->a) + flushed(t->b)), 0)                                                             \
    X("an fma that flushes", 2, WITHOUT(FLUSHING_FMA32), "fma.rn.ftz.f32 %f, %b, %c, %a;",                   \
      flushed(fmaf(flushed(t->b), flushed(t->c), flushed(t->a))), 0)                                         \
    X("an f16 fma", 2, WITHOUT(HALF_FMA),                                                                    \
      "cvt.rn.f16.f32 %h, %a; cvt.rn.f16.f32 %g, %c; fma.rn.f16 %h, %h, %g, %g; cvt.f32.f16 %f, %h;",        \
      as_half(fma(as_half(t->a), as_half(t->c), as_half(t->c))), 0)                                          \
    X("an f32 quotient", 2, WITHOUT(DIVIDE32) | WITHOUT(REFINE32), "div.rn.f32 %f, %a, %b;", t->a / t->b, 0) \
    X("an f32 root", 2, WITHOUT(SQRT32) | WITHOUT(REFINE32), "sqrt.rn.f32 %f, %b;", sqrtf(t->b), 0)

typedef struct check {
    const char *what;
    unsigned stage;
    uint64_t features;
    const char *ptx;
    double tolerance; // relative to the answer; if negative, to the answer or 1, whichever is larger
} check;

static const check checks[] = {
#define X(what, stage, features, ptx, answer, tolerance) {what, stage, features, ptx, tolerance},
    CHECKS(X)
#undef X
};

static uint64_t bits_of(double x)
{
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static bool is_wide(const check *c)
{
    return !strstr(c->ptx, "%f");
}

static bool agrees(double got, double answer, double tolerance)
{
    if (isnan(answer) || tolerance == 0)
        return isnan(answer) ? isnan(got) : bits_of(got) == bits_of(answer);
    return fabs(got - answer) <= fabs(tolerance) * (tolerance < 0 ? fmax(fabs(answer), 1) : fabs(answer));
}

static void mark_wrong(const test_case *t, bool *is_wrong)
{
    const double answers[] = {
#define X(what, stage, features, ptx, answer, tolerance) (double)(answer),
        CHECKS(X)
#undef X
    };
    for (size_t i = 0; i < TW_COUNT(checks); i++)
        is_wrong[i] |= !agrees(is_wide(&checks[i]) ? t->results[i].wide : t->results[i].single, answers[i],
                               checks[i].tolerance);
}

static char *probe_text(void)
{
    tw_text text = {0};
    tw_text_printf(
        &text,
        ".version 8.0\n.target sm_80\n.entry probe(.param .u64 cases)\n{\n"
        ".reg .f32 %%a, %%b, %%c, %%w, %%u, %%t, %%f; .reg .f64 %%x, %%y, %%z, %%d; .reg .b16 %%g, %%h;\n"
        ".reg .u32 %%i, %%r, %%s; .reg .u64 %%at, %%out, %%l; .reg .pred %%p;\n"
        ".reg .u32 %%done; mov.u32 %%done, 0; mov.u32 %%i, %%tid.x;\n"
        "next: ld.param.u64 %%at, [cases]; mad.wide.u32 %%at, %%i, %zu, %%at;\n"
        "ld.f32 %%a, [%%at]; ld.f32 %%b, [%%at+4]; ld.f32 %%c, [%%at+8];\n"
        "ld.f64 %%x, [%%at+16]; ld.f64 %%y, [%%at+24]; ld.f64 %%z, [%%at+32];\n"
        "cvt.rn.f32.u32 %%w, %%i; sub.rn.f32 %%w, %%w, 2047.5; mul.rn.f32 %%w, %%w, 0.00146484375;\n"
        "mul.rn.f32 %%u, %%w, 0f00100000;\n",
        sizeof(test_case));
    for (size_t i = 0; i < TW_COUNT(checks); i++)
        tw_text_printf(&text, "add.u64 %%out, %%at, %zu; %s st.%s;\n",
                       offsetof(test_case, results) + i * sizeof(double), checks[i].ptx,
                       is_wide(&checks[i]) ? "f64 [%out], %d" : "f32 [%out], %f");
    tw_text_printf(
        &text,
        "add.u32 %%i, %%i, %d; add.u32 %%done, %%done, %d; setp.lt.u32 %%p, %%done, %d; @%%p bra next;\n}\n",
        THREADS, THREADS, CASES);
    return text.bytes;
}

// Edge values first, in all pairs. Then numbers of middling size, some with the digits that are hard to
// divide by.
static double input(uint32_t index, unsigned which, int digits, unsigned short *seed)
{
    const double tiny = ldexp(1, digits == 24 ? -126 : -1022),
                 huge = 1.75 * ldexp(1, digits == 24 ? 127 : 1023);
    const double edges[] = {0,         -0.0, 1,     -1.5,      3,           0.5,        INFINITY,
                            -INFINITY, NAN,  tiny,  huge,      tiny * 0.75, -tiny / 64, -huge,
                            2049,      2051, 65520, 0x1.8p-24, 0x1p-25,     0x1p-70};
    const uint32_t count = TW_COUNT(edges);
    if (index < count * count * 2)
        return edges[(which == 0 ? index : which == 1 ? index / count : (uint32_t)nrand48(seed)) % count];
    const double fraction = index % 4 == which ? 2 - ldexp((double)(1 + index / 4 % 3), 1 - digits)
                                               : 1 + erand48(seed) + ldexp(erand48(seed), -40);
    return ldexp(nrand48(seed) % 4 ? fraction : -fraction, (int)(nrand48(seed) % 40) - 24);
}

static void fill(test_case *cases)
{
    unsigned short seed[3] = {1, 2, 3};
    for (uint32_t i = 0; i < CASES; i++) {
        float *const singles[] = {&cases[i].a, &cases[i].b, &cases[i].c};
        double *const wides[] = {&cases[i].x, &cases[i].y, &cases[i].z};
        cases[i].index = i;
        for (unsigned which = 0; which < 3; which++) {
            *singles[which] = (float)input(i, which, 24, seed);
            *wides[which] = input(i, which, 53, seed);
        }
    }
}

// Gives up features for the wrong answers of the earliest stage that has any.
static bool give_up_features(tw_caps *caps, const test_case *cases, tw_error *error)
{
    bool is_wrong[TW_COUNT(checks)] = {0};
    const uint64_t before = caps->features;
    unsigned stage = UINT32_MAX;
    for (size_t i = 0; i < CASES; i++)
        mark_wrong(&cases[i], is_wrong);
    for (size_t i = 0; i < TW_COUNT(checks) && checks[i].stage <= stage; i++) {
        const uint64_t left = checks[i].features & before;
        if (!is_wrong[i])
            continue;
        if (!left && stage == UINT32_MAX)
            return tw_fail(error, TW_NOT_SUPPORTED, "it gives a wrong answer for %s", checks[i].what);
        stage = checks[i].stage;
        caps->features &= ~(left & -left);
    }
    return true;
}

bool tw_self_test(tw_caps *caps, tw_probe_runner *run, void *user, tw_error *error)
{
    _Static_assert(TW_COUNT(checks) <= MAX_CHECKS, "a case has room for every result");
    test_case *cases = calloc(CASES, sizeof *cases);
    if (!cases)
        return tw_fail(error, TW_OUT_OF_MEMORY, "there is no memory for the self-test");
    char *ptx = probe_text();
#define X(id, name) tw_caps_set(caps, TW_HAS_##id, true);
    TW_TESTED_FEATURES(X)
#undef X
    tw_caps_set(caps, TW_HAS_CONTRACT32, caps->language == TW_SPIRV);
    tw_caps_settle(caps);
    bool is_usable = true;
    for (uint64_t before = ~caps->features; is_usable && before != caps->features;) {
        before = caps->features;
        fill(cases);
        is_usable = run(user, caps, ptx, THREADS, cases, CASES * sizeof *cases, error) &&
                    give_up_features(caps, cases, error);
    }
    while (is_usable && tw_has(caps, TW_HAS_MATRICES) && !tw_test_matrices(caps, run, user))
        tw_caps_set(caps, tw_has(caps, TW_HAS_TILE_LOADS) ? TW_HAS_TILE_LOADS : TW_HAS_MATRICES, false);
    free(ptx);
    free(cases);
    return is_usable;
}
