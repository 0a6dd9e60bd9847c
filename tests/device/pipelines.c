// Which launches share a pipeline, and what the cache on disk does for the next context.
#include <stdlib.h>

#include "tests/device/files.h"
#include "tests/device/harness.h"

#define STORE(number)                                                                               \
    PTX ".visible .entry k(.param .u64 out) { .reg .b64 %p; ld.param.u64 %p, [out]; st.global.u32 " \
        "[%p], " #number "; ret; }"

static files entries(void)
{
    return find_files(folder, "*.twk");
}

static uint32_t run_in_new_context(const tw_device_info *info, uint64_t cache_limit, const char *ptx)
{
    reopen(info, cache_limit);
    tw_launch launch = launch_of(load(ptx));
    uint64_t out = allocate(4);
    with_parameters(launch, out);
    assert_ok(tw_context_launch(context, 0, &launch, &error));
    return *(uint32_t *)download(out, 4);
}

static void an_entry_is_reused_and_rebuilt_when_damaged(void **state)
{
    (void)state;
    assert_int_equal(run_in_new_context(&device, TW_GIB, STORE(7)), 7);
    files built = entries();
    assert_int_equal(built.count, 1);
    assert_int_equal(run_in_new_context(&device, TW_GIB, STORE(7)), 7);
    assert_int_equal(entries().inodes, built.inodes);

    damage(built.first, built.bytes - 1);
    assert_int_equal(run_in_new_context(&device, TW_GIB, STORE(7)), 7);
    assert_int_equal(entries().count, 1);
    assert_int_not_equal(entries().inodes, built.inodes);
}

static void entries_differ_by_text_and_capabilities(void **state)
{
    (void)state;
    tw_device_info weaker = device;
    tw_caps_set(&weaker.caps, TW_HAS_SMALL_ACCESS, false);
    assert_int_equal(run_in_new_context(&device, TW_GIB, STORE(7)), 7);
    assert_int_equal(run_in_new_context(&device, TW_GIB, STORE(8)), 8);
    assert_int_equal(run_in_new_context(&weaker, TW_GIB, STORE(8)), 8);
    assert_int_equal(entries().count, 3);
}

static void the_cache_stays_under_its_limit(void **state)
{
    (void)state;
    assert_int_equal(run_in_new_context(&device, 100, STORE(7)), 7);
    assert_int_equal(entries().count, 0);
    run_in_new_context(&device, TW_GIB, STORE(7));
    uint64_t limit = entries().bytes * 3 / 2;
    assert_int_equal(run_in_new_context(&device, limit, STORE(8)), 8);
    assert_in_range(entries().bytes, 1, limit);
}

static void similar_sizes_of_shared_memory_share_a_pipeline(void **state)
{
    (void)state;
    reopen(&device, TW_GIB);
    tw_launch launch = launch_of(load(STORE(7)));
    for (launch.dynamic_shared = 4; launch.dynamic_shared <= 2048; launch.dynamic_shared += 4)
        assert_ok(tw_context_prepare(context, &launch, &error));
    assert_int_equal(entries().count, 2);
    launch.block[0] = 2;
    launch.dynamic_shared = 4;
    assert_ok(tw_context_prepare(context, &launch, &error));
    assert_int_equal(entries().count, 3);
}

static void translations_can_be_dumped(void **state)
{
    (void)state;
    setenv("TELEWARP_DUMP", folder, true);
    run_in_new_context(&device, 0, STORE(7));
    unsetenv("TELEWARP_DUMP");
    files dumps = find_files(folder, device.backend == TW_VULKAN ? "k-1x1x1-*.spv" : "k-1x1x1-*.cl");
    assert_int_equal(dumps.count, 1);
    assert_true(dumps.bytes > 100);
}

int test_pipelines(void)
{
    const struct CMUnitTest pipelines[] = {
        device_test(an_entry_is_reused_and_rebuilt_when_damaged),
        device_test(entries_differ_by_text_and_capabilities),
        device_test(the_cache_stays_under_its_limit),
        device_test(similar_sizes_of_shared_memory_share_a_pipeline),
        device_test(translations_can_be_dumped),
    };
    return cmocka_run_group_tests(pipelines, NULL, NULL);
}
