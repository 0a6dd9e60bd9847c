// The cache's files: damage, the size limit and the order of eviction.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/device/cache.h"
#include "tests/device/files.h"
#include "tests/device/harness.h"

enum {
    LIMIT = 16000
};

static char path[PATH_MAX];
static tw_cache cache;
static char filler[LIMIT] = "binary";

static int open_cache(void **state)
{
    (void)state;
    int failed = make_folder(path);
    tw_cache_open(&cache, path, LIMIT);
    return failed;
}

static int remove_cache(void **state)
{
    (void)state;
    tw_cache_close(&cache);
    return remove_folder(path);
}

static void put(uint64_t number, size_t size)
{
    const tw_text parts[] = {
        {.bytes = (char *)&number, .size = sizeof number}, {0}, {.bytes = filler, .size = size}};
    tw_cache_put(&cache, (tw_key){number, 0}, parts, TW_COUNT(parts));
}

// What is found is also right.
static bool has(uint64_t number)
{
    tw_text parts[3] = {0};
    bool found = tw_cache_get(&cache, (tw_key){number, 0}, parts, TW_COUNT(parts));
    if (found) {
        assert_memory_equal(parts[0].bytes, &number, sizeof number);
        assert_int_equal(parts[1].size, 0);
        assert_string_equal(parts[2].bytes, "binary");
    }
    for (size_t i = 0; i < TW_COUNT(parts); i++)
        free(parts[i].bytes);
    return found;
}

static void any_damage_is_a_miss(void **state)
{
    (void)state;
    assert_false(has(1));
    put(1, 6);
    files entry = find_files(path, "*");
    assert_int_equal(entry.count, 1);
    for (uint64_t offset = 0; offset < entry.bytes; offset++) {
        damage(entry.first, offset);
        assert_false(has(1));
        damage(entry.first, offset);
        assert_true(has(1));
    }
    for (uint64_t size = 0; size < entry.bytes + 3; size++) {
        put(1, 6);
        assert_int_equal(truncate(entry.first, (off_t)size), 0);
        assert_int_equal(has(1), size == entry.bytes);
    }
}

static void an_entry_under_another_name_is_a_miss(void **state)
{
    (void)state;
    put(1, 6);
    put(2, 6);
    assert_int_equal(rename(find_files(path, "*1.twk").first, find_files(path, "*2.twk").first), 0);
    assert_false(has(2));
}

static void the_least_recently_used_entries_go(void **state)
{
    (void)state;
    for (uint64_t number = 1; number <= 3; number++) {
        put(number, LIMIT / 4);
        char pattern[] = {'*', (char)('0' + number), '.', '*', 0};
        const struct timespec long_ago[2] = {{(time_t)number, 0}, {(time_t)number, 0}};
        assert_int_equal(utimensat(AT_FDCWD, find_files(path, pattern).first, long_ago, 0), 0);
    }
    assert_true(has(1));
    put(4, LIMIT / 4);
    assert_true(has(1) && !has(2) && has(3) && has(4));
}

static void the_limit_holds_and_spares_other_files(void **state)
{
    (void)state;
    close(openat(cache.folder, "notes.txt", O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    for (uint64_t number = 0; number < 300; number++) {
        put(number, 6 + number * 7919 % 700);
        assert_true(has(number));
        assert_in_range(find_files(path, "*").bytes, 1, LIMIT);
    }
    assert_true(find_files(path, "*").bytes > LIMIT / 2);
    put(1000, LIMIT);
    assert_false(has(1000));
    assert_int_equal(find_files(path, "notes.txt").count, 1);
}

static void a_cache_without_a_folder_keeps_nothing(void **state)
{
    (void)state;
    put(1, 6);
    tw_cache_close(&cache);
    tw_cache_open(&cache, find_files(path, "*").first, LIMIT);
    put(1, 6);
    assert_false(has(1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(any_damage_is_a_miss, open_cache, remove_cache),
        cmocka_unit_test_setup_teardown(an_entry_under_another_name_is_a_miss, open_cache, remove_cache),
        cmocka_unit_test_setup_teardown(the_least_recently_used_entries_go, open_cache, remove_cache),
        cmocka_unit_test_setup_teardown(the_limit_holds_and_spares_other_files, open_cache, remove_cache),
        cmocka_unit_test_setup_teardown(a_cache_without_a_folder_keeps_nothing, open_cache, remove_cache),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
