// The choices that a capable GPU gets. No CPU device has subgroups of 32, so the programs that run in CI
// never see them.
#include <stdlib.h>

#include "tests/translate/harness.h"

#define THREAD_IN(register) "mov.u32 " register ", %tid.x; ld.param.u64 %d1, [p];"
#define SHUFFLE "shfl.sync.bfly.b32 %r2, %r1, 1, 31, -1; st.global.u32 [%d1], %r2;"
#define SPIN "spin: atom.global.cas.b32 %r3, [%d1], 0, 1; setp.ne.u32 %p2, %r3, 0; @%p2 bra spin;"

typedef struct expectation {
    const char *ptx;
    const char *present, *absent; // in the final IR
} expectation;

static void check_in(tw_language language, const expectation *cases, size_t count)
{
    tw_caps caps = tw_caps_typical(language);
    tw_caps_set(&caps, TW_HAS_WARP32, true);
    tw_caps_set(&caps, TW_HAS_SATURATION, true);
    tw_caps_set(&caps, TW_HAS_FLUSHING_APPROXIMATIONS, true);
    tw_caps_set(&caps, TW_HAS_INDEPENDENT_LANES, true);
    tw_caps_set(&caps, TW_HAS_MATRICES, true);
    tw_caps_set(&caps, TW_HAS_TILE_LOADS, true);
    caps.shared_bytes = 32 << 10;
    for (const expectation *e = cases; e < cases + count; e++) {
        tw_error error;
        tw_translation result;
        tw_module *module = tw_module_parse(&(tw_source){e->ptx, strlen(e->ptx)}, 1, &error);
        if (!module || !tw_translate(module, "k", &(tw_shape){.block = {128, 1, 1}}, &caps,
                                     TW_PRINT_IR | TW_VALIDATE, &result, &error)) {
            fail_msg("%s", error.message);
            return;
        }
        assert_contains(result.code.bytes, e->present);
        if (e->absent && strstr(result.code.bytes, e->absent))
            fail_msg("'%s' is in %s\nfrom %s", e->absent, result.code.bytes, e->ptx);
        free(result.code.bytes);
        tw_module_free(module);
    }
}

static void check(const expectation *cases, size_t count)
{
    check_in(TW_SPIRV, cases, count);
}

// Rounds need control memory, and these kernels have no shared memory of their own.
static void rounds_only_where_needed(void **state)
{
    (void)state;
    static const expectation cases[] = {
        {KERNEL("mov.u32 %r1, %ctaid.x; setp.eq.u32 %p1, %r1, 0; @%p1 ret; bar.sync 0;"), "shared 0,", NULL},
        {KERNEL(THREAD_IN("%r1") "setp.eq.u32 %p1, %r1, 0; @%p1 ret; bar.sync 0;"), "shared 16,", NULL},
        {KERNEL(THREAD_IN("%r1") "setp.lt.u32 %p1, %r1, 32; @!%p1 ret;" SHUFFLE), "shuffle", "barrier"},
        // Arms with equally many barriers share them.
        {KERNEL(
             THREAD_IN("%r1") "setp.lt.u32 %p1, %r1, 64; @%p1 bra other; bar.sync 0; st.global.u32 [%d1], 1;"
                              "bra end; other: st.global.u32 [%d1], 2; bar.sync 0; end: bar.sync 0;"),
         "shared 0,", NULL},
        {KERNEL(THREAD_IN("%r1") "setp.lt.u32 %p1, %r1, 64; @%p1 bra other; bar.sync 0; bar.sync 0;"
                                 "bra end; other: bar.sync 0; end: bar.sync 0;"),
         "shared 16,", NULL},
        // A lock must let its holder's lane run. Before the barrier, the subgroup still serves.
        {KERNEL(THREAD_IN("%r1") SPIN SHUFFLE), "barrier", NULL},
        {KERNEL(THREAD_IN("%r1") SHUFFLE "bar.sync 0;" SPIN), "shuffle", "shared 0,"},
        {KERNEL(THREAD_IN("%r1") "nanosleep.u32 100;" SHUFFLE), "clock", "barrier"},
        // A lock-free update waits for nobody, and a warp that polls together starves no lane.
        {KERNEL("ld.param.u64 %d1, [p]; ld.global.u32 %r1, [%d1]; again: add.u32 %r2, %r1, 1;"
                "atom.global.cas.b32 %r3, [%d1], %r1, %r2; setp.ne.u32 %p1, %r3, %r1; mov.u32 %r1, %r3; @%p1 "
                "bra again;"),
         "cas", "barrier"},
        {KERNEL("ld.param.u64 %d1, [p]; poll: ld.acquire.gpu.u32 %r1, [%d1]; setp.eq.u32 %p1, %r1, 0; @%p1 "
                "bra poll;"),
         "relaxed", "barrier"},
        // Lanes that meet from two arms need more than a subgroup. Whole warps in each arm do not.
        {KERNEL(THREAD_IN("%r1") "setp.lt.u32 %p1, %r1, 5; @%p1 bra other;" SHUFFLE "ret; other:" SHUFFLE),
         "barrier", NULL},
        {KERNEL(THREAD_IN("%r1") "setp.lt.u32 %p1, %r1, 64; @%p1 bra other;" SHUFFLE "ret; other:" SHUFFLE),
         "shuffle", "barrier"},
        {KERNEL(THREAD_IN(
             "%r1") "redux.sync.min.u32 %r1, %r1, -1; setp.lt.u32 %p1, %r1, 5; @%p1 bra other;" SHUFFLE
                    "ret; other:" SHUFFLE),
         "shuffle", "barrier"},
        // So do lanes that come to one instruction in different turns, unlike those that only leave the loop.
        {KERNEL(THREAD_IN("%r1") "mov.u32 %r4, 0; turn: setp.ne.u32 %p1, %r1, %r4; @%p1 bra on;" SHUFFLE
                                 "on: add.u32 %r4, %r4, 1; setp.lt.u32 %p2, %r4, 128; @%p2 bra turn;"),
         "barrier", NULL},
        {KERNEL(THREAD_IN("%r1") "turn:" SHUFFLE
                                 "add.u32 %r1, %r1, 128; setp.lt.u32 %p2, %r1, 1000; @%p2 bra turn;"),
         "shuffle", "barrier"},
        {KERNEL(".shared .u32 s; st.volatile.shared.u32 [s], 1;"), "warp_sync", NULL},
    };
    check(cases, TW_COUNT(cases));
}

// The turns of `for (i = tid; i < end; i += 128)`, as NVIDIA's compiler counts them to unroll the loop.
#define TURNS(end)                                                                                       \
    KERNEL(                                                                                              \
        THREAD_IN("%r1") "max.s32 %r2, %r1, " #end "-128; add.s32 %r2, %r2, 127; sub.s32 %r2, %r2, %r1;" \
                         "shr.u32 %r2, %r2, 7; setp.eq.u32 %p1, %r2, 1; @%p1 ret; st.global.u32 [%d1], 1;")

static void the_block_size_decides_trip_counts(void **state)
{
    (void)state;
    static const expectation cases[] = {{TURNS(256), "shared 0,", "store"}, {TURNS(200), "store", NULL}};
    check(cases, TW_COUNT(cases));
}

#define SHUFFLE_IN(mask) "shfl.sync.bfly.b32 %r2, %r1, 1, 31, " mask "; st.global.u32 [%d1], %r2;"
#define ARMS(first, second) \
    KERNEL(THREAD_IN("%r1") "setp.lt.u32 %p1, %r1, 5; @%p1 bra other;" first "ret; other:" second)
#define ACTIVE_SHUFFLE "activemask.b32 %r3;" SHUFFLE_IN("%r3")

static void lanes_meet_wherever_their_masks_may_be_equal(void **state)
{
    (void)state;
    static const expectation cases[] = {
        {ARMS(SHUFFLE, "ld.global.u32 %r3, [%d1];" SHUFFLE_IN("%r3")), "barrier", NULL},
        {ARMS(SHUFFLE_IN("-32") SHUFFLE SHUFFLE_IN("-32"), SHUFFLE_IN("31") SHUFFLE SHUFFLE_IN("31")),
         "barrier", NULL},
        // Lanes that skip the first of two meet the others there, from the second. Those that exit do not.
        {KERNEL(THREAD_IN("%r1") "setp.lt.u32 %p1, %r1, 5; @%p1 bra on;" SHUFFLE "on:" SHUFFLE), "barrier",
         NULL},
        {KERNEL(THREAD_IN(
             "%r1") "setp.eq.u64 %p2, %d1, 8; @%p2 bra on; setp.lt.u32 %p1, %r1, 5; @%p1 trap;" SHUFFLE
                    "on:" SHUFFLE),
         "shuffle", "barrier"},
        {ARMS(SHUFFLE_IN("-32"), SHUFFLE_IN("31")), "shuffle", "barrier"},
        {ARMS(ACTIVE_SHUFFLE, ACTIVE_SHUFFLE), "shuffle", "barrier"},
    };
    check(cases, TW_COUNT(cases));
}

#define EXCHANGES(step)                                                                               \
    KERNEL("ld.param.u64 %d1, [p]; again: atom.global.exch.b64 %d2, [%d1], 0; setp.ne.u64 %p1, %d2, " \
           "0;" step)

static void only_a_walk_by_exchanges_waits_for_nobody(void **state)
{
    (void)state;
    static const expectation cases[] = {
        {EXCHANGES("mov.u64 %d1, %d2; @%p1 bra again;"), "exchange", "barrier"},
        // A mailbox, and a row of locks that are taken one after the other.
        {EXCHANGES("@!%p1 bra again; atom.global.exch.b64 %d2, [%d2], 0;"), "barrier", NULL},
        {EXCHANGES(
             "selp.u64 %d2, 8, 0, %p1; add.u64 %d1, %d1, %d2; setp.lt.u64 %p2, %d1, 4096; @%p2 bra again;"),
         "barrier", NULL},
    };
    check(cases, TW_COUNT(cases));
}

#define SHARED_WORDS ".shared .align 16 .b32 s[10000];" THREAD_IN("%r1") "shl.b32 %r1, %r1, 2;"

static void the_chip_keeps_the_arrays_that_fit(void **state)
{
    (void)state;
    static const expectation cases[] = {
        {KERNEL(SHARED_WORDS
                "st.shared.u32 [%r1+1024], 1; st.shared.u32 [%r1+32512], 2; st.shared.u32 [s], 3;"),
         "shared 1536,", "branch"},
        {KERNEL(SHARED_WORDS "ld.global.u32 %r2, [%d1]; st.shared.u32 [%r2], 1; st.shared.u32 [%r1], 2;"
                             "st.shared.u32 [s], 3;"),
         "shared 512,", NULL},
        {KERNEL(SHARED_WORDS "ld.global.u32 %r2, [%d1]; st.shared.u32 [%r2], 1; st.shared.u32 [s], 3;"),
         "shared 32768,", NULL},
    };
    check(cases, TW_COUNT(cases));
}

// %r3 is the address of each lane's row, and %r4 a number on which all agree.
#define ROWS(stride, change)                                         \
    ".shared .align 16 .b8 s[8192]; st.shared.u8 [s], 0;" THREAD_IN( \
        "%r1") "ld.global.u32 %r4, [%d1];"                           \
               "and.b32 %r2, %r1, 15; and.b32 %r3, %r1, 16; mad.lo.u32 %r3, %r2, " stride ", %r3;" change
#define PRODUCT(load, factor)                                                                       \
    ".reg .b32 %a<4>;" load "mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%r1, %r2}, " factor \
    ", {%r4, %r4}, {%r4, %r4}; st.global.v2.u32 [%d1], {%r1, %r2};"
#define IN_ORDER "{%a0, %a1, %a2, %a3}"
#define CROSSED "{%a0, %a2, %a1, %a3}"
#define LOAD_ROWS(form) "ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 " IN_ORDER ", [%r3];"
#define WORDS(between)                                                                              \
    "shr.u32 %r2, %r1, 2; and.b32 %r2, %r2, 7; and.b32 %r3, %r1, 3; shl.b32 %r3, %r3, 2;"           \
    "mad.lo.u32 %r3, %r2, 64, %r3; ld.shared.u32 %a0, [%r3]; ld.shared.u32 %a1, [%r3+512];" between \
    "ld.shared.u32 %a2, [%r3+16]; ld.shared.u32 %a3, [%r3+528];"

static void only_even_rows_are_loaded_as_tiles(void **state)
{
    (void)state;
    static const expectation cases[] = {
        {KERNEL(ROWS("144", "") PRODUCT(LOAD_ROWS(""), IN_ORDER)), "shared.16.left.144", "shuffle"},
        {KERNEL(ROWS("48", "") PRODUCT(LOAD_ROWS(".trans"), CROSSED)), "left.crosswise.48", "shuffle"},
        {KERNEL(ROWS("48", "mad.lo.u32 %r3, %r4, 32, %r3;") PRODUCT(LOAD_ROWS(""), IN_ORDER)), "left.48",
         "shuffle"},
        {KERNEL(ROWS("48", "") PRODUCT(WORDS(""), IN_ORDER)), "left.64", "load.shared.4"},
        {KERNEL(ROWS("48", "") PRODUCT(WORDS("st.shared.u32 [%r4], 0;"), IN_ORDER)), "mma", "left"},
        {KERNEL(ROWS("48", "") PRODUCT(WORDS("add.u32 %r3, %r3, %r4;"), IN_ORDER)), "mma", "left"},
        {KERNEL(ROWS("48", "") PRODUCT(LOAD_ROWS(""), CROSSED)), "mma", "left"},
        {KERNEL(ROWS("48", "mad.lo.u32 %r3, %r4, 4, %r3;") PRODUCT(LOAD_ROWS(""), IN_ORDER)), "mma", "left"},
        {KERNEL(ROWS("128", "shl.b32 %r2, %r2, 4; xor.b32 %r3, %r3, %r2;") PRODUCT(LOAD_ROWS(""), IN_ORDER)),
         "mma", "left"},
    };
    check(cases, TW_COUNT(cases));
}

#define FENCED_LOOP(step)                                                                                    \
    KERNEL(THREAD_IN("%r1") "mad.wide.u32 %d1, %r1, 8, %d1; poll: membar.gl; ld.global.u64 %d2, [%d1];" step \
                            "setp.eq.u64 %p1, %d2, 0; @%p1 bra poll;")

static void a_fence_makes_a_plain_load_poll(void **state)
{
    (void)state;
    static const expectation cases[] = {
        {FENCED_LOOP(""), "barrier", NULL},
        // A walk through a list waits for nobody.
        {FENCED_LOOP("ld.global.u64 %d1, [%d1+8];"), "fence", "barrier"},
    };
    check(cases, TW_COUNT(cases));
}

static void barriers_order_global_memory_beside_its_writes(void **state)
{
    (void)state;
    static const expectation cases[] = {
        {KERNEL("ld.param.u64 %d1, [p]; st.global.u32 [%d1], 1; bar.sync 0; bar.sync 0;"),
         "barrier\n    barrier.1\n", NULL},
        {KERNEL("ld.param.u64 %d1, [p]; ld.global.u32 %r1, [%d1]; bar.sync 0; bar.sync 0; st.global.u32 "
                "[%d1], %r1;"),
         "barrier.1\n    barrier\n", NULL},
        {KERNEL(
             "ld.param.u64 %d1, [p]; ld.global.nc.u32 %r1, [%d1+4]; bar.sync 0; st.global.u32 [%d1], %r1;"),
         "barrier.1\n", NULL},
        {KERNEL("ld.param.u64 %d1, [p]; again: bar.sync 0; st.global.u32 [%d1], 1; bar.sync 0; bar.sync 0; "
                "ld.global.u32 %r1, [%d1+4];"
                "setp.eq.u32 %p1, %r1, 0; bar.sync 0; @%p1 bra again;"),
         "barrier\n    %", NULL},
    };
    check(cases, TW_COUNT(cases));
}

#define READ_THEN_WRITE(read, written)                                           \
    KERNEL(".shared .u32 s[256];" THREAD_IN(                                     \
        "%r1") "shl.b32 %r1, %r1, 2; bar.sync 0; ld.shared.u32 %r2, [" read "];" \
               "st.shared.u32 [" written "], %r2;")

static void only_a_store_that_overtakes_another_warp_gets_a_barrier(void **state)
{
    (void)state;
    static const expectation cases[] = {
        {READ_THEN_WRITE("s", "%r1"), "0x0\n    barrier", NULL},
        {READ_THEN_WRITE("s", "%r1+4"), "store.shared", "0x0\n    barrier"},
    };
    check(cases, TW_COUNT(cases));
}

#define READS_AT(offset)                                                                         \
    HEADING ".entry k(.param .u64 p, .param .align 4 .b8 q[400]) { .reg .b32 %r; .reg .b64 %d; " \
            "ld.param.u64 %d, [p];"                                                              \
            "ld.param.u32 %r, [q+" offset "]; st.global.u32 [%d], %r; }"

static void only_parameters_that_do_not_fit_come_from_memory(void **state)
{
    (void)state;
    static const expectation cases[] = {
        {READS_AT("180"), "argument63", "load"},
        {READS_AT("184"), "load.device.4.read_only", "load.device.8"},
    };
    check(cases, TW_COUNT(cases));
}

static void generic_addresses_are_resolved(void **state)
{
    (void)state;
#define SHARED ".shared .u32 s[128]; cvta.shared.u64 %d2, s;" THREAD_IN("%r1")
    static const expectation cases[] = {
        {KERNEL(SHARED "mad.wide.u32 %d2, %r1, 4, %d2; st.u32 [%d2], 1;"), "store.shared", "store.device"},
        {KERNEL(SHARED "st.u32 [%d1], 1;"), "store.device", "store.shared"},
        {KERNEL(SHARED "setp.eq.u32 %p1, %r1, 0; selp.b64 %d2, %d1, %d2, %p1; st.u32 [%d2], 1;"), "branch",
         NULL},
    };
    check(cases, TW_COUNT(cases));
}

static void only_unrounded_products_are_fused(void **state)
{
    (void)state;
#define FLOATS(operations)                                                         \
    KERNEL("ld.param.u64 %d1, [p]; ld.global.v2.f32 {%f1, %f2}, [%d1];" operations \
           "st.global.f32 [%d1], %f3;")
    static const expectation cases[] = {
        {FLOATS("mul.f32 %f3, %f1, %f2; sub.f32 %f3, %f1, %f3;"), "fma", "fmul"},
        {FLOATS("mad.f32 %f3, %f1, %f2, %f1;"), "fma", "fmul"},
        {FLOATS("mul.rn.f32 %f3, %f1, %f2; add.f32 %f3, %f3, %f1;"), "fmul", "fma"},
        {FLOATS("mul.f32 %f3, %f1, %f2; add.rn.f32 %f3, %f3, %f1;"), "fmul", "fma"},
    };
    check(cases, TW_COUNT(cases));
}

// OpenCL's instruction would wait for ever for a lane that has returned.
static void opencl_shuffles_at_once_only_in_whole_warps(void **state)
{
    (void)state;
#define RETURNS_FROM(thread) KERNEL(THREAD_IN("%r1") "setp.lt.u32 %p1, %r1, " thread "; @!%p1 ret;" SHUFFLE)
    static const expectation cases[] = {
        {RETURNS_FROM("64"), "shuffle", "active_mask"},
        {RETURNS_FROM("50"), "active_mask", NULL},
        {KERNEL(THREAD_IN("%r1") "setp.lt.u32 %p1, %r1, 64; @%p1 bar.sync 0;" SHUFFLE), "active_mask", NULL},
    };
    check_in(TW_OPENCL_C, cases, TW_COUNT(cases));
}

static void the_launch_adds_the_bias_while_there_is_room(void **state)
{
    (void)state;
    static const expectation cases[] = {
        {KERNEL(THREAD_IN("%r1") "mad.wide.u32 %d1, %r1, 4, %d1; st.global.u32 [%d1], 1;"), "argument18",
         "argument0"},
        {READS_AT("180"), "argument0", NULL},
    };
    check(cases, TW_COUNT(cases));
}

static void what_the_device_does_by_itself_is_left_to_it(void **state)
{
    (void)state;
    static const expectation cases[] = {
        {FLOATS("cvt.rni.s32.f32 %r1, %f1; mov.b32 %f3, %r1;"), "saturate_s32", "select"},
        {FLOATS("rsqrt.approx.ftz.f32 %f3, %f1;"), "rsqrt", "select"},
        {KERNEL(
             THREAD_IN("%r1") "ld.global.u32 %r2, [%d1]; shr.u32 %r1, %r1, %r2; st.global.u32 [%d1], %r1;"),
         "umin", "select"},
    };
    check(cases, TW_COUNT(cases));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rounds_only_where_needed),
        cmocka_unit_test(the_block_size_decides_trip_counts),
        cmocka_unit_test(opencl_shuffles_at_once_only_in_whole_warps),
        cmocka_unit_test(the_launch_adds_the_bias_while_there_is_room),
        cmocka_unit_test(what_the_device_does_by_itself_is_left_to_it),
        cmocka_unit_test(lanes_meet_wherever_their_masks_may_be_equal),
        cmocka_unit_test(only_a_walk_by_exchanges_waits_for_nobody),
        cmocka_unit_test(the_chip_keeps_the_arrays_that_fit),
        cmocka_unit_test(only_even_rows_are_loaded_as_tiles),
        cmocka_unit_test(only_parameters_that_do_not_fit_come_from_memory),
        cmocka_unit_test(only_a_store_that_overtakes_another_warp_gets_a_barrier),
        cmocka_unit_test(a_fence_makes_a_plain_load_poll),
        cmocka_unit_test(barriers_order_global_memory_beside_its_writes),
        cmocka_unit_test(generic_addresses_are_resolved),
        cmocka_unit_test(only_unrounded_products_are_fused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
