// A flag in host memory arrives after what it announces, when the worker is on the other side of a network.
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "tests/host/unit.h"
#include "tests/net/kernels.h"

#define OK(call) assert_int_equal(call, CUDA_SUCCESS)

enum {
    LARGE = 3 << 20,    // so that it is hidden from kernels
    FLAG_STEP = 1000003 // nothing in such a change marks it as a flag's
};

// clang-format off
#define ENTRY(name)                                                                                   \
    ".entry " name "(.param .u64 pointer, .param .u32 number) {\n"                                    \
    "  .reg .b32 %r, %i, %n; .reg .b64 %at, %to, %flag, %first, %last, %stride, %reply; .reg .pred %p;\n" \
    "  ld.param.u64 %at, [pointer]; ld.param.u32 %n, [number]; mov.u32 %i, 0;\n"
// Takes a `layout`. In each of `number` turns it waits for the flag to take a step, reads the data from its end,
// writes that to the reply's data, and sets the reply's flag.
#define ECHO(name, store) ENTRY(name)                                                                 \
    "  ld.global.u64 %flag, [%at]; ld.global.u64 %first, [%at+8]; ld.global.u64 %last, [%at+16];\n"   \
    "  ld.global.u64 %stride, [%at+24]; ld.global.u64 %reply, [%at+32]; mul.lo.u32 %n, %n, 1000003;\n" \
    "turn: add.u32 %i, %i, 1000003; mov.u64 %at, %last;\n"                                            \
    "wait: ld.volatile.global.u32 %r, [%flag]; setp.ne.u32 %p, %r, %i; @%p bra wait; membar.sys;\n"   \
    "word: ld.global.u32 %r, [%at]; add.u64 %to, %at, %reply; " store ".u32 [%to], %r;\n"             \
    "  setp.ne.u64 %p, %at, %first; sub.u64 %at, %at, %stride; @%p bra word;\n"                       \
    "  membar.sys; add.u64 %to, %flag, %reply; st.volatile.global.u32 [%to], %i;\n"                   \
    "  setp.ne.u32 %p, %i, %n; @%p bra turn; }\n"
// Sets `number` words after the first to their indices. After each 16, the first says how far it has got.
#define PRODUCE(name, store) ENTRY(name)                                                              \
    "word: add.u32 %i, %i, 1; mad.wide.u32 %to, %i, 4, %at; " store ".u32 [%to], %i;\n"               \
    "  and.b32 %r, %i, 15; setp.ne.u32 %p, %r, 0; @%p bra word;\n"                                    \
    "  membar.sys; st.volatile.global.u32 [%at], %i; setp.lt.u32 %p, %i, %n; @%p bra word; }\n"
static const char kernels[] = ".version 7.0\n.target sm_75\n.address_size 64\n"
    ECHO("echo", "st.global") ECHO("loud_echo", "st.volatile.global")
    PRODUCE("produce", "st.global") PRODUCE("produce_loudly", "st.volatile.global")
    ENTRY("set") "st.global.u32 [%at], %n; }\n";
// clang-format on

typedef struct layout {
    volatile unsigned *flag, *first, *last;
    size_t stride, reply; // in bytes; the reply's flag and data lie this much further
} layout;

static CUmodule module, signals;
static CUdeviceptr device;

static void flags_pass_while_a_kernel_runs(void **state)
{
    (void)state;
    volatile unsigned *words;
    OK(cuMemAllocHost((void **)&words, LARGE));
    words[0] = words[1] = 0;
    OK(launch(module, "answer", (CUdeviceptr)words, 1, 0));
    while (!words[1])
        usleep(100);
    words[0] = 42;
    OK(cuCtxSynchronize());
    assert_int_equal(words[2], 42);
    OK(cuMemFreeHost((void *)words));
    int concurrent;
    OK(cuDeviceGetAttribute(&concurrent, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, 0));
    assert_false(concurrent);
}

static void await_flag(const volatile unsigned *flag, unsigned value)
{
    for (unsigned polls = 1; *flag != value; polls++) {
        if (polls % 4096 == 0)
            sched_yield();
    }
}

static void a_flag_does_not_overtake_what_it_announces(void **state)
{
    (void)state;
    enum {
        MANY = 1 << 17
    };
    volatile unsigned *words;
    OK(cuMemHostAlloc((void **)&words, MANY * sizeof *words, CU_MEMHOSTALLOC_DEVICEMAP));
    for (unsigned turn = 1; turn <= 12; turn++) {
        // Amid its data, and changing as that does.
        volatile unsigned *flag = words + MANY / 4 + turn * 1000;
        CUdeviceptr pointer = (CUdeviceptr)flag;
        unsigned value = turn * FLAG_STEP;
        OK(cuMemsetD32Async((CUdeviceptr)words, value, (size_t)(flag - words), NULL));
        OK(cuMemsetD32Async(pointer + sizeof *flag, value, (size_t)(words + MANY - 1 - flag), NULL));
        OK(cuMemsetD32Async(device, value, 1, NULL));
        OK(turn % 4 == 0   ? cuMemsetD32Async(pointer, value, 1, NULL)
           : turn % 4 == 1 ? cuStreamWriteValue32(NULL, pointer, value, 0)
           : turn % 4 == 2 ? cuMemcpyDtoHAsync((void *)flag, device, sizeof *flag, NULL)
                           : launch(signals, "set", pointer, 1, value));
        await_flag(flag, value);
        for (size_t i = MANY; i--;)
            assert_int_equal(words[i], value);
        OK(cuCtxSynchronize());
    }
    OK(cuMemFreeHost((void *)words));
}

static void a_count_never_leads_a_kernel_that_does_not_pause(void **state)
{
    (void)state;
    enum {
        MANY = 1 << 19
    };
    volatile unsigned *words;
    OK(cuMemHostAlloc((void **)&words, (1 + MANY) * sizeof *words, CU_MEMHOSTALLOC_DEVICEMAP));
    for (int is_loud = 0; is_loud < 2; is_loud++) {
        memset((void *)words, 0, (1 + MANY) * sizeof *words);
        OK(launch(signals, is_loud ? "produce_loudly" : "produce", (CUdeviceptr)words, 1, MANY));
        for (unsigned seen = 0; seen < MANY;) {
            unsigned count = *words;
            atomic_thread_fence(memory_order_acquire);
            for (unsigned i = count; i > seen; i--)
                assert_int_equal(words[i], i);
            seen = count;
        }
        OK(cuCtxSynchronize());
    }
    OK(cuMemFreeHost((void *)words));
}

static void a_flag_does_not_overtake_a_download(void **state)
{
    (void)state;
    volatile unsigned *flag, *data;
    OK(cuMemHostAlloc((void **)&flag, 3 * sizeof *flag, CU_MEMHOSTALLOC_DEVICEMAP));
    OK(cuMemAllocHost((void **)&data, LARGE));
    // A first launch would wait for the server.
    *flag = 1;
    OK(launch(module, "answer", (CUdeviceptr)flag, 1, 0));
    OK(cuMemsetD32(device, 42, LARGE / sizeof *data) || cuCtxSynchronize());
    flag[0] = flag[1] = 0;
    // The kernel sets its flag and then waits, so what comes before it is not reported with it.
    OK(cuMemcpyDtoHAsync((void *)data, device, LARGE, NULL));
    OK(launch(module, "answer", (CUdeviceptr)flag, 1, 0));
    await_flag(flag + 1, 1);
    unsigned last = data[LARGE / sizeof *data - 1];
    *flag = 1;
    OK(cuCtxSynchronize());
    assert_int_equal(last, 42);

    // And the other way about.
    for (unsigned turn = 1; turn <= 10; turn++) {
        OK(cuMemsetD32Async((CUdeviceptr)flag, turn, 1, NULL) ||
           cuStreamWriteValue32(NULL, (CUdeviceptr)data, turn, 0));
        await_flag(data, turn);
        assert_int_equal(*flag, turn);
    }
    OK(cuMemFreeHost((void *)flag) || cuMemFreeHost((void *)data));
}

// Counts the words that were read too early, at either end.
static unsigned echo(const char *kernel, layout where, unsigned turns)
{
    size_t step = where.stride / sizeof(unsigned), reply = where.reply / sizeof(unsigned);
    unsigned wrong = 0;
    OK(cuMemcpyHtoD(device, &where, sizeof where) || launch(signals, kernel, device, 1, turns));
    for (unsigned turn = 1; turn <= turns; turn++) {
        for (volatile unsigned *word = where.first; word <= where.last; word += step)
            *word = turn * 7919;
        atomic_thread_fence(memory_order_release);
        *where.flag = turn * FLAG_STEP;
        await_flag(where.flag + reply, turn * FLAG_STEP);
        atomic_thread_fence(memory_order_acquire);
        for (size_t i = (size_t)(where.last - where.first) + step; i; i -= step)
            wrong += where.first[i - step + reply] != turn * 7919;
    }
    OK(cuCtxSynchronize());
    return wrong;
}

static void flags_follow_their_data_both_ways(void **state)
{
    (void)state;
    enum {
        HALF = 1 << 16
    };
    static const struct {
        size_t flag, first, count, step;
    } layouts[] = {{0, 1, 100, 1},     {100, 0, 100, 1}, {0, 200, 1, 1},
                   {0, 128, 300, 128}, {0, 1, 40000, 1}, {40000, 0, 40000, 1},
                   {51, 0, 50, 2},     {501, 0, 500, 2}, {40001, 0, 30000, 2}};
    unsigned *words;
    OK(cuMemHostAlloc((void **)&words, 2 * HALF * sizeof *words, CU_MEMHOSTALLOC_DEVICEMAP));
    for (size_t i = 0; i < 2 * sizeof layouts / sizeof *layouts; i++) {
        unsigned *first = words + layouts[i / 2].first;
        memset(words, 0, 2 * HALF * sizeof *words);
        layout where = {words + layouts[i / 2].flag, first,
                        first + (layouts[i / 2].count - 1) * layouts[i / 2].step,
                        layouts[i / 2].step * sizeof *words, HALF * sizeof *words};
        assert_int_equal(echo(i % 2 ? "loud_echo" : "echo", where, 6), 0);
    }
    OK(cuMemFreeHost(words));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flags_pass_while_a_kernel_runs),
        cmocka_unit_test(a_flag_does_not_overtake_what_it_announces),
        cmocka_unit_test(a_count_never_leads_a_kernel_that_does_not_pause),
        cmocka_unit_test(a_flag_does_not_overtake_a_download),
        cmocka_unit_test(flags_follow_their_data_both_ways),
    };
    if (open_device(0, &module) || cuModuleLoadData(&signals, kernels) || cuMemAlloc(&device, LARGE))
        return 1;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
