// Copies, fills and writes, held against the same operations on the host.
#include <string.h>

#include "tests/device/harness.h"

enum {
    AREA_BYTES = 1 << 20
};

// Two of device memory and two of host memory.
static struct area {
    uint64_t pointer;
    uint8_t expected[AREA_BYTES];
} areas[4];

static void make_areas(void)
{
    for (size_t i = 0; i < TW_COUNT(areas); i++) {
        for (size_t j = 0; j < AREA_BYTES; j++)
            areas[i].expected[j] = (uint8_t)random_below(256);
        host_memory host = import_pages(AREA_BYTES);
        memcpy(host.bytes, areas[i].expected, AREA_BYTES);
        areas[i].pointer = i < 2 ? allocate(AREA_BYTES) : host.pointer;
        if (i < 2)
            copy_bytes(0, areas[i].pointer, host.pointer, AREA_BYTES);
    }
}

static void check_areas(void)
{
    for (size_t i = 0; i < TW_COUNT(areas); i++)
        assert_memory_equal(download(areas[i].pointer, AREA_BYTES), areas[i].expected, AREA_BYTES);
}

typedef struct shape {
    uint32_t unit, width, height;
} shape;

// Single rows, a few rows, and more rows than are worth a command each.
static shape random_shape(uint32_t least_unit)
{
    static const uint32_t units[] = {1, 2, 4, 16}, widths[] = {12, 600, 20000}, heights[] = {1, 1, 6, 1500};
    uint32_t unit = units[random_below(4)], height = heights[random_below(4)];
    uint32_t width = widths[random_below(height > 100 ? 2 : 3)];
    unit = TW_MAX(unit, least_unit);
    return (shape){unit, (random_below(width) / unit + 1) * unit, height};
}

static uint32_t random_pitch(shape s)
{
    return s.width + random_below(3) * s.unit;
}

static uint32_t random_offset(shape s, uint32_t pitch)
{
    return random_below(AREA_BYTES - s.height * pitch) / s.unit * s.unit;
}

static void random_copy(uint32_t stream)
{
    shape s = random_shape(1);
    size_t index = random_below(4);
    struct area *to = &areas[index], *from = &areas[(index + 1 + random_below(3)) % 4];
    uint32_t to_pitch = random_pitch(s), from_pitch = random_pitch(s);
    uint32_t to_offset = random_offset(s, to_pitch), from_offset = random_offset(s, from_pitch);
    tw_copy copy = {
        to->pointer + to_offset, to_pitch, from->pointer + from_offset, from_pitch, s.width, s.height};
    assert_ok(tw_context_copy(context, stream, &copy, &error));
    for (size_t y = 0; y < s.height; y++)
        memcpy(to->expected + to_offset + y * to_pitch, from->expected + from_offset + y * from_pitch,
               s.width);
}

static void random_fill(uint32_t stream)
{
    uint32_t element = 1U << random_below(3), value = random_below(UINT32_MAX);
    shape s = random_shape(element);
    struct area *to = &areas[random_below(4)];
    uint32_t pitch = random_pitch(s), offset = random_offset(s, pitch);
    tw_fill fill = {to->pointer + offset, pitch, s.width / element, s.height, value, element};
    assert_ok(tw_context_fill(context, stream, &fill, &error));
    for (size_t y = 0; y < s.height; y++)
        for (size_t x = 0; x < s.width; x += element)
            memcpy(to->expected + offset + y * pitch + x, &value, element);
}

static void random_write(uint32_t stream)
{
    static uint8_t bytes[TW_MAX_INLINE_WRITE];
    shape s = {.unit = random_below(2) ? 1 : 4, .height = 1};
    uint32_t size = random_below(8) ? random_below(2000) * s.unit : sizeof bytes;
    struct area *to = &areas[random_below(4)];
    uint32_t offset = random_offset(s, size);
    for (size_t i = 0; i < size; i++)
        bytes[i] = to->expected[offset + i] = (uint8_t)random_below(256);
    assert_ok(tw_context_write(context, stream, to->pointer + offset, bytes, size, &error));
}

static void run_at_random(void (*operation)(uint32_t), int count)
{
    make_areas();
    // Checked in rounds, since later operations cover the traces of earlier ones.
    for (int round = 0; round < 6; round++) {
        for (int i = 0; i < count; i++)
            operation(5);
        check_areas();
    }
}

static void copies_of_any_shape(void **state)
{
    (void)state;
    run_at_random(random_copy, 15);
}

static void fills_of_any_shape(void **state)
{
    (void)state;
    run_at_random(random_fill, 15);
}

static void writes_of_any_size(void **state)
{
    (void)state;
    run_at_random(random_write, 100);
}

// Stream 0 and tw_context_order each stand between the other streams.
static void streams_are_ordered_where_promised(void **state)
{
    (void)state;
    make_areas();
    uint32_t stream = 0;
    for (int i = 0; i < 300; i++) {
        uint32_t next = random_below(4);
        if (next && stream && next != stream)
            tw_context_order(context, 0, UINT64_MAX);
        stream = next;
        uint32_t to = random_below(4), from = (to + 1 + random_below(3)) % 4, shift = 1 + random_below(9);
        copy_bytes(stream, areas[to].pointer, areas[from].pointer + shift, 60000);
        memcpy(areas[to].expected, areas[from].expected + shift, 60000);
    }
    check_areas();
}

static void many_streams_run_side_by_side(void **state)
{
    (void)state;
    make_areas();
    for (uint32_t i = 0; i < 200; i++) {
        uint32_t offset = i % 100 * 64, step = i / 100;
        copy_bytes(1 + i % 100, areas[step + 1].pointer + offset, areas[step].pointer + offset, 64);
        memcpy(areas[step + 1].expected + offset, areas[step].expected + offset, 64);
    }
    check_areas();
}

static void overlapping_copies_move_the_old_bytes(void **state)
{
    (void)state;
    enum {
        WORDS = 5 << 20
    }; // more than goes through the scratch memory at once
    host_memory host = import_pages(WORDS * 4);
    uint32_t *words = (uint32_t *)host.bytes;
    for (uint32_t i = 0; i < WORDS; i++)
        words[i] = i;
    uint64_t pointer = allocate(WORDS * 4 + 12);
    copy_bytes(1, pointer, host.pointer, WORDS * 4);
    copy_bytes(1, pointer + 12, pointer, WORDS * 4);
    copy_bytes(1, pointer + 12, pointer + 12, WORDS * 4);
    copy_bytes(1, pointer + 5, pointer + 12, WORDS * 4);
    assert_memory_equal(download(pointer + 5, WORDS * 4), words, WORDS * 4);
}

static void long_copies_with_ragged_ends(void **state)
{
    (void)state;
    const struct {
        size_t to, from;
        uint32_t to_offset, from_offset, size;
    } cases[] = {{0, 1, 0, 0, 300001},
                 {1, 0, 300005, 21, 299999},
                 {0, 1, 600001, 2, 300000},
                 {2, 1, 3, 19, 900013},
                 {1, 3, 700000, 16, 270015}};
    make_areas();
    for (size_t i = 0; i < TW_COUNT(cases); i++) {
        struct area *to = &areas[cases[i].to], *from = &areas[cases[i].from];
        copy_bytes(1, to->pointer + cases[i].to_offset, from->pointer + cases[i].from_offset, cases[i].size);
        memcpy(to->expected + cases[i].to_offset, from->expected + cases[i].from_offset, cases[i].size);
    }
    check_areas();
}

static void more_rows_than_a_grid_has(void **state)
{
    (void)state;
    enum {
        ROWS = 2200000
    };
    if (device.is_cpu && !device.maps_host_memory)
        skip(); // all memory is the host's then, so no kernel is used
    uint64_t pointer = allocate(ROWS * 8);
    assert_ok(tw_context_fill(context, 0, &(tw_fill){pointer, 8, 1, ROWS, 0x11223344, 4}, &error));
    assert_ok(tw_context_copy(context, 0, &(tw_copy){pointer + 4, 8, pointer, 8, 4, ROWS - 1}, &error));
    const uint32_t *words = download(pointer, ROWS * 8);
    size_t filled = 0;
    while (words[filled] == 0x11223344)
        filled++;
    assert_int_equal(filled, 2 * ROWS - 1);
    assert_int_equal(words[filled], 0);
}

static void bad_copies_are_refused(void **state)
{
    (void)state;
    uint64_t a = allocate(1000), b = allocate(1000);
    const struct {
        tw_copy copy;
        const char *words;
    } cases[] = {
        {{0, 0, b, 0, 1, 1}, "destination, 0, is not in"},
        {{a, 0, b + 1000, 0, 1, 1}, "is not in"},
        {{a + 1, 0, b, 0, 1000, 1}, "999 bytes to the end"},
        {{a, 0, b, 0, UINT64_MAX, 1}, "too few"},
        {{a, 100, b, 100, 100, 11}, "too few"},
        {{a, 10, b, 9, 10, 2}, "source has a pitch of 9"},
        {{a, 0, b, 0, 1, UINT64_MAX}, "pitch of 0"},
        {{a, (uint64_t)1 << 63, b, 1, 1, 3}, "too few"},
        {{a, 4, b, 4, 4, ((uint64_t)1 << 62) + 1}, "too few"},
    };
    for (size_t i = 0; i < TW_COUNT(cases); i++)
        assert_refused(tw_context_copy(context, 0, &cases[i].copy, &error), TW_INVALID_VALUE, cases[i].words);
    assert_ok(tw_context_copy(context, 0, &(tw_copy){a, 333, b, 999, 1, 2}, &error));
    assert_ok(tw_context_copy(context, 0, &(tw_copy){.height = 5}, &error));
    synchronize();
}

static void bad_fills_and_writes_are_refused(void **state)
{
    (void)state;
    uint64_t a = allocate(1000);
    const struct {
        tw_fill fill;
        const char *words;
    } cases[] = {
        {{a, 0, 1, 1, 0, 3}, "1, 2 or 4"},          {{a, 0, 1, 1, 0, 0}, "1, 2 or 4"},
        {{a + 1, 0, 1, 1, 0, 2}, "multiples of 2"}, {{a, 6, 1, 2, 0, 4}, "multiples of 4"},
        {{a, 0, 251, 1, 0, 4}, "too few"},          {{a, 0, ((uint64_t)1 << 62) + 1, 1, 0, 4}, "too few"},
        {{a - WINDOW, 0, 1, 1, 0, 1}, "is not in"},
    };
    for (size_t i = 0; i < TW_COUNT(cases); i++)
        assert_refused(tw_context_fill(context, 0, &cases[i].fill, &error), TW_INVALID_VALUE, cases[i].words);
    static const char bytes[TW_MAX_INLINE_WRITE + 1];
    assert_refused(tw_context_write(context, 0, a, bytes, 1001, &error), TW_INVALID_VALUE, "too few");
    assert_refused(tw_context_write(context, 0, a, bytes, sizeof bytes, &error), TW_INVALID_VALUE,
                   "at most 65536");
    assert_memory_equal(download(a, 1000), bytes, 1000);
}

int test_transfers(void)
{
    const struct CMUnitTest transfers[] = {
        device_test(copies_of_any_shape),
        device_test(fills_of_any_shape),
        device_test(writes_of_any_size),
        device_test(streams_are_ordered_where_promised),
        device_test(many_streams_run_side_by_side),
        device_test(overlapping_copies_move_the_old_bytes),
        device_test(long_copies_with_ragged_ends),
        device_test(more_rows_than_a_grid_has),
        device_test(bad_copies_are_refused),
        device_test(bad_fills_and_writes_are_refused),
    };
    return cmocka_run_group_tests(transfers, NULL, NULL);
}
