// What the client's relay and the server's have in common. The streams between them hold frames: commands
// just as the ring has them, and notes.
//
// Taking a frame never sends anything. So a relay that waits for room goes on taking frames, and the two
// cannot wait for each other.
#ifndef TW_PROTO_NET_RELAY_H
#define TW_PROTO_NET_RELAY_H

#include "proto/net/channel.h"
#include "proto/net/cut.h"
#include "proto/relay.pb-c.h"
#include "proto/spin.h"

// Set in the message's size of a frame that is a note.
#define TW_IS_NOTE ((uint32_t)1 << 31)

// How long changes to exposed memory are held back for the sake of their order.
#define TW_ORDER_PATIENCE (100 * TW_MILLISECOND)

#define TW_NOTE(name, ...)                                               \
    (&(Tw__Note){.base = PROTOBUF_C_MESSAGE_INIT(&tw__note__descriptor), \
                 .kind = TW__NOTE__KIND__##name,                         \
                 __VA_ARGS__})

typedef struct tw_relay tw_relay;

// Each is false when the frame must wait, and then gets it again. Each may stop the channel.
typedef bool tw_note_taker(tw_relay *relay, const Tw__Note *note, tw_span bulk);
typedef bool tw_command_taker(tw_relay *relay, const tw_frame *frame);
// Sees host memory on its way out.
typedef void tw_inspector(tw_relay *relay, const uint8_t *bytes, size_t size);

// Begins each side's own structure.
struct tw_relay {
    tw_channel channel;
    tw_mirror mirror;
    tw_ring ring;    // its memory is NULL until a worker is opened
    tw_board *board; // at the server, once a worker is opened
    uint32_t cuts;   // that have landed there
    int socket;      // to the program, or to the daemon
    tw_note_taker *take_note;
    tw_command_taker *take_command; // may be NULL
    tw_inspector *inspect;          // may be NULL

    bool is_held; // a frame is waiting
    tw_spin fresh_spin, spin;
    uint64_t look_pause; // longer when looks take longer
    uint64_t next_look;  // at exposed memory, while nobody is known to wait for that
    uint64_t held_since; // when the cut was first held back, or 0
    uint64_t rest_below; // nothing writes exposed memory here while `last_free` is less
    bool is_whole;       // the last look found memory as it was at one moment
    tw_cut cut;
    tw_decoder decoder;
    tw_frame arrival;
    tw_patch patches[TW_MAX_PATCHES]; // that have arrived
};

// Comes before the first turn, and again when there is a worker.
void tw_relay_choose_spin(tw_relay *relay, uint32_t interrupted);
// Drives the channel and takes what has come. False when nothing happened.
bool tw_relay_turn(tw_relay *relay);
// Takes the frames that have come.
bool tw_relay_take(tw_relay *relay);
// Follows each turn. True when it is time to sleep.
bool tw_relay_is_drowsy(tw_relay *relay, bool moved);
// With `must_look`, soon enough to notice what rings no bell.
void tw_relay_sleep(tw_relay *relay, struct pollfd watches[TW_MAX_WATCHES], bool must_look);
// A turn, and a pause unless something happened. False once the session is over.
bool tw_relay_wait(tw_relay *relay, bool must_look);

// These wait for room, during which regions may come and go. They do nothing once the session is over.
void tw_relay_send_command(tw_relay *relay, const tw_frame *frame);
void tw_relay_send(tw_relay *relay, const Tw__Note *note, const void *bulk, size_t size);
// A word is `phase` bytes into each row for the inspector.
void tw_relay_send_rows(tw_relay *relay, tw_rows rows, uint64_t phase);
// Finds what has changed in exposed memory, and sends all but the cut. True when that should follow now.
bool tw_relay_look(tw_relay *relay, bool is_awaited);
void tw_relay_send_cut(tw_relay *relay);

#endif
