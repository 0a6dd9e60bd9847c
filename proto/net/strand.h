// One TLS connection of a session, which carries chunks of its streams. For one thread at a time; nothing
// here blocks.
#ifndef TW_PROTO_NET_STRAND_H
#define TW_PROTO_NET_STRAND_H

#include "common/clock.h"
#include "proto/net/duplex.h"
#include "proto/net/tls.h"

// A strand with nothing to say says so this often, and one that is silent for too long is taken for lost.
#define TW_HEARTBEAT (500 * TW_MILLISECOND)
#define TW_SILENCE (3 * TW_SECOND)

enum {
    TW_MAX_REASON = 255
};

typedef enum tw_chunk_kind {
    TW_DATA,    // `size` bytes of the stream follow, from `offset` on
    TW_RESUME,  // begins the main strand of a new epoch; `offset` bytes have been received
    TW_WIDEN,   // begins another strand of that epoch
    TW_GOODBYE, // ends the session; the reason follows, if there is one to tell
} tw_chunk_kind;

// Little-endian.
typedef struct tw_chunk {
    uint32_t version; // comes first in all versions
    uint32_t kind;
    uint32_t size;
    uint32_t epoch;
    uint64_t offset;
    uint64_t consumed; // of the stream that goes the other way
} tw_chunk;

typedef struct tw_strand {
    SSL *tls;
    int socket;
    bool is_flushing; // so nothing more can be sent yet
    uint64_t heard, spoke, told_consumed, sent_with_key;
    // What is on its way in.
    tw_chunk chunk;
    size_t have;
    uint8_t *payload;
    char reason[TW_MAX_REASON + 1];
} tw_strand;

// In rising order of urgency.
typedef enum tw_strand_news {
    TW_STRAND_IDLE,
    TW_STRAND_MOVED,
    TW_STRAND_LOST,
    TW_STRAND_SIGNAL,  // `chunk` is not data
    TW_STRAND_FOREIGN, // `chunk.version` is not ours
    TW_STRAND_ABUSED,
} tw_strand_news;

// Takes over a connection whose handshake is done, also when it gives NULL.
tw_strand *tw_strand_new(SSL *tls);
void tw_strand_free(tw_strand *strand);

// For a strand that is not flushing. `reason` may be NULL.
bool tw_strand_signal(tw_strand *strand, tw_chunk chunk, const char *reason);
tw_strand_news tw_strand_flush(tw_strand *strand);
// Sends a chunk if at least `least` bytes are waiting, or else what is due of heartbeat and acknowledgement.
tw_strand_news tw_strand_send(tw_strand *strand, tw_duplex *duplex, size_t least);
// Without a duplex, only a signal may come.
tw_strand_news tw_strand_receive(tw_strand *strand, tw_duplex *duplex);
// What to poll its socket for.
short tw_strand_events(const tw_strand *strand);

#endif
