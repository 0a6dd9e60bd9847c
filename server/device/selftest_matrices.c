// Vulkan does not say which lane holds which element of a cooperative matrix. The translator assumes NVIDIA's
// layout, so the device's own products must equal the emulated ones, on random numbers that never round.
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "common/util.h"
#include "server/device/selftest.h"

enum {
    THREADS = 64
};

// Each word is random in `free`, and has the bits of `fixed`.
typedef struct pattern {
    uint32_t free, fixed;
} pattern;

#define HALVES                 \
    {                          \
        0x86008600, 0x38003800 \
    }
#define SINGLES                \
    {                          \
        0x80600000, 0x3F800000 \
    }
#define ANYTHING      \
    {                 \
        UINT32_MAX, 0 \
    }
#define FOUR_SUMS "{%c0, %c1, %c2, %c3}"

static const struct {
    const char *form, *sums;
    pattern factors, addends;
} products[] = {
    {"m16n8k16.row.col.f16.f16.f16.f16", "{%c0, %c1}", HALVES, HALVES},
    {"m16n8k16.row.col.f32.f16.f16.f32", FOUR_SUMS, HALVES, SINGLES},
    {"m16n8k32.row.col.s32.s8.s8.s32", FOUR_SUMS, ANYTHING, ANYTHING},
    {"m16n8k32.row.col.s32.u8.u8.s32", FOUR_SUMS, ANYTHING, ANYTHING},
};

typedef struct operands {
    uint32_t a[4], b[4], c[4];
} operands;

// Each factor in turn comes from shared memory, so that its layout has to suit the other's in registers.
static void add_loaded_products(tw_text *text, const char *form)
{
    tw_text_puts(text, "st.shared.v4.b32 [%own], {%a0, %a1, %a2, %a3};\n"
                       "st.shared.v4.b32 [%own+16], {%b0, %a2, %b1, %a0}; bar.sync 0;\n");
    for (int turned = 0; turned <= !strstr(form, "s32"); turned++)
        tw_text_printf(text,
                       "ldmatrix.sync.aligned.m8n8.x4%s.shared.b16 {%%t0, %%t%d, %%t%d, %%t3}, [%%left];\n"
                       "mma.sync.aligned.%s %s, {%%t0, %%t1, %%t2, %%t3}, {%%b0, %%b1}, %s;\n"
                       "ldmatrix.sync.aligned.m8n8.x2%s.shared.b16 {%%t0, %%t1}, [%s];\n"
                       "mma.sync.aligned.%s %s, {%%a0, %%a1, %%a2, %%a3}, {%%t0, %%t1}, %s;\n",
                       turned ? ".trans" : "", 1 + turned, 2 - turned, form, FOUR_SUMS, FOUR_SUMS,
                       turned ? ".trans" : "", turned ? "%left" : "%right", form, FOUR_SUMS, FOUR_SUMS);
    tw_text_puts(text, "bar.sync 0;\n");
}

static char *probe_text(void)
{
    tw_text text = {0};
    tw_text_printf(&text,
                   ".version 8.0\n.target sm_80\n.entry probe(.param .u64 cases)\n{\n"
                   ".reg .b32 %%i, %%a<4>, %%b<2>, %%c<4>; .reg .u64 %%at;\n"
                   "mov.u32 %%i, %%tid.x; ld.param.u64 %%at, [cases]; mad.wide.u32 %%at, %%i, %zu, %%at;\n",
                   sizeof(operands));
    tw_text_puts(&text, ".shared .align 16 .b8 rows[2048]; .reg .b32 %t<4>, %own, %left, %right;\n"
                        "mov.u32 %t0, rows; mad.lo.u32 %own, %i, 32, %t0; and.b32 %t1, %i, 32; mad.lo.u32 "
                        "%t0, %t1, 32, %t0;\n"
                        "and.b32 %t1, %i, 15; mad.lo.u32 %left, %t1, 48, %t0; and.b32 %t1, %i, 16; add.u32 "
                        "%left, %left, %t1;\n"
                        "and.b32 %t1, %i, 7; mad.lo.u32 %right, %t1, 80, %t0; and.b32 %t1, %i, 8; mad.lo.u32 "
                        "%right, %t1, 2, %right;\n");
    for (size_t i = 0; i < TW_COUNT(products); i++) {
        tw_text_printf(
            &text,
            "ld.global.v4.b32 {%%a0, %%a1, %%a2, %%a3}, [%%at]; ld.global.v2.b32 {%%b0, %%b1}, [%%at+16];\n"
            "ld.global.v4.b32 %s, [%%at+32];\n"
            "mma.sync.aligned.%s %s, {%%a0, %%a1, %%a2, %%a3}, {%%b0, %%b1}, %s;\n",
            FOUR_SUMS, products[i].form, products[i].sums, products[i].sums);
        // Longer sums of f16 would round.
        if (!strcmp(products[i].sums, FOUR_SUMS))
            add_loaded_products(&text, products[i].form);
        tw_text_printf(&text, "st.global.v4.b32 [%%at+32], %s; add.u64 %%at, %%at, %zu;\n", FOUR_SUMS,
                       THREADS * sizeof(operands));
    }
    tw_text_puts(&text, "}\n");
    return text.bytes;
}

static uint32_t draw(pattern from, unsigned short *seed)
{
    return ((uint32_t)jrand48(seed) & from.free) | from.fixed;
}

bool tw_test_matrices(const tw_caps *caps, tw_probe_runner *run, void *user)
{
    operands own[TW_COUNT(products) * THREADS], emulated[TW_COUNT(own)];
    unsigned short seed[3] = {1, 2, 3};
    for (size_t i = 0; i < TW_COUNT(own); i++) {
        for (size_t word = 0; word < TW_COUNT(own->a); word++) {
            own[i].a[word] = draw(products[i / THREADS].factors, seed);
            own[i].b[word] = draw(products[i / THREADS].factors, seed);
            own[i].c[word] = draw(products[i / THREADS].addends, seed);
        }
    }
    memcpy(emulated, own, sizeof own);
    tw_caps without = *caps;
    tw_caps_set(&without, TW_HAS_MATRICES, false);
    tw_caps_settle(&without);
    char *ptx = probe_text();
    tw_error error;
    const bool has_run = run(user, caps, ptx, THREADS, own, sizeof own, &error) &&
                         run(user, &without, ptx, THREADS, emulated, sizeof emulated, &error);
    free(ptx);
    return has_run && !memcmp(own, emulated, sizeof own);
}
