// Stamped words leave in the order of their stamps, and only once what they announce has been read.
#include "proto/net/flags.h"

#include <string.h>

#include "tests/conformance/random.h"
#include "tests/host/unit.h"

enum {
    POINTER = 1 << 30,
    HALVES = TW_GRANULE / sizeof(uint32_t),
};

static tw_board board;
static tw_flags flags;
static uint32_t next_stamp;

static int clear(void **state)
{
    (void)state;
    memset(&board, 0, sizeof board);
    memset(&flags, 0, sizeof flags);
    board.is_used = true;
    flags.board = &board;
    next_stamp = UINT32_MAX - 20; // so that they wrap round
    return 0;
}

static void stamp(tw_stamp_kind kind, uint64_t half, uint64_t bytes)
{
    uint64_t pointer = POINTER + half * sizeof(uint32_t);
    board.stamps[kind][tw_stamp_slot(pointer)] = (uint64_t)next_stamp++ << 32 | tw_stamp_tag(pointer, bytes);
}

// True if it was diverted.
static bool change(uint64_t half, uint32_t value)
{
    tw_patch patch = {.pointer = POINTER + half / HALVES * TW_GRANULE};
    size_t word = half % HALVES / 2;
    patch.words[word] = (uint64_t)value << half % 2 * 32;
    patch.masks[word] = (uint8_t)(0xf << half % 2 * 4);
    tw_flags_divert(&flags, &patch, (uint64_t)1 << word);
    return !patch.masks[word];
}

static void expect(size_t index, uint64_t half, uint32_t value)
{
    assert_true(index < flags.ready_count);
    assert_int_equal(flags.ready[index].pointer, POINTER + half / 2 * sizeof(uint64_t));
    assert_int_equal(flags.ready[index].mask, 0xf << half % 2 * 4);
    assert_int_equal(flags.ready[index].word >> half % 2 * 32, value);
}

static void words_leave_in_the_order_of_their_stamps(void **state)
{
    (void)state;
    uint64_t halves[1000], random = 3;
    for (size_t i = 0; i < 1000; i++) {
        size_t other = random_below(&random, i + 1);
        halves[i] = other < i ? halves[other] : 0;
        halves[other] = i;
    }
    for (size_t i = 0; i < 1000; i++)
        stamp(one_in(&random, 2) ? TW_RELEASED : TW_SHOWN, halves[i], sizeof(uint32_t));
    for (uint32_t half = 0; half < 1100; half++)
        assert_int_equal(change(half, half), half < 1000);
    assert_false(change(TW_STAMP_SLOTS, 1));
    tw_flags_release(&flags, true);
    for (size_t i = 0; i < 1000; i++)
        expect(i, halves[i], (uint32_t)halves[i]);
    assert_int_equal(flags.count, 0);
}

static void a_restless_flag_leaves_as_the_round_before_saw_it(void **state)
{
    (void)state;
    stamp(TW_SHOWN, 9, sizeof(uint32_t));
    stamp(TW_RELEASED, 0, sizeof(uint32_t));
    assert_true(change(0, 100));
    // This round finds the data that the first had passed, and a newer flag.
    tw_flags_begin_round(&flags);
    stamp(TW_RELEASED, 0, sizeof(uint32_t));
    stamp(TW_RELEASED, 5, sizeof(uint32_t));
    assert_true(change(0, 200) && change(5, 1) && change(9, 42));
    tw_flags_release(&flags, false);
    assert_int_equal(flags.ready_count, 2);
    expect(0, 9, 42);
    expect(1, 0, 100);

    flags.ready_count = 0;
    tw_flags_begin_round(&flags);
    tw_flags_release(&flags, false);
    expect(0, 0, 200);
    expect(1, 5, 1);
}

static void a_waiting_word_that_loses_its_stamp_keeps_its_last_value(void **state)
{
    (void)state;
    stamp(TW_SHOWN, 3, sizeof(uint32_t));
    assert_true(change(3, 1));
    stamp(TW_SHOWN, 3 + TW_STAMP_SLOTS, sizeof(uint32_t));
    assert_true(change(3, 2));
    tw_flags_release(&flags, true);
    assert_int_equal(flags.ready_count, 1);
    expect(0, 3, 2);
}

static void a_wide_flag_lands_whole(void **state)
{
    (void)state;
    stamp(TW_RELEASED, 2, sizeof(uint64_t));
    tw_patch patch = {.pointer = POINTER, .masks[1] = 0x1f, .words[1] = (uint64_t)1 << 32};
    tw_flags_divert(&flags, &patch, 2);
    stamp(TW_RELEASED, 2, sizeof(uint64_t));
    patch.masks[1] = 1;
    patch.words[1] += 7;
    tw_flags_divert(&flags, &patch, 2);
    tw_flags_release(&flags, true);
    assert_int_equal(flags.ready_count, 1);
    assert_int_equal(flags.ready[0].mask, 0x1f);
    assert_int_equal(flags.ready[0].word, patch.words[1]);
}

static void old_data_makes_room_before_an_old_flag_does(void **state)
{
    (void)state;
    uint32_t count = 0;
    for (; !tw_flags_are_crowded(&flags); count++) {
        stamp(count == 100 ? TW_RELEASED : TW_SHOWN, count, sizeof(uint32_t));
        assert_true(change(count, count));
    }
    tw_flags_shed(&flags);
    assert_false(tw_flags_are_crowded(&flags));
    assert_int_equal(flags.ready_count + flags.count, count);
    expect(100, 101, 101);
    flags.ready_count = 0;
    tw_flags_release(&flags, true);
    expect(0, 100, 100);
}

static void forged_stamps_make_room_too(void **state)
{
    (void)state;
    for (uint32_t half = 0; !tw_flags_are_crowded(&flags); half++) {
        next_stamp = 7;
        stamp(TW_RELEASED, half, sizeof(uint32_t));
        assert_true(change(half, 1));
    }
    tw_flags_shed(&flags);
    assert_int_equal(flags.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(words_leave_in_the_order_of_their_stamps, clear),
        cmocka_unit_test_setup(a_restless_flag_leaves_as_the_round_before_saw_it, clear),
        cmocka_unit_test_setup(a_waiting_word_that_loses_its_stamp_keeps_its_last_value, clear),
        cmocka_unit_test_setup(a_wide_flag_lands_whole, clear),
        cmocka_unit_test_setup(old_data_makes_room_before_an_old_flag_does, clear),
        cmocka_unit_test_setup(forged_stamps_make_room_too, clear),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
