// The sub-allocator, against a map of who owns each unit.
#include "client_libcuda/heap.h"

#include "tests/conformance/random.h"
#include "tests/host/unit.h"

enum {
    UNIT = 512,
    RANGE_UNITS = 2048,
    RANGES = 3,
    UNITS = RANGES * RANGE_UNITS,
    BASE = 1 << 30,
    SLOTS = 300,
};

static tw_block *owners[UNITS];

static void set_owner(const tw_block *block, const tw_block *expected, tw_block *owner)
{
    uint64_t first = (block->start - BASE) / UNIT, end = first + block->size / UNIT;
    // The ranges touch, and a block must still stay inside its own.
    assert_int_equal(first / RANGE_UNITS, (end - 1) / RANGE_UNITS);
    assert_ptr_equal(block->segment, &owners[first / RANGE_UNITS]);
    for (uint64_t unit = first; unit < end; unit++) {
        assert_ptr_equal(owners[unit], expected);
        owners[unit] = owner;
    }
}

static uint64_t longest_gap(void)
{
    uint64_t longest = 0;
    for (uint64_t unit = 0, gap = 0; unit < UNITS; unit++) {
        gap = owners[unit] ? 0 : unit % RANGE_UNITS ? gap + 1 : 1;
        longest = gap > longest ? gap : longest;
    }
    return longest * UNIT;
}

static void toggle(tw_heap *heap, tw_block **slot, uint64_t size)
{
    if (*slot) {
        set_owner(*slot, *slot, NULL);
        tw_heap_give(heap, *slot);
        *slot = NULL;
    } else if ((*slot = tw_heap_fit(heap, size))) {
        assert_ptr_equal(tw_heap_take(heap, *slot, size), *slot);
        assert_int_equal((*slot)->size, size);
        set_owner(*slot, NULL, *slot);
    } else {
        // Only a gap in the size's own bin can be missed.
        assert_true(longest_gap() < size + size / 4);
    }
}

static void blocks_never_overlap_and_join_again(void **state)
{
    (void)state;
    tw_heap heap = {0};
    for (uint64_t i = 0; i < RANGES; i++)
        assert_non_null(tw_heap_add(&heap, BASE + i * RANGE_UNITS * UNIT, RANGE_UNITS * UNIT, &owners[i]));
    tw_block *slots[SLOTS] = {0};
    uint64_t seed = 1;
    for (int step = 0; step < 20000; step++) {
        uint64_t units = 1 + random_below(&seed, step % 8 ? 20 : 600);
        toggle(&heap, &slots[random_below(&seed, SLOTS)], units * UNIT);
        uint64_t offset = random_below(&seed, UNITS * UNIT);
        assert_ptr_equal(tw_heap_find(&heap, BASE + offset), owners[offset / UNIT]);
    }
    for (size_t i = 0; i < SLOTS; i++) {
        if (slots[i])
            toggle(&heap, &slots[i], 0);
    }
    for (int i = 0; i < RANGES; i++) {
        tw_block *range = tw_heap_idle_range(&heap);
        assert_int_equal(range->size, RANGE_UNITS * UNIT);
        tw_heap_remove(range);
    }
    assert_null(tw_heap_fit(&heap, 1));
}

static void finds_exact_bounds_and_clears(void **state)
{
    (void)state;
    tw_heap heap = {0};
    tw_block *tiny = tw_heap_take(&heap, tw_heap_add(&heap, 100, 1, NULL), 1);
    tw_block *huge = tw_heap_take(&heap, tw_heap_add(&heap, 101, (uint64_t)1 << 40, NULL), (uint64_t)1 << 39);
    assert_null(tw_heap_find(&heap, 99));
    assert_ptr_equal(tw_heap_find(&heap, 100), tiny);
    assert_ptr_equal(tw_heap_find(&heap, 101), huge);
    assert_null(tw_heap_find(&heap, 101 + ((uint64_t)1 << 39)));
    assert_null(tw_heap_idle_range(&heap));
    assert_null(tw_heap_fit(&heap, UINT64_MAX));
    tw_heap_clear(&heap);
    assert_null(tw_heap_find(&heap, 100));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_never_overlap_and_join_again),
        cmocka_unit_test(finds_exact_bounds_and_clears),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
