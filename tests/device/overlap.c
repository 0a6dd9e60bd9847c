// Copies in lanes of their own, and tapes: the order that they keep, whatever overlaps.
#include <stdlib.h>
#include <string.h>

#include "server/device/internal.h"
#include "tests/device/harness.h"

enum {
    WORDS = 1 << 18, // enough for a lane
    BYTES = 4 * WORDS,
    STREAMS = 3,
};

// Takes more parameters than any device has room for beside the header.
static const char triple[] = PTX ".entry k(.param .u64 at, .param .align 4 .b8 more[3000])\n{\n"
                                 ".reg .b32 %a, %b, %c; .reg .b64 %o;\n"
                                 "mov.u32 %a, %ctaid.x; mov.u32 %b, %tid.x; mad.lo.u32 %a, %a, 256, %b;\n"
                                 "ld.param.u64 %o, [at]; mad.wide.u32 %o, %a, 4, %o;\n"
                                 "ld.param.u32 %c, [more + 2996];\n"
                                 "ld.global.u32 %a, [%o]; mad.lo.u32 %a, %a, 3, %c; st.global.u32 [%o], %a;\n"
                                 "ret;\n}\n";

static void run_triple(tw_program *program, uint32_t stream, uint64_t at, uint32_t addend)
{
    struct {
        uint64_t at;
        uint32_t more[750];
    } parameters = {at, {[749] = addend}};
    tw_launch launch = launch_of(program);
    with_parameters(launch, parameters);
    launch.grid[0] = WORDS / 256;
    launch.block[0] = 256;
    assert_ok(tw_context_launch(context, stream, &launch, &error));
}

static void check_words(const void *bytes, uint32_t expected)
{
    const uint32_t *words = bytes;
    for (size_t i = 0; i < WORDS; i += 1021)
        assert_int_equal(words[i], expected);
    assert_int_equal(words[WORDS - 1], expected);
}

// Each pair of buffers belongs to one stream at a time, and passes to another through a mark and an order.
static void random_streams_keep_their_order(void **state)
{
    (void)state;
    struct {
        host_memory host;
        uint64_t device, mark;
        uint32_t on_host, on_device, stream;
    } pairs[4];
    uint64_t times[2] = {0};
    tw_program *program = load(triple);
    for (size_t i = 0; i < TW_COUNT(pairs); i++) {
        memset(&pairs[i], 0, sizeof pairs[i]);
        pairs[i].host = import_pages(BYTES);
        pairs[i].device = allocate(BYTES);
    }
    assert_ok(tw_context_timestamp(context, 0, &times[0], &error));
    for (uint32_t step = 1; step <= 200; step++) {
        __typeof__(&pairs[0]) pair = &pairs[random_below(TW_COUNT(pairs))];
        uint32_t stream = random_below(3) ? pair->stream : random_below(STREAMS + 1), kind = random_below(3);
        if (stream != pair->stream && stream && pair->stream)
            tw_context_order(context, stream, pair->mark);
        if (kind == 0) {
            copy_bytes(stream, pair->device, pair->host.pointer, BYTES);
            pair->on_device = pair->on_host;
        } else if (kind == 1) {
            copy_bytes(stream, pair->host.pointer, pair->device, BYTES);
            pair->on_host = pair->on_device;
        } else {
            run_triple(program, stream, pair->device, step);
            pair->on_device = pair->on_device * 3 + step;
        }
        if (!random_below(20))
            assert_ok(tw_context_timestamp(context, stream, &times[1], &error));
        pair->stream = stream;
        pair->mark = random_below(2) ? set_mark() : UINT64_MAX;
    }
    synchronize();
    assert_in_range(times[1] - times[0], 1, 600 * TW_SECOND);
    for (size_t i = 0; i < TW_COUNT(pairs); i++) {
        check_words(pairs[i].host.bytes, pairs[i].on_host);
        check_words(download(pairs[i].device, BYTES), pairs[i].on_device);
    }
}

typedef struct script {
    tw_program *program;
    uint64_t first, second;
    unsigned plays;
} script;

static bool play(void *data, tw_error *cause)
{
    script *s = data;
    s->plays++;
    run_triple(s->program, 1, s->first, 1);
    run_triple(s->program, 1, s->first, 2);
    return tw_context_copy(context, 1,
                           &(tw_copy){.to = s->second, .from = s->first, .width = BYTES, .height = 1}, cause);
}

static void tapes_repeat_their_work(void **state)
{
    (void)state;
    script s = {load(triple), allocate(BYTES), allocate(BYTES), 0};
    tw_tape *tape = NULL;
    uint32_t expected = 0;
    for (int round = 0; round < 3; round++) {
        s.plays = 0;
        for (int i = 0; i < 20; i++) {
            assert_ok(tw_context_replay(context, 1, &tape, &(tw_player){play, &s}, &error));
            expected = (expected * 3 + 1) * 3 + 2;
            if (i < 10)
                synchronize();
        }
        // One that takes long by the clock is played in slices, so this only bounds it from below.
        assert_true(s.plays >= (tape ? 2 : 20));
        host_memory seen = import_pages(BYTES);
        copy_bytes(1, seen.pointer, s.second, BYTES);
        synchronize();
        check_words(seen.bytes, expected);
        // The tape must not outlive anything that it may name.
        tw_context_release(context, seen.segment);
    }
    assert_ok(tw_context_replay(context, 1, &tape, &(tw_player){play, &s}, &error));
    assert_ok(tw_context_replay(context, 1, &tape, &(tw_player){play, &s}, &error));
    tw_context_forget(context, tape);
    synchronize();
}

static bool fill_word(void *data, tw_error *cause)
{
    script *s = data;
    s->plays++;
    return tw_context_fill(context, 1, &(tw_fill){s->first, 4, 1, 1, 7, 4}, cause);
}

static void a_short_tape_is_recorded_once(void **state)
{
    (void)state;
    if (device.backend != TW_VULKAN || !tw_has(&device.caps, TW_HAS_HOST_IMPORT))
        skip();
    script s = {.first = allocate(4)};
    tw_tape *tape = NULL;
    // Nothing is measured meanwhile, unless a batch ends.
    synchronize();
    for (int i = 0; i < 8; i++)
        assert_ok(tw_context_replay(context, 1, &tape, &(tw_player){fill_word, &s}, &error));
    assert_int_equal(s.plays, 2);
    assert_int_equal(*(uint32_t *)download(s.first, 4), 7);
}

static bool triple_once(void *data, tw_error *cause)
{
    (void)cause;
    script *s = data;
    run_triple(s->program, 1, s->first, 1);
    return true;
}

static void a_tape_is_charged_for_its_parameters(void **state)
{
    (void)state;
    if (device.backend != TW_VULKAN || !device.maps_host_memory)
        skip();
    script s = {.program = load(triple), .first = allocate(BYTES)};
    tw_tape *tape = NULL;
    uint64_t before = context->allocated_bytes;
    // It is recorded once it has been measured as short, which a busy machine may put off.
    for (int i = 0; i < 1000 && context->allocated_bytes == before; i++) {
        assert_ok(tw_context_replay(context, 1, &tape, &(tw_player){triple_once, &s}, &error));
        synchronize();
    }
    assert_true(context->allocated_bytes > before);
    tw_context_forget(context, tape);
    assert_int_equal(context->allocated_bytes, before);
}

int test_overlap(void)
{
    const struct CMUnitTest tests[] = {
        device_test(random_streams_keep_their_order),
        device_test(tapes_repeat_their_work),
        device_test(a_short_tape_is_recorded_once),
        device_test(a_tape_is_charged_for_its_parameters),
    };
    return cmocka_run_group_tests_name("overlap", tests, NULL, NULL);
}
