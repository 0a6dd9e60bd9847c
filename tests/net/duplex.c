// Chunks that overtake each other, or are lost with their connections, still give each byte once and in
// order.
#include "proto/net/duplex.h"

#include <string.h>

#include "tests/conformance/random.h"
#include "tests/host/unit.h"

enum {
    STRANDS = 5,
    STEPS = 6000
};

typedef struct flight {
    uint64_t offset;
    tw_span bytes;
} flight;

static tw_duplex sender, receiver;

static void write_words(size_t size)
{
    uint8_t *room = tw_duplex_room(&sender, size);
    for (uint64_t at = 0; room && at < size; at += sizeof at)
        memcpy(room + at, &(uint64_t){sender.written + at}, sizeof at);
    sender.written += room ? size : 0;
}

static void deliver(flight *chunk)
{
    uint8_t *place = tw_duplex_place(&receiver, chunk->offset, chunk->bytes.size);
    assert_non_null(place);
    memcpy(place, chunk->bytes.bytes, chunk->bytes.size);
    assert_true(tw_duplex_arrived(&receiver, chunk->offset, chunk->bytes.size));
    chunk->bytes.size = 0;
}

static void consume(void)
{
    tw_span unread = tw_duplex_unread(&receiver);
    for (uint64_t at = 0; at < unread.size; at += sizeof at) {
        if (memcmp(unread.bytes + at, &(uint64_t){receiver.consumed + at}, sizeof at) != 0)
            fail_msg("a wrong word at %zu", (size_t)(receiver.consumed + at));
    }
    receiver.consumed += unread.size;
    assert_true(tw_duplex_acknowledge(&sender, receiver.consumed));
}

static void each_byte_arrives_once(void **state)
{
    (void)state;
    flight strands[STRANDS] = {0};
    uint64_t random = 1;
    for (int step = 0; step < STEPS; step++) {
        uint64_t choice = random_below(&random, 100);
        flight *strand = &strands[random_below(&random, STRANDS)];
        if (choice < 30) {
            write_words(8 * random_below(&random, choice % 2 ? 10 : 30000));
        } else if (choice < 98 && strand->bytes.size) {
            deliver(strand);
        } else if (choice < 98) {
            strand->bytes =
                tw_duplex_claim(&sender, strand == strands ? 1 : TW_SMALLEST_BULK, &strand->offset);
        } else if (choice == 98) {
            consume();
        } else {
            memset(strands, 0, sizeof strands);
            assert_true(tw_duplex_resume(&sender, receiver.received) && tw_duplex_resume(&receiver, 0));
        }
    }
    assert_true(receiver.consumed > 4 * TW_DUPLEX_BYTES);
}

static void impossible_numbers_are_refused(void **state)
{
    (void)state;
    assert_false(tw_duplex_acknowledge(&sender, sender.written + 1));
    assert_false(tw_duplex_resume(&sender, sender.written + 1));
    assert_false(tw_duplex_resume(&sender, sender.acknowledged - 1));
    assert_null(tw_duplex_place(&receiver, receiver.received - 1, 8));
    assert_null(tw_duplex_place(&receiver, receiver.consumed + TW_DUPLEX_BYTES - 7, 8));
    assert_null(tw_duplex_place(&receiver, UINT64_MAX, 8));
    assert_null(tw_duplex_place(&receiver, receiver.received, TW_LARGEST_CHUNK + 1));
    assert_true(tw_duplex_resume(&receiver, 0));
    for (uint64_t i = 0; i <= TW_MAX_ISLANDS; i++)
        assert_int_equal(tw_duplex_arrived(&receiver, receiver.received + 2 * i + 1, 1), i < TW_MAX_ISLANDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_byte_arrives_once),
                                       cmocka_unit_test(impossible_numbers_are_refused)};
    tw_error error;
    return !tw_duplex_open(&sender, &error) || !tw_duplex_open(&receiver, &error) ||
           cmocka_run_group_tests(tests, NULL, NULL);
}
