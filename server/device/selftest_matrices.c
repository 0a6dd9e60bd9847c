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

static char *probe_text(void)
{
    tw_text text = {0};
    tw_text_printf(&text,
                   ".version 8.0\n.target sm_80\n.entry probe(.param .u64 cases)\n{\n"
                   ".reg .b32 %%i, %%a<4>, %%b<2>, %%c<4>; .reg .u64 %%at;\n"
                   "mov.u32 %%i, %%tid.x; ld.param.u64 %%at, [cases]; mad.wide.u32 %%at, %%i, %zu, %%at;\n",
                   sizeof(operands));
    for (size_t i = 0; i < TW_COUNT(products); i++)
        tw_text_printf(
            &text,
            "ld.global.v4.b32 {%%a0, %%a1, %%a2, %%a3}, [%%at]; ld.global.v2.b32 {%%b0, %%b1}, [%%at+16];\n"
            "ld.global.v4.b32 %s, [%%at+32];\n"
            "mma.sync.aligned.%s %s, {%%a0, %%a1, %%a2, %%a3}, {%%b0, %%b1}, %s;\n"
            "st.global.v4.b32 [%%at+32], %s; add.u64 %%at, %%at, %zu;\n",
            FOUR_SUMS, products[i].form, products[i].sums, products[i].sums, FOUR_SUMS,
            THREADS * sizeof(operands));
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
    char *ptx = probe_text();
    tw_error error;
    const bool has_run = run(user, caps, ptx, THREADS, own, sizeof own, &error) &&
                         run(user, &without, ptx, THREADS, emulated, sizeof emulated, &error);
    free(ptx);
    return has_run && !memcmp(own, emulated, sizeof own);
}
