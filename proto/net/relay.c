#include "proto/net/relay.h"

#include <string.h>

#include "proto/net/landing.h"

#define LONGEST_SPIN TW_MILLISECOND
#define SHORTEST_NAP (20 * TW_MICROSECOND)
#define LONGEST_NAP (2 * TW_MILLISECOND)
#define SHORTEST_LOOK_PAUSE (50 * TW_MICROSECOND)
// A look at memory that keeps changing ends after this long, once it has had its passes.
#define LOOK_PATIENCE (200 * TW_MICROSECOND)

enum {
    LARGEST_FRAME = sizeof(tw_frame_header) + TW_MAX_MESSAGE + TW_MAX_BULK,
    // Of a turn, so that the other way and the heartbeat get theirs.
    TAKING_NANOSECONDS = 100000,
    // A nap makes a wait longer by at most this part.
    NAP_DIVISOR = 16,
    // Unasked looks at exposed memory take at most a quarter of the time.
    LOOK_PAUSE_FACTOR = 3,
    FEWEST_PASSES = 3,
};

// Memory that is gone by now is no error: it was released while this was on its way.
static void take_rows(tw_relay *relay, const Tw__Note *note, tw_span bulk)
{
    tw_rows rows = {note->pointer, note->pitch, note->size, note->size ? bulk.size / note->size : 0};
    const tw_region *region = tw_mirror_find_rows(&relay->mirror, rows);
    for (uint64_t row = 0; region && row < rows.height; row++)
        memcpy(region->bytes + (rows.pointer - region->pointer) + row * rows.pitch,
               bulk.bytes + row * rows.width, rows.width);
}

static void take_patches(tw_relay *relay, tw_span bulk, bool is_cut)
{
    tw_landing landings[TW_MAX_PATCHES];
    tw_board *board = relay->board;
    size_t count = 0;
    memcpy(relay->patches, bulk.bytes, bulk.size - bulk.size % sizeof(tw_patch));
    for (const tw_patch *patch = relay->patches; patch < relay->patches + bulk.size / sizeof *patch;
         patch++) {
        const tw_region *region = tw_mirror_find_exposed(&relay->mirror, patch->pointer);
        if (region)
            landings[count++] = tw_landing_prepare(region, patch, is_cut);
        if (region && board)
            atomic_store_explicit(&board->arrivals[tw_arrival_slot(patch->pointer)], relay->cuts + 1,
                                  memory_order_relaxed);
    }
    atomic_thread_fence(memory_order_release);
    tw_land(landings, count, tw_fastest_storer());
    if (is_cut && board)
        board->landed = ++relay->cuts;
}

static void take_flags(tw_relay *relay, tw_span bulk)
{
    tw_flag flag;
    for (size_t at = 0; at + sizeof flag <= bulk.size; at += sizeof flag) {
        memcpy(&flag, bulk.bytes + at, sizeof flag);
        const tw_region *region =
            tw_mirror_find_exposed(&relay->mirror, flag.pointer - flag.pointer % TW_GRANULE);
        if (region)
            tw_land_flag(region, &flag);
    }
}

// Whatever is parsed is copied first, since a hostile peer's other strands can still write to the stream.
static bool take_frame(tw_relay *relay, bool is_note, const uint8_t *message)
{
    tw_frame *frame = &relay->arrival;
    tw_span bulk = {message + frame->header.message_bytes, frame->header.bulk_bytes};
    memcpy(frame->message, message, frame->header.message_bytes);
    if (!is_note && relay->take_command) {
        memcpy(frame->bulk, bulk.bytes, bulk.size);
        return relay->take_command(relay, frame);
    }
    tw_error error;
    const Tw__Note *note = tw_decode(&relay->decoder, &tw__note__descriptor, frame->message,
                                     frame->header.message_bytes, &error);
    if (!is_note || !note)
        tw_channel_stop(&relay->channel, "the peer sent a malformed note");
    else if (note->kind == TW__NOTE__KIND__ROWS)
        take_rows(relay, note, bulk);
    else if (note->kind == TW__NOTE__KIND__PATCHES || note->kind == TW__NOTE__KIND__CUT)
        take_patches(relay, bulk, note->kind == TW__NOTE__KIND__CUT);
    else if (note->kind == TW__NOTE__KIND__FLAGS)
        take_flags(relay, bulk);
    else
        return relay->take_note(relay, note, bulk);
    return true;
}

bool tw_relay_take(tw_relay *relay)
{
    tw_frame_header *header = &relay->arrival.header;
    bool took = false;
    relay->is_held = false;
    for (uint64_t end = 0; !end || tw_now() < end; end = end ? end : tw_now() + TAKING_NANOSECONDS) {
        tw_span unread = tw_duplex_unread(&relay->channel.duplex);
        if (unread.size < sizeof *header)
            break;
        memcpy(header, unread.bytes, sizeof *header);
        bool is_note = header->message_bytes & TW_IS_NOTE;
        header->message_bytes &= ~TW_IS_NOTE;
        tw_error error;
        if (!tw_frame_check(header, &error)) {
            tw_channel_stop(&relay->channel, "%s", error.message);
            break;
        }
        size_t size = sizeof *header + header->message_bytes + header->bulk_bytes;
        if (unread.size < size ||
            (relay->is_held = !take_frame(relay, is_note, unread.bytes + sizeof *header)))
            break;
        relay->channel.duplex.consumed += size;
        took = true;
    }
    return took;
}

bool tw_relay_turn(tw_relay *relay)
{
    bool moved = tw_channel_turn(&relay->channel);
    return tw_relay_take(relay) || moved;
}

void tw_relay_choose_spin(tw_relay *relay, uint32_t interrupted)
{
    relay->fresh_spin = tw_spin_for(false, interrupted);
    relay->fresh_spin.budget = TW_MIN(relay->fresh_spin.budget, LONGEST_SPIN);
}

bool tw_relay_is_drowsy(tw_relay *relay, bool moved)
{
    if (moved)
        relay->spin = relay->fresh_spin;
    return !moved && !tw_spin_on(&relay->spin);
}

void tw_relay_sleep(tw_relay *relay, struct pollfd watches[TW_MAX_WATCHES], bool must_look)
{
    uint64_t nap = (tw_now() - relay->spin.start) / NAP_DIVISOR;
    nap = TW_MIN(TW_MAX(nap, SHORTEST_NAP), LONGEST_NAP);
    tw_channel_sleep(&relay->channel, watches, must_look || relay->is_held ? nap : UINT64_MAX);
}

bool tw_relay_wait(tw_relay *relay, bool must_look)
{
    if (tw_relay_is_drowsy(relay, tw_relay_turn(relay)))
        tw_relay_sleep(relay, (struct pollfd[TW_MAX_WATCHES]){{.fd = -1}, {.fd = -1}}, must_look);
    return !relay->channel.is_over;
}

// Room for any one frame, or NULL.
static uint8_t *await_room(tw_relay *relay)
{
    tw_duplex *duplex = &relay->channel.duplex;
    if (tw_duplex_backlog(duplex) >= TW_LARGEST_CHUNK)
        (void)tw_relay_turn(relay);
    uint8_t *room;
    while (!(room = tw_duplex_room(duplex, LARGEST_FRAME)) && tw_relay_wait(relay, false)) {
    }
    return relay->channel.is_over ? NULL : room;
}

// Gives the place of its bulk.
static uint8_t *begin_note(uint8_t *room, const Tw__Note *note, size_t bulk_bytes)
{
    size_t size = tw__note__pack(note, room + sizeof(tw_frame_header));
    memcpy(room, &(tw_frame_header){(uint32_t)size | TW_IS_NOTE, (uint32_t)bulk_bytes},
           sizeof(tw_frame_header));
    return room + sizeof(tw_frame_header) + size;
}

static void end_frame(tw_relay *relay, const uint8_t *room, uint8_t *end, const void *bulk, size_t size)
{
    if (size)
        memcpy(end, bulk, size);
    relay->channel.duplex.written += (uint64_t)(end - room) + size;
}

void tw_relay_send_command(tw_relay *relay, const tw_frame *frame)
{
    uint8_t *room = await_room(relay);
    if (room)
        end_frame(relay, room, mempcpy(room, frame, sizeof frame->header + frame->header.message_bytes),
                  frame->bulk, frame->header.bulk_bytes);
}

void tw_relay_send(tw_relay *relay, const Tw__Note *note, const void *bulk, size_t size)
{
    uint8_t *room = await_room(relay);
    if (room)
        end_frame(relay, room, begin_note(room, note, size), bulk, size);
}

// No more than one frame's worth.
static bool send_piece(tw_relay *relay, tw_rows piece, uint64_t phase)
{
    uint8_t *room = await_room(relay);
    const tw_region *region = room ? tw_mirror_find_rows(&relay->mirror, piece) : NULL;
    if (!region)
        return false;
    uint8_t *end =
        begin_note(room, TW_NOTE(ROWS, .pointer = piece.pointer, .size = piece.width, .pitch = piece.pitch),
                   piece.width * piece.height);
    for (uint64_t row = 0; row < piece.height; row++) {
        const uint8_t *bytes = region->bytes + (piece.pointer - region->pointer) + row * piece.pitch;
        end = mempcpy(end, bytes, piece.width);
        if (relay->inspect && piece.width > phase)
            relay->inspect(relay, bytes + phase, piece.width - phase);
    }
    end_frame(relay, room, end, NULL, 0);
    return true;
}

void tw_relay_send_rows(tw_relay *relay, tw_rows rows, uint64_t phase)
{
    for (uint64_t y = 0; y < rows.height;) {
        uint64_t height = TW_MIN(TW_MAX(TW_MAX_BULK / rows.width, 1), rows.height - y);
        for (uint64_t x = 0, width; x < rows.width; x += width) {
            // A long row is cut between words.
            width = rows.width - x <= TW_MAX_BULK ? rows.width - x
                                                  : TW_MAX_BULK - sizeof(uint64_t) + (x ? 0 : phase);
            if (!send_piece(relay, (tw_rows){rows.pointer + y * rows.pitch + x, rows.pitch, width, height},
                            x ? 0 : phase))
                return;
        }
        y += height;
    }
}

static void send_patches(tw_relay *relay, const Tw__Note *note)
{
    tw_cut *cut = &relay->cut;
    for (size_t i = 0; relay->inspect && i < cut->ready_count; i++)
        relay->inspect(relay, (const uint8_t *)cut->ready[i].words, TW_GRANULE);
    if (cut->ready_count)
        tw_relay_send(relay, note, cut->ready, cut->ready_count * sizeof *cut->ready);
    cut->ready_count = 0;
}

static void send_flags(tw_relay *relay, tw_flags *flags)
{
    for (size_t sent = 0, count; sent < flags->ready_count; sent += count) {
        count = TW_MIN(flags->ready_count - sent, TW_MAX_BULK / sizeof(tw_flag));
        tw_relay_send(relay, TW_NOTE(FLAGS, .pointer = 0), flags->ready + sent, count * sizeof(tw_flag));
    }
    flags->ready_count = 0;
}

// False when it found nothing.
static bool pass(tw_relay *relay)
{
    tw_cut_begin_pass(&relay->cut);
    uint64_t last_turn = tw_now();
    for (bool goes_on = true; goes_on && !relay->channel.is_over;) {
        goes_on = tw_cut_step(&relay->cut, &relay->mirror);
        send_patches(relay, TW_NOTE(PATCHES, .pointer = 0));
        if (relay->cut.flags && tw_flags_are_crowded(relay->cut.flags)) {
            tw_flags_shed(relay->cut.flags);
            send_flags(relay, relay->cut.flags);
        }
        if (tw_now() - last_turn > LONGEST_NAP) {
            (void)tw_relay_turn(relay);
            last_turn = tw_now();
        }
    }
    return relay->cut.has_news;
}

bool tw_relay_look(tw_relay *relay, bool is_awaited)
{
    uint64_t start = tw_now(), end = start;
    bool is_whole = false;
    for (unsigned passes = 0; !is_whole && (passes < FEWEST_PASSES || end - start < LOOK_PATIENCE);
         passes++) {
        bool is_settled = tw_cut_settle(&relay->cut, &relay->mirror);
        is_whole = (!pass(relay) && is_settled) || relay->mirror.last_free < relay->rest_below;
        end = tw_now();
    }
    relay->look_pause = TW_MAX(LOOK_PAUSE_FACTOR * (end - start), SHORTEST_LOOK_PAUSE);
    relay->next_look = end + relay->look_pause;
    relay->is_whole = is_whole;
    if (!is_whole && !relay->held_since)
        relay->held_since = end;
    // A writer that never rests may still be waiting for an answer.
    return is_whole || is_awaited || end - relay->held_since > TW_ORDER_PATIENCE;
}

void tw_relay_send_cut(tw_relay *relay)
{
    relay->held_since = 0;
    tw_cut_close(&relay->cut);
    send_patches(relay, TW_NOTE(CUT, .pointer = 0));
    if (relay->cut.flags) {
        tw_flags_release(relay->cut.flags, relay->is_whole);
        send_flags(relay, relay->cut.flags);
    }
}
