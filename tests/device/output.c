// printf, assertions and traps, from the kernel to tw_progress.
#include <stdlib.h>
#include <string.h>

#include "tests/device/harness.h"

// printf(format, number + blockIdx.x, text)
static const char printf_ptx[] =
    PTX ".extern .func (.param .b32 result) vprintf(.param .b64 format, .param .b64 arguments);\n"
        ".visible .entry k(.param .u64 format, .param .u64 text, .param .u32 number) {\n"
        ".local .align 8 .b8 arguments[16]; .reg .b32 %r<2>; .reg .b64 %p<2>;\n"
        "ld.param.u32 %r0, [number]; mov.u32 %r1, %ctaid.x; add.u32 %r0, %r0, %r1;\n"
        "ld.param.u64 %p0, [text]; st.local.u32 [arguments], %r0; st.local.u64 [arguments+8], %p0;\n"
        "ld.param.u64 %p0, [format]; mov.u64 %p1, arguments; cvta.local.u64 %p1, %p1;\n"
        "{ .param .b64 a; .param .b64 b; .param .b32 r; st.param.b64 [a], %p0; st.param.b64 [b], %p1;\n"
        "call.uni (r), vprintf, (a, b); } ret; }\n";

typedef struct message {
    uint64_t format, text;
    uint32_t number;
} message;

// In a segment that ends with its last byte.
static uint64_t upload(const char *bytes, size_t size)
{
    uint64_t pointer = allocate(size);
    assert_ok(tw_context_write(context, 0, pointer, bytes, size, &error));
    return pointer;
}

static uint64_t upload_string(const char *text)
{
    return upload(text, strlen(text) + 1);
}

static void output_comes_in_order_and_before_its_mark(void **state)
{
    (void)state;
    tw_launch launch = launch_of(load(printf_ptx));
    message m = {upload_string("%d is %s\n"), upload_string("fine"), 0};
    with_parameters(launch, m);
    for (int round = 0; round < 3; round++) {
        tw_text expected = {0};
        for (int i = 0; i < 1 + 150 * round; i++, m.number++) {
            assert_ok(tw_context_launch(context, 0, &launch, &error));
            tw_text_printf(&expected, "%u is fine\n", m.number);
            tw_context_progress(context, 0);
        }
        tw_progress *progress = synchronize();
        assert_string_equal(progress->out.bytes, expected.bytes);
        assert_int_equal(progress->err.size, 0);
        progress->out.size = 0;
        free(expected.bytes);
    }
}

static void strings_are_read_only_within_the_contexts_memory(void **state)
{
    (void)state;
    tw_launch launch = launch_of(load(printf_ptx));
    host_memory host = import_pages(1);
    memcpy(host.bytes, "host", 5);
    const uint64_t texts[] = {0, (uintptr_t) "the worker's", upload("endless", 3), host.pointer};
    message m = {.format = upload_string("%d[%s] ")};
    with_parameters(launch, m);
    for (; m.number < TW_COUNT(texts); m.number++) {
        m.text = texts[m.number];
        assert_ok(tw_context_launch(context, 0, &launch, &error));
    }
    assert_string_equal(synchronize()->out.bytes, "0[(null)] 1[(invalid pointer)] 2[end] 3[host] ");
}

static void output_outlives_the_memory_of_its_format(void **state)
{
    (void)state;
    tw_launch launch = launch_of(load(printf_ptx));
    tw_segment *segment;
    assert_ok(segment = tw_context_allocate(context, 8, &error));
    message m = {tw_segment_pointer(context, segment), 0, 9};
    with_parameters(launch, m);
    assert_ok(tw_context_write(context, 0, m.format, "<%d>", 5, &error));
    assert_ok(tw_context_launch(context, 0, &launch, &error));
    tw_context_release(context, segment);
    assert_string_equal(synchronize()->out.bytes, "<9>");
}

static void a_full_log_says_what_it_dropped(void **state)
{
    (void)state;
    // The log is emptied between slices, so the grid must be one wave.
    tw_device_info wide = device;
    wide.compute_units = TW_LOG_RECORDS;
    reopen(&wide, 0);
    tw_launch launch = launch_of(load(printf_ptx));
    message m = {upload_string("x"), 0, 0};
    with_parameters(launch, m);
    launch.grid[0] = TW_LOG_RECORDS + 10;
    assert_ok(tw_context_launch(context, 0, &launch, &error));
    tw_progress *progress = synchronize();
    assert_int_equal(strspn(progress->out.bytes, "x"), TW_LOG_RECORDS);
    assert_non_null(strstr(progress->err.bytes, " 10 messages were dropped"));
}

static void a_failed_assertion_is_reported_and_stays(void **state)
{
    (void)state;
    tw_launch launch = launch_of(load(
        PTX ".extern .func __assertfail(.param .b64 a, .param .b64 b, .param .b32 c, .param .b64 d, .param "
            ".b64 e);\n"
            ".visible .entry k(.param .u64 text, .param .u64 file, .param .u64 function) {\n"
            ".reg .pred %q; .reg .b32 %r<2>; .reg .b64 %p<3>;\n"
            "mov.u32 %r0, %ctaid.y; mov.u32 %r1, %tid.x; mul.lo.u32 %r0, %r0, %r1;\n"
            "setp.ne.u32 %q, %r0, 3; @%q bra done;\n"
            "ld.param.u64 %p0, [text]; ld.param.u64 %p1, [file]; ld.param.u64 %p2, [function];\n"
            "{ .param .b64 a; .param .b64 b; .param .b32 c; .param .b64 d; .param .b64 e;\n"
            "st.param.b64 [a], %p0; st.param.b64 [b], %p1; st.param.b32 [c], 12; st.param.b64 [d], %p2;\n"
            "st.param.b64 [e], 1; call.uni __assertfail, (a, b, c, d, e); }\n"
            "done: ret; }\n"));
    const uint64_t texts[] = {upload_string("x % 2 < n"), upload_string("app.cu"), upload_string("void k()")};
    with_parameters(launch, texts);
    launch.block[0] = 4;
    assert_ok(tw_context_launch(context, 0, &launch, &error));
    uint64_t done = synchronize()->done;

    launch.grid[1] = 2;
    assert_ok(tw_context_launch(context, 0, &launch, &error));
    tw_progress *progress = wait_for_work();
    assert_int_equal(progress->fault.status, TW_ASSERT);
    assert_int_equal(progress->done, done);
    assert_false(progress->busy);
    assert_string_equal(
        progress->err.bytes,
        "app.cu:12: void k(): block: [0,1,0], thread: [3,0,0] Assertion `x % 2 < n` failed.\n");
    assert_refused(tw_context_launch(context, 0, &launch, &error), TW_ASSERT, "assertion");
    assert_refused(tw_context_write(context, 0, texts[0], "", 1, &error), TW_ASSERT, "assertion");
    assert_refused(tw_context_allocate(context, 1, &error), TW_ASSERT, "assertion");
}

static void a_trap_is_a_fault(void **state)
{
    (void)state;
    tw_launch launch = launch_of(load(PTX ".visible .entry k() { trap; }"));
    assert_ok(tw_context_launch(context, 0, &launch, &error));
    assert_int_equal(wait_for_work()->fault.status, TW_LAUNCH_FAILED);
}

int test_output(void)
{
    const struct CMUnitTest output[] = {
        device_test(output_comes_in_order_and_before_its_mark),
        device_test(strings_are_read_only_within_the_contexts_memory),
        device_test(output_outlives_the_memory_of_its_format),
        device_test(a_full_log_says_what_it_dropped),
        device_test(a_failed_assertion_is_reported_and_stays),
        device_test(a_trap_is_a_fault),
    };
    return cmocka_run_group_tests(output, NULL, NULL);
}
