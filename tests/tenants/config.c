// The settings file, as people write it and get it wrong.
#include "server/config.h"

#include <stdlib.h>
#include <string.h>

#include "common/file.h"
#include "tests/conformance/random.h"
#include "tests/host/fuzz.h"
#include "tests/host/unit.h"

static const tw_catalog catalog = {.devices = {{.backend = TW_VULKAN, .uuid = {1}},
                                               {.backend = TW_VULKAN, .is_cpu = true},
                                               {.backend = TW_OPENCL}},
                                   .count = 3};
static tw_config config;
static tw_error error;

static bool read_text(const char *text, size_t size)
{
    FILE *file = fmemopen((void *)text, size, "r");
    bool is_good = tw_config_read(&config, file, "file", &catalog, &error);
    fclose(file);
    return is_good;
}

static const tw_rules *rules_in(const char *text)
{
    if (!read_text(text, strlen(text)))
        fail_msg("%s", error.message);
    return tw_config_rules(&config, "ann");
}

static void the_first_releases_file_keeps_its_meaning(void **state)
{
    (void)state;
    assert_true(tw_config_load(&config, EXAMPLE, &catalog, &error));
    assert_true(config.oversubscribe && config.device_memory == 70 * TW_GIB);
    assert_string_equal(tw_config_tenant_of(&config, "1042"), "research");
    assert_null(tw_config_tenant_of(&config, "carol"));
    const tw_rules expected[] = {
        {{4, 100, TW_NORMAL},
         16,
         40 * TW_GIB,
         16 * TW_GIB,
         TW_NO_LIMIT,
         300 * TW_SECOND,
         {{true, false, true}}},
        {{1, 25, TW_HIGH}, 16, 8 * TW_GIB, 8 * TW_GIB, 10 * TW_SECOND, 300 * TW_SECOND, {{true}}},
        {{1, 100, TW_NORMAL},
         16,
         8 * TW_GIB,
         8 * TW_GIB,
         TW_AUTOMATIC,
         300 * TW_SECOND,
         {{true, false, true}}},
    };
    const char *names[] = {"research", "notebooks", "carol"};
    for (size_t i = 0; i < TW_COUNT(names); i++)
        assert_memory_equal(tw_config_rules(&config, names[i]), &expected[i], sizeof expected[i]);
}

static void spelling_and_order_do_not_matter(void **state)
{
    (void)state;
    const char *files[] = {
        "[tenant ann]\nmemory=1.5\xc2\xa0G\nweight=3",
        "\xef\xbb\xbf[ Tenant \"Ann\" ] ; hers\r\n\tMEMORY : 1536 MiB # all\r\n    Weight = '3'\r\n",
        "[tenant ann]\nweight=3\n[DEFAULT]\nmemory=1.5gb\nweight=9\n[tenant ann]\nkernel-timeout=auto\n",
    };
    for (size_t i = 0; i < TW_COUNT(files); i++) {
        const tw_rules *rules = rules_in(files[i]);
        assert_true(rules->memory == 1536 * TW_MIB && rules->terms.weight == 3);
    }
    const tw_rules *rules = rules_in("[default]\ndevices=0\n[tenant ann]\ndevices=vulkan1\ndevices=opencl\n");
    assert_memory_equal(rules->devices.has, ((bool[]){false, true, true}), 3);
}

static void a_bad_file_is_named_by_line_and_changes_nothing(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"# old\r[default]\rweight=2", "line 1: a line ends in CR alone"},
        {"weight=2", "line 1: settings stand under"},
        {"\n[tennant ann]\n\nweight=2", "line 2: settings stand under"},
        {"[tenant ../ann]\nweight=2", "line 1: a tenant's name has"},
        {"[tenant ann] weight=2", "line 1: a heading ends"},
        {"[default]\nweight 2\nwait=1", "line 2: expected"},
        {"[default]\nwieght=2", "line 2: there is no setting \"wieght\""},
        {"[default]\nweight=2\nweight=2", "line 3: weight was already set in line 2"},
        {"[default]\nweight=0", "line 2: weight takes a whole number from 1 to 10000, not \"0\""},
        {"[default]\nweight=", "line 2: weight takes"},
        {"[default]\ncompute=0.5", "line 2: compute takes"},
        {"[default]\nmemory=8", "line 2: memory takes a size"},
        {"[default]\nmemory=0G", "line 2: memory takes a size"},
        {"[default]\nmemory=1,5G", "line 2: memory takes a size"},
        {"[default]\nmemory=99999999999T", "line 2: memory takes a size"},
        {"[default]\nkernel_timeout=1e3s", "line 2: kernel_timeout takes a time"},
        {"[default]\npriority=1", "line 2: priority takes low, normal or high"},
        {"[default]\ndevices=0,7", "line 2: \"7\" names no usable device"},
        {"[default]\nusers=ann", "line 2: users belongs under [tenant NAME]"},
        {"[tenant ann]\noversubscribe=yes", "line 2: oversubscribe belongs under [daemon]"},
        {"[tenant a]\nusers=x\n[tenant b]\nusers=y x", "line 4: user x already belongs to tenant a"},
    };
    (void)rules_in("[tenant ann]\nweight=5");
    for (size_t i = 0; i < TW_COUNT(cases); i++) {
        if (read_text(cases[i][0], strlen(cases[i][0])) || !strstr(error.message, cases[i][1]))
            fail_msg("%s gave: %s", cases[i][0], error.message);
    }
    assert_false(read_text("\xff\xfe[\0d\0", 6));
    assert_non_null(strstr(error.message, "not UTF-8"));
    char line[512];
    assert_false(read_text(line, (size_t)snprintf(line, sizeof line, "[tenant a]\nusers=%0400d", 1)));
    assert_non_null(strstr(error.message, "line 2: the line has over"));
    assert_false(tw_config_load(&config, "/", &catalog, &error));
    assert_int_equal(tw_config_rules(&config, "ann")->terms.weight, 5);
}

static void damaged_files_do_no_harm(void **state)
{
    (void)state;
    tw_span file;
    uint8_t bytes[1024];
    assert_true(tw_file_map(EXAMPLE, &file, &error) && file.size <= sizeof bytes);
    for (uint64_t round = 0, random = 1; round < 5000; round++) {
        memcpy(bytes, file.bytes, file.size);
        for (uint64_t i = 0; i <= round % 4; i++) {
            uint8_t byte = file.bytes[random_below(&random, file.size)];
            bytes[random_below(&random, file.size)] = byte;
        }
        LLVMFuzzerTestOneInput(bytes, file.size);
    }
    tw_file_unmap(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_releases_file_keeps_its_meaning),
        cmocka_unit_test(spelling_and_order_do_not_matter),
        cmocka_unit_test(a_bad_file_is_named_by_line_and_changes_nothing),
        cmocka_unit_test(damaged_files_do_no_harm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
