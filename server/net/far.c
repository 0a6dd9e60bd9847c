#include "server/net/far.h"

#include <errno.h>
#include <string.h>

#include "proto/socket.h"

enum {
    // For the rest of a frame that the daemon has begun.
    PATIENCE_SECONDS = 10,
    // After this much of results, the client is told, so that it can use them while more are on their way.
    BYTES_PER_REPORT = 1 << 20,
};

static void fail(tw_far *far, const tw_error *error)
{
    tw_channel_stop(&far->relay.channel, "%s", error->message);
}

static bool greet(tw_far *far, tw_span frame, tw_error *error)
{
    tw_relay *relay = &far->relay;
    if (relay->socket >= 0 || frame.size > sizeof(tw_frame_header) + TW_MAX_MESSAGE)
        return tw_fail(error, TW_INVALID_VALUE, "a greeting is too long, or out of turn");
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return tw_fail(error, TW_OUT_OF_MEMORY, "cannot make a socket: %s", strerror(errno));
    relay->socket = ends[0];
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    setsockopt(relay->socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(relay->socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    far->asked++;
    bool sent = tw_socket_send(relay->socket, frame.bytes, frame.size, NULL, 0) &&
                tw_socket_send(far->control, "", 1, &ends[1], 1);
    tw_close_all(&ends[1], 1);
    return sent || tw_fail(error, TW_UNKNOWN, "the daemon has stopped");
}

static bool obey(tw_far *far, const Tw__Note *note, tw_span bulk, tw_error *error)
{
    if (note->kind == TW__NOTE__KIND__GREETING)
        return greet(far, bulk, error);
    tw_region *region = tw_mirror_find_granules(&far->relay.mirror, note->pointer, note->size);
    bool exposes = note->kind == TW__NOTE__KIND__EXPOSE;
    // Only then has the tenant been charged for the twin.
    if (!region || region->exposure < TW__EXPOSURE__WATCHED ||
        (!exposes && note->kind != TW__NOTE__KIND__CONCEAL))
        return tw_fail(error, TW_INVALID_VALUE, "a note of kind %d names no watched memory", (int)note->kind);
    tw_mirror_set(&far->relay.mirror, region, note->pointer - region->pointer, note->size,
                  exposes ? TW_EXPOSED : TW_UNUSED, true);
    return true;
}

static bool take_note(tw_relay *relay, const Tw__Note *note, tw_span bulk)
{
    tw_error error;
    if (!obey((tw_far *)relay, note, bulk, &error))
        fail((tw_far *)relay, &error);
    return true;
}

// Its pages are touched only once the worker has accepted it, and so has charged the tenant for it.
static bool offer_segment(tw_far *far, const Tw__Command *command, tw_error *error)
{
    tw_region *offered = &far->relay.mirror.offered;
    if (!command->wants_reply || offered->size)
        return tw_fail(error, TW_INVALID_VALUE, "each pinned segment must wait for its reply");
    int memory = tw_memory_create("telewarp-pinned", command->allocate->size);
    far->is_offered = tw_region_open(offered, memory, command->allocate->size, error);
    // A worker that has gone is noticed elsewhere.
    if (far->is_offered)
        (void)tw_socket_send(far->relay.socket, "", 1, &memory, 1);
    tw_close_all(&memory, 1);
    offered->segment = command->allocate->segment;
    offered->exposure = command->allocate->exposure;
    far->placing = far->asked + 1;
    return far->is_offered;
}

static const Tw__Command *check_command(tw_far *far, const tw_frame *frame, tw_error *error)
{
    tw_relay *relay = &far->relay;
    const Tw__Command *command = tw_decode(&relay->decoder, &tw__command__descriptor, frame->message,
                                           frame->header.message_bytes, error);
    if (!command)
        return NULL;
    const tw_region *offered = &relay->mirror.offered;
    // The worker would refund it, and we would keep it.
    bool releases_offer = command->kind_case == TW__COMMAND__KIND_RELEASE && offered->size &&
                          command->release == offered->segment;
    bool is_stray_reveal = command->kind_case == TW__COMMAND__KIND_REVEAL &&
                           (!command->wants_reply || far->revealing > far->answered);
    if (!relay->ring.shared || tw_mirror_is_full(&relay->mirror) || releases_offer || is_stray_reveal) {
        tw_error_set(error, TW_INVALID_VALUE, "a command came out of turn");
        return NULL;
    }
    bool pins = command->kind_case == TW__COMMAND__KIND_ALLOCATE && command->allocate->pinned;
    return !pins || far->is_offered || offer_segment(far, command, error) ? command : NULL;
}

static bool take_command(tw_relay *relay, const tw_frame *frame)
{
    tw_far *far = (tw_far *)relay;
    tw_error error;
    const Tw__Command *command = check_command(far, frame, &error);
    if (!command)
        fail(far, &error);
    if (!command || !tw_ring_put_frame(&relay->ring, frame))
        return false;
    far->is_offered = false;
    far->asked += command->wants_reply != 0;
    if (command->kind_case == TW__COMMAND__KIND_REVEAL) {
        far->reveal = *command->reveal;
        far->revealing = far->asked;
        return true;
    }
    tw_effect effect = tw_mirror_effect(&relay->mirror, command, frame->header.bulk_bytes);
    if (effect.is_free && relay->mirror.last_free <= far->looked_at)
        far->busy_since = tw_now();
    tw_mirror_follow(&relay->mirror, command, &effect);
    return true;
}

void tw_far_start(tw_far *far, int control)
{
    far->control = control;
    far->relay.socket = -1;
    far->relay.take_note = take_note;
    far->relay.take_command = take_command;
    tw_relay_choose_spin(&far->relay, 0);
    far->reported = *TW_NOTE(REPORT, .done = 0);
}

// Sends what the commands up to `done` have written, or about `enough` bytes of it. Gives how far that got.
static uint64_t send_results(tw_relay *relay, uint64_t done, uint64_t enough)
{
    uint64_t bytes = 0;
    for (const tw_result *oldest; (oldest = tw_mirror_oldest(&relay->mirror)) && oldest->number <= done;) {
        tw_result result = *oldest;
        relay->mirror.first_result++;
        tw_relay_send_rows(relay, result.rows, 0);
        bytes += result.rows.width * result.rows.height;
        if (bytes >= enough)
            return result.number;
    }
    return done;
}

// With work still running nobody may be waiting, and a look would delay the one that follows its end.
static bool is_too_soon(const tw_far *far, uint64_t done)
{
    const tw_relay *relay = &far->relay;
    uint64_t due = done > far->looked_at ? 0 : far->busy_since + relay->look_pause;
    return done < relay->mirror.commands && tw_now() < TW_MAX(due, relay->next_look);
}

// Whether a command that wrote exposed memory may have come after a download that is not known to be done.
static bool may_announce_results(const tw_mirror *mirror)
{
    for (uint64_t i = mirror->first_result; i < mirror->end_result; i++) {
        const tw_result *result = &mirror->results[i % TW_MAX_RESULTS];
        if (result->is_pinned)
            return result->number < mirror->last_free;
    }
    return false;
}

static uint64_t done_so_far(const tw_relay *relay)
{
    uint64_t done = relay->ring.shared->done;
    return TW_MIN(done, relay->mirror.commands);
}

// A flag shows in memory before the worker knows that the download which it announces is done.
static void send_announced_results(tw_relay *relay)
{
    const tw_shared *shared = relay->ring.shared;
    uint64_t rounds = shared->rounds, deadline = tw_now() + TW_ORDER_PATIENCE;
    for (bool is_fresh = false; !is_fresh && may_announce_results(&relay->mirror);) {
        is_fresh = shared->rounds - rounds >= 2 || tw_now() > deadline || !tw_relay_wait(relay, true);
        uint64_t done = done_so_far(relay);
        (void)send_results(relay, TW_MIN(done, relay->mirror.last_free), UINT64_MAX);
    }
}

// Results and changes may announce each other, so they go in the order of their commands.
static void look(tw_far *far, uint64_t done)
{
    tw_relay *relay = &far->relay;
    (void)send_results(relay, TW_MIN(done, relay->mirror.last_free), UINT64_MAX);
    far->looked_at = TW_MAX(far->looked_at, done);
    relay->rest_below = done + 1;
    if (!tw_relay_look(relay, done != far->reported.done))
        return;
    if (relay->cut.count || far->flags.count)
        send_announced_results(relay);
    tw_relay_send_cut(relay);
}

// The client learns that a command is done only after everything that it wrote.
static bool report(tw_far *far)
{
    tw_relay *relay = &far->relay;
    const tw_shared *shared = relay->ring.shared;
    uint64_t done = done_so_far(relay);
    Tw__Note news = *TW_NOTE(REPORT, .notices = shared->notices, .last_words = shared->last_words);
    bool must_look = relay->mirror.last_free > far->looked_at && relay->mirror.exposed;
    if (must_look && !news.last_words && is_too_soon(far, done))
        return false;
    if (must_look)
        look(far, done);
    news.done = send_results(relay, done, BYTES_PER_REPORT);
    if (news.done == far->reported.done && news.notices == far->reported.notices &&
        news.last_words == far->reported.last_words)
        return false;
    far->reported = news;
    tw_relay_send(relay, &news, NULL, 0);
    return true;
}

// Whether a reply is short and tells of success. Then `pointer` gets its pointer.
static bool is_granted(const tw_far *far, const tw_frame_header *header, uint64_t *pointer)
{
    Tw__Reply *reply = header->message_bytes <= sizeof far->reply - sizeof *header
                           ? tw__reply__unpack(NULL, header->message_bytes, far->reply + sizeof *header)
                           : NULL;
    bool granted = reply && !reply->status;
    *pointer = granted ? reply->pointer : 0;
    tw_reply_free(reply);
    return granted;
}

static void announce_reveal(tw_far *far, bool granted)
{
    tw_region *region = granted ? tw_mirror_find_segment(&far->relay.mirror, far->reveal.segment) : NULL;
    if (region)
        region->exposure = TW_MAX(region->exposure, far->reveal.exposure);
    tw_relay_send(&far->relay, TW_NOTE(REVEALED, .size = region ? region->exposure : 0), NULL, 0);
}

static bool announce(tw_far *far, const tw_frame_header *header, int descriptors[2], bool answers_reveal,
                     tw_error *error)
{
    tw_relay *relay = &far->relay;
    far->answered += far->answered < far->asked;
    uint64_t pointer;
    if (!relay->ring.shared && descriptors[1] >= 0) {
        if (!(relay->ring.shared = tw_memory_map(descriptors[0], TW_SHARED_BYTES, NULL, error)))
            return false;
        relay->ring.doorbell = descriptors[1];
        descriptors[1] = -1;
        (void)is_granted(far, header, &pointer);
        tw_mirror_open(&relay->mirror, relay->ring.shared, pointer);
        far->flags.board = relay->board = tw_ring_board(&relay->ring);
        relay->cut.flags = &far->flags;
        uint32_t interrupted = relay->ring.shared->interrupted;
        tw_relay_choose_spin(relay, interrupted);
        bool shares_processors = relay->channel.main && tw_tcp_is_local(relay->channel.main->socket);
        tw_relay_send(relay, TW_NOTE(OPENED, .pointer = pointer, .size = shares_processors ? interrupted : 0),
                      NULL, 0);
    } else if (relay->mirror.offered.size && far->answered == far->placing) {
        (void)is_granted(far, header, &pointer);
        if (!tw_mirror_place(&relay->mirror, pointer, error))
            return false;
        tw_relay_send(relay, TW_NOTE(PLACED, .pointer = pointer), NULL, 0);
    } else if (answers_reveal) {
        announce_reveal(far, is_granted(far, header, &pointer));
    }
    return true;
}

// Leaves `error` alone when the daemon has hung up.
static bool pass_reply(tw_far *far, tw_error *error)
{
    tw_relay *relay = &far->relay;
    tw_frame_header header;
    int descriptors[TW_MAX_DESCRIPTORS];
    if (!tw_socket_receive(relay->socket, &header, sizeof header, descriptors, TW_COUNT(descriptors)))
        return false;
    memcpy(far->reply, &header, sizeof header);
    bool is_fine = header.message_bytes <= TW_MAX_REPLY && !header.bulk_bytes;
    bool answers_reveal = far->revealing == far->answered + 1;
    size_t left = header.message_bytes;
    for (size_t start = sizeof header; is_fine && (start || left); start = 0) {
        size_t size = TW_MIN(left, sizeof far->reply - start);
        left -= size;
        is_fine = tw_socket_receive(relay->socket, far->reply + start, size, NULL, 0) &&
                  (!start || announce(far, &header, descriptors, answers_reveal, error));
        // Any other greeting gets one reply, and the client may follow it with another.
        if (!left && !relay->ring.shared)
            tw_close_all(&relay->socket, 1);
        if (is_fine && !answers_reveal)
            tw_relay_send(relay, TW_NOTE(REPLY, .size = left), far->reply, start + size);
    }
    tw_close_all(descriptors, TW_COUNT(descriptors));
    return is_fine;
}

bool tw_far_listen(tw_far *far, bool even_unasked)
{
    tw_relay *relay = &far->relay;
    struct pollfd watch = {.fd = relay->socket, .events = POLLIN};
    bool speaks = (even_unasked || far->answered < far->asked) && poll(&watch, 1, 0) > 0;
    tw_error error = {0};
    bool is_gone = speaks && !pass_reply(far, &error);
    bool reported = relay->ring.shared && report(far);
    // A worker's last words are a better account, and so is a reply that the supervisor has left.
    if (is_gone && !error.status && !far->reported.last_words)
        tw_error_set(&error, TW_UNKNOWN, "the worker has ended, or the daemon has stopped");
    if (is_gone)
        fail(far, &error);
    return speaks || reported;
}

void tw_far_serve(tw_far *far)
{
    tw_relay *relay = &far->relay;
    for (bool has_spoken = false; !relay->channel.is_over;) {
        bool moved = tw_relay_turn(relay);
        moved |= tw_far_listen(far, has_spoken);
        struct pollfd watches[TW_MAX_WATCHES] = {{.fd = relay->socket, .events = POLLIN}, {.fd = -1}};
        // A worker wakes only those that sleep on its futex, and we must watch the network too.
        if (tw_relay_is_drowsy(relay, moved))
            tw_relay_sleep(relay, watches, far->reported.done < relay->mirror.commands);
        has_spoken = watches[0].revents;
    }
}
