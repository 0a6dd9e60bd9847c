// Addresses and key files, as people really write them.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/address.h"
#include "tests/host/unit.h"

#define KEY "00112233445566778899aabbccddeeff00112233445566778899AABBCCDDEEFF"
#define ALICE "telewarp://alice:" KEY

static char folder[] = "/tmp/telewarp-address-XXXXXX";

static const char *write_file(const char *name, const char *text)
{
    static char item[128];
    snprintf(item, sizeof item, "file:%s/%s", folder, name);
    FILE *file = fopen(item + strlen("file:"), "w");
    assert_true(file && fputs(text, file) >= 0 && !fclose(file));
    return item;
}

static void expect_labels(const char *list, const char *expected)
{
    tw_servers servers;
    tw_error error;
    char labels[1024] = "";
    assert_true(tw_servers_parse(list, &servers, &error));
    for (size_t i = 0; i < servers.count; i++)
        snprintf(labels + strlen(labels), sizeof labels - strlen(labels), "<%.200s>",
                 tw_server_label(servers.urls[i]).text);
    assert_string_equal(labels, expected);
    tw_servers_free(&servers);
}

static void lists_are_read(void **state)
{
    (void)state;
    expect_labels(ALICE "@box:1", "<telewarp://alice@box:1>");
    expect_labels(" TELEWARP://a@b.org:" KEY "@[fe80::1%eth0]/\r\n",
                  "<telewarp://a@b.org@[fe80::1%eth0]:7463>");
    expect_labels("unix:/a,b, " ALICE "@10.0.0.1:2 ,unix:/c,",
                  "<unix:/a,b><telewarp://alice@10.0.0.1:2><unix:/c>");
    const char *item =
        write_file("list", "\xef\xbb\xbf# ours, unix:/no\r\n\r\n  " ALICE "@a:1  \r\nunix:/b, unix:/c");
    expect_labels(item, "<telewarp://alice@a:1><unix:/b><unix:/c>");
    unlink(item + strlen("file:"));
}

static void errors_never_repeat_a_key(void **state)
{
    (void)state;
    static const char *const lists[] = {
        "",
        ",",
        KEY,
        "telewarp:/alice:" KEY "@box",
        "telewarp://" KEY "@box:1",
        ALICE,
        ALICE "@",
        ALICE "0@box",
        ALICE "@box:65536",
        ALICE "@box:",
        ALICE "@::1",
        ALICE "@[::1",
        ALICE "@a:1x",
        "telewarp://../a:" KEY "@a",
        "file:/nowhere",
    };
    for (size_t i = 0; i < TW_COUNT(lists); i++) {
        tw_servers servers;
        tw_error error;
        assert_false(tw_servers_parse(lists[i], &servers, &error));
        assert_int_equal(error.status, TW_NO_DEVICE);
        assert_null(strstr(error.message, "00112233"));
        tw_servers_free(&servers);
    }
}

// Every later release must go on reading these.
static void key_files_of_format_1_are_read(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        tw_status status;
    } files[] = {
        {"telewarp-key 1\n" KEY "\n", TW_OK},
        {"\xef\xbb\xbftelewarp-key 1 \r\n " KEY, TW_OK},
        {"telewarp-key 2\n" KEY "\n", TW_INVALID_IMAGE},
        {"telewarp-key 1" KEY, TW_INVALID_IMAGE},
        {"telewarp-key 1\n" KEY "0", TW_INVALID_IMAGE},
        {"", TW_INVALID_IMAGE},
    };
    uint8_t key[TW_KEY_BYTES];
    tw_error error;
    for (size_t i = 0; i < TW_COUNT(files); i++) {
        write_file("bob.key", files[i].text);
        assert_int_equal(tw_key_read(folder, "bob", key, &error) ? TW_OK : error.status, files[i].status);
        assert_true(files[i].status || !strcasecmp(tw_key_format(key).text, KEY));
    }
    assert_true(tw_key_remove(folder, "bob", &error));
    assert_false(tw_key_read(folder, "bob", key, &error));
    assert_int_equal(error.status, TW_NOT_FOUND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(lists_are_read),
                                       cmocka_unit_test(errors_never_repeat_a_key),
                                       cmocka_unit_test(key_files_of_format_1_are_read)};
    return !mkdtemp(folder) || cmocka_run_group_tests(tests, NULL, NULL) || rmdir(folder);
}
