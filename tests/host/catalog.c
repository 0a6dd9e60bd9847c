// Which devices are listed and used, on machines that the test makes up.
#include "server/catalog.h"

#include <stdio.h>
#include <string.h>

#include "tests/host/unit.h"

// Each word is a device: back end (v or o), kind (g or c), card (a digit), and "!" if it failed its
// self-test. Each letter of `expected` is a device's fate: Used, Listed only, or Hidden.
static void check(const char *machine, Tw__Backend backend, const char *expected)
{
    static tw_catalog catalog;
    catalog.count = 0;
    for (const char *word = machine; word; word = strchr(word, ' ') ? strchr(word, ' ') + 1 : NULL) {
        tw_device_info *device = &catalog.devices[catalog.count++];
        *device = (tw_device_info){.backend = word[0] == 'v' ? TW_VULKAN : TW_OPENCL,
                                   .is_cpu = word[1] == 'c',
                                   .uuid = {(uint8_t)word[2]}};
        snprintf(device->refusal, sizeof device->refusal, "%s", word[3] == '!' ? "it is broken" : "");
    }
    const tw_view view = {.catalog = &catalog, .backend = backend};
    char fates[16] = "";
    for (size_t i = 0; i < catalog.count; i++)
        fates[i] = "HLU"[tw_view_lists(&view, i) + tw_view_uses(&view, i)];
    assert_string_equal(fates, expected);
}

static void a_card_is_listed_once(void **state)
{
    (void)state;
    check("vg1 vg2 og1 og3", TW__BACKEND__ANY, "UUHU");
    check("vg1 vg2 og1 og3", TW__BACKEND__OPENCL, "HHUU");
    check("vg1 vg2 og1 og3", TW__BACKEND__VULKAN, "UUHH");
    check("og1 og1", TW__BACKEND__ANY, "UU");
}

static void a_failed_driver_gives_way(void **state)
{
    (void)state;
    check("vg1! og1", TW__BACKEND__ANY, "LU");
    check("vc1! oc2", TW__BACKEND__ANY, "LU");
    check("vg1! vc2", TW__BACKEND__ANY, "LU");
    check("vc1! oc2", TW__BACKEND__VULKAN, "LH");
}

static void the_cpu_serves_once_and_only_without_a_gpu(void **state)
{
    (void)state;
    check("vc1 oc2", TW__BACKEND__ANY, "UL");
    check("oc1 oc2", TW__BACKEND__ANY, "UU");
    check("vc1 og2 oc3", TW__BACKEND__ANY, "LUL");
    check("vg1 vc2 oc3", TW__BACKEND__OPENCL, "HHU");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_card_is_listed_once),
        cmocka_unit_test(a_failed_driver_gives_way),
        cmocka_unit_test(the_cpu_serves_once_and_only_without_a_gpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
