// Finding and unpacking PTX in containers that the test builds, whole and damaged.
#include <elf.h>
#include <lz4.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include "tests/conformance/random.h"
#include "tests/host/fuzz.h"
#include "tests/host/unit.h"
#include "translate/unpack.h"

enum {
    PTX = 1,
    CUBIN = 2,
    LTO = 8,
    LZ4 = 0x2000,
    ZSTD = 0x8000,
    SPECIFIC = 0x100000,
};

typedef struct file {
    uint8_t bytes[4096];
    size_t size;
} file;

static tw_error error;

static void store(file *out, size_t offset, uint64_t value, size_t size)
{
    memcpy(out->bytes + offset, &value, size);
}

static file empty_fatbin(void)
{
    return (file){{0x50, 0xed, 0x55, 0xba, 1, 0, 16}, 16};
}

static void add_entry(file *out, unsigned kind, unsigned target, unsigned flags, const void *data,
                      size_t size)
{
    size_t at = out->size, room = sizeof out->bytes - at - 64, packed = size;
    char *payload = (char *)out->bytes + at + 64;
    if (flags & ZSTD)
        packed = ZSTD_compress(payload, room, data, size, 1);
    else if (flags & LZ4)
        packed = (size_t)LZ4_compress_default(data, payload, (int)size, (int)room);
    else
        memcpy(payload, data, size);
    store(out, at, kind, 2);
    store(out, at + 4, 64, 4);
    store(out, at + 8, tw_align_up(packed, 8), 8);
    store(out, at + 16, packed, 4);
    store(out, at + 28, target, 4);
    store(out, at + 40, flags, 8);
    store(out, at + 56, size, 8);
    out->size += 64 + tw_align_up(packed, 8);
    store(out, 8, out->size - 16, 8);
}

static void add_text(file *out, unsigned target, unsigned flags, const char *text)
{
    add_entry(out, PTX, target, flags, text, strlen(text) + 1);
}

static file make_cubin(bool with_ptx)
{
    static const char names[] = "\0.text\0" TW_CUBIN_PTX_SECTION ".123", lines[] = "one\0two";
    const Elf64_Ehdr header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB},
                               .e_shoff = 64,
                               .e_shentsize = sizeof(Elf64_Shdr),
                               .e_shnum = 3,
                               .e_shstrndx = 1};
    const Elf64_Shdr sections[3] = {
        [1] = {.sh_type = SHT_STRTAB, .sh_offset = 256, .sh_size = sizeof names},
        [2] = {
            .sh_name = with_ptx ? 7 : 1, .sh_type = SHT_PROGBITS, .sh_offset = 320, .sh_size = sizeof lines}};
    file cubin = {.size = 320 + sizeof lines};
    memcpy(cubin.bytes, &header, sizeof header);
    memcpy(cubin.bytes + 64, sections, sizeof sections);
    memcpy(cubin.bytes + 256, names, sizeof names);
    memcpy(cubin.bytes + 320, lines, sizeof lines);
    return cubin;
}

// `expected` is the text, or NULL for a failure with `status`.
static void check(const file *image, size_t size, uint32_t capability, const char *expected, tw_status status)
{
    tw_code code;
    tw_texts texts = {0};
    bool found = tw_image_choose((tw_span){image->bytes, size}, capability, &code, &error) &&
                 tw_unpack(&texts, &code, &error);
    assert_int_equal(found ? TW_OK : error.status, status);
    if (found && expected) {
        assert_int_equal(texts.sources.count, 1);
        assert_string_equal(texts.sources.at[0].text, expected);
        assert_int_equal(texts.sources.at[0].size, strlen(expected));
    }
    tw_texts_free(&texts);
}

static file mixed_fatbin(void)
{
    file image = empty_fatbin(), cubin = make_cubin(true);
    add_entry(&image, CUBIN, 80, 0, cubin.bytes, cubin.size);
    add_text(&image, 120, 0, "for 120");
    add_text(&image, 90, SPECIFIC, "for 90a");
    add_text(&image, 90, LZ4, "for 90");
    add_text(&image, 75, ZSTD, "for 75");
    add_text(&image, 61, 0, "for 61");
    return image;
}

static void picks_the_highest_target_not_above_ours(void **state)
{
    (void)state;
    file image = mixed_fatbin();
    check(&image, image.size, 80, "for 75", TW_OK);
    check(&image, TW_UNKNOWN_SIZE, 75, "for 75", TW_OK);
    check(&image, image.size, 100, "for 90", TW_OK);
    check(&image, image.size, 50, "for 61", TW_OK);
}

static void finds_ptx_in_cubins(void **state)
{
    (void)state;
    for (int with_ptx = 0; with_ptx < 2; with_ptx++) {
        file cubin = make_cubin(with_ptx);
        tw_status status = with_ptx ? TW_OK : TW_NO_BINARY;
        check(&cubin, TW_UNKNOWN_SIZE, 80, "one\ntwo\n", status);
        for (unsigned flags = 0; flags <= ZSTD; flags += ZSTD) {
            file image = empty_fatbin();
            add_entry(&image, CUBIN, 90, flags, cubin.bytes, cubin.size);
            check(&image, image.size, 80, "one\ntwo\n", status);
        }
    }
}

static void walks_a_section_with_padding(void **state)
{
    (void)state;
    const file one = mixed_fatbin();
    const size_t second = one.size + 24;
    file both = one;
    memcpy(both.bytes + second, one.bytes, one.size);
    tw_span section = {both.bytes, second + one.size + 8}, fatbin = {0};
    for (size_t start = 0; start <= second; start += second) {
        assert_true(tw_fatbins_remain(&section) && tw_fatbin_take(&section, &fatbin, &error));
        assert_true(fatbin.bytes == both.bytes + start && fatbin.size == one.size);
    }
    assert_false(tw_fatbins_remain(&section));
    assert_false(tw_fatbin_take(&(tw_span){one.bytes, one.size - 1}, &fatbin, &error));
}

static void says_how_to_rebuild_machine_code(void **state)
{
    (void)state;
    file image = empty_fatbin();
    check(&image, image.size, 80, NULL, TW_NO_BINARY);
    add_entry(&image, LTO, 80, 0, "bitcode", 7);
    check(&image, image.size, 80, NULL, TW_NO_BINARY);
    assert_non_null(strstr(error.message, "code=compute_80"));
}

static void refuses_damage(void **state)
{
    (void)state;
    file image = mixed_fatbin(), cubin = make_cubin(true);
    for (size_t size = 4; size < image.size; size++)
        check(&image, size, 80, NULL, TW_INVALID_IMAGE);
    for (size_t size = 4; size < cubin.size; size++)
        check(&cubin, size, 80, NULL, TW_INVALID_IMAGE);
    for (unsigned flags = LZ4; flags <= ZSTD; flags += ZSTD - LZ4) {
        const uint64_t wrong_sizes[] = {3, (uint64_t)TW_MAX_PTX_BYTES + 1, UINT64_MAX};
        for (size_t i = 0; i < TW_COUNT(wrong_sizes); i++) {
            image = empty_fatbin();
            add_text(&image, 80, flags, "longer than three bytes");
            store(&image, 16 + 56, wrong_sizes[i], 8);
            check(&image, image.size, 80, NULL, TW_INVALID_IMAGE);
        }
    }
}

// The fuzz target aborts on a result outside the input, and an exact copy lets ASan see any other overrun.
static void stays_inside_mutated_images(void **state)
{
    (void)state;
    const file originals[] = {mixed_fatbin(), make_cubin(true)};
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        const file *original = &originals[round % 2];
        uint8_t *bytes = memcpy(malloc(original->size), original->bytes, original->size);
        for (int i = 0; i < 3; i++) {
            uint8_t value = (uint8_t)random_next(&seed);
            bytes[random_below(&seed, original->size)] = value;
        }
        assert_int_equal(LLVMFuzzerTestOneInput(bytes, original->size), 0);
        free(bytes);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(picks_the_highest_target_not_above_ours),
        cmocka_unit_test(finds_ptx_in_cubins),
        cmocka_unit_test(walks_a_section_with_padding),
        cmocka_unit_test(says_how_to_rebuild_machine_code),
        cmocka_unit_test(refuses_damage),
        cmocka_unit_test(stays_inside_mutated_images),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
