// What one kernel leaves in shared and local memory must not reach another tenant's.
#include "tests/device/harness.h"

enum {
    SECRET = 0x5ec7e7,
    THREADS = 64,
    SHARED_WORDS = 2048,
};

// Each thread counts the words that are SECRET among its part of `reach` words of shared memory and in its 64
// of local memory, and then writes `word` to those that are there.
static const char snoop[] =
    PTX ".entry k(.param .u64 count, .param .u32 word, .param .u32 reach)\n{\n"
        ".shared .align 4 .b8 s[8192]; .local .align 4 .b8 l[256];\n"
        ".reg .pred %p; .reg .b32 %i, %a, %v, %n, %w, %r; .reg .b64 %o;\n"
        "ld.param.u32 %w, [word]; ld.param.u32 %r, [reach]; mov.u32 %n, 0; mov.u32 %i, %tid.x;\n"
        "look: mov.u32 %a, s; mad.lo.u32 %a, %i, 4, %a; ld.volatile.shared.u32 %v, [%a];\n"
        "setp.eq.u32 %p, %v, 0x5ec7e7; @%p add.u32 %n, %n, 1;\n"
        "setp.lt.u32 %p, %i, 2048; @%p st.volatile.shared.u32 [%a], %w;\n"
        "add.u32 %i, %i, 64; setp.lt.u32 %p, %i, %r; @%p bra look;\n"
        "shr.u32 %r, %r, 5; mov.u32 %i, 0;\n"
        "own: mov.u32 %a, l; mad.lo.u32 %a, %i, 4, %a; ld.local.u32 %v, [%a];\n"
        "setp.eq.u32 %p, %v, 0x5ec7e7; @%p add.u32 %n, %n, 1;\n"
        "setp.lt.u32 %p, %i, 64; @%p st.local.u32 [%a], %w;\n"
        "add.u32 %i, %i, 1; setp.lt.u32 %p, %i, %r; @%p bra own;\n"
        "mov.u32 %a, l; and.b32 %i, %n, 63; mad.lo.u32 %a, %i, 4, %a; ld.local.u32 %v, [%a];\n"
        "ld.param.u64 %o, [count]; red.global.add.u32 [%o], %n; st.global.u32 [%o + 4], %v;\n"
        "ret;\n}\n";

static uint32_t secrets_seen(tw_program *program, uint32_t word, uint32_t reach)
{
    struct {
        uint64_t count;
        uint32_t word, reach;
    } parameters = {allocate(8), word, reach};
    tw_launch launch = launch_of(program);
    with_parameters(launch, parameters);
    launch.block[0] = THREADS;
    launch.grid[0] = 64 * device.compute_units;
    assert_ok(tw_context_launch(context, 0, &launch, &error));
    const uint32_t *seen = download(parameters.count, 8);
    assert_int_equal(seen[1], word);
    return seen[0];
}

static void kernels_start_with_zeros_where_the_chip_is_not_private(void **state)
{
    (void)state;
    tw_device_info open_chip = device;
    tw_caps_set(&open_chip.caps, TW_HAS_PRIVATE_CHIP, false);
    reopen(&open_chip, 0);
    tw_program *program = load(snoop);
    assert_int_equal(secrets_seen(program, SECRET, SHARED_WORDS), 0);
    assert_int_equal(secrets_seen(program, 1, 4 * SHARED_WORDS), 0);
}

// On a CPU, what keeps contexts apart is that each has a process.
static void one_context_sees_nothing_of_another(void **state)
{
    (void)state;
    if (device.is_cpu)
        skip();
    tw_context *first = context, *second;
    tw_program *writer = load(snoop);
    assert_ok(context = second = tw_context_open(&device, &error));
    assert_ok(tw_context_bind(context, 2 * WINDOW, folder, 0, &error));
    tw_program *reader = load(snoop);
    for (int round = 0; round < 4; round++) {
        context = first;
        secrets_seen(writer, SECRET, SHARED_WORDS);
        context = second;
        assert_int_equal(secrets_seen(reader, 1, SHARED_WORDS), 0);
    }
    tw_context_close(second);
    context = first;
}

int test_leftovers(void)
{
    const struct CMUnitTest tests[] = {
        device_test(kernels_start_with_zeros_where_the_chip_is_not_private),
        device_test(one_context_sees_nothing_of_another),
    };
    return cmocka_run_group_tests_name("leftovers", tests, NULL, NULL);
}
