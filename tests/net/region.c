// Two copies of a region, written at both ends at once, come to agree.
#include "proto/net/region.h"

#include <unistd.h>

#include "proto/ring.h"
#include "tests/conformance/random.h"
#include "tests/host/unit.h"

enum {
    GRANULES = 8,
    BYTES = GRANULES * TW_GRANULE
};

static void open_exposed(tw_region *region)
{
    tw_error error;
    int memory = tw_memory_create("test", BYTES);
    assert_true(tw_region_open(region, memory, BYTES, &error));
    close(memory);
    tw_region_expose(region, 0, BYTES, true);
}

static size_t diff(tw_region *region, tw_patch patches[GRANULES])
{
    size_t count = 0;
    for (uint64_t offset = 0; offset < BYTES; offset += TW_GRANULE) {
        if (tw_region_changes(region, offset))
            tw_region_diff(region, offset, &patches[count++]);
    }
    return count;
}

static void patches_that_cross_lose_no_byte(void **state)
{
    (void)state;
    tw_region ends[2];
    open_exposed(&ends[0]);
    open_exposed(&ends[1]);
    uint8_t expected[BYTES] = {0};
    uint64_t random = 2;
    for (int round = 0; round < 500; round++) {
        uint64_t run = 1 + random_below(&random, 20); // of bytes that one end owns in this round
        for (uint64_t count = random_below(&random, round % 4 ? 8 : 4 * BYTES); count; count--) {
            uint64_t at = random_below(&random, BYTES);
            ends[at / run % 2].bytes[at] = expected[at] ^= (uint8_t)(1 << random_below(&random, 8));
        }
        tw_patch patches[2][GRANULES];
        size_t counts[] = {diff(&ends[0], patches[0]), diff(&ends[1], patches[1])};
        for (size_t end = 0; end < 2; end++) {
            for (const tw_patch *patch = patches[!end]; patch < patches[!end] + counts[!end]; patch++)
                tw_region_patch(&ends[end], patch->pointer, patch);
            assert_memory_equal(ends[end].bytes, expected, BYTES);
            assert_int_equal(diff(&ends[end], (tw_patch[GRANULES]){0}), 0);
        }
    }
    tw_region_close(&ends[0]);
    tw_region_close(&ends[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(patches_that_cross_lose_no_byte)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
