// Keeps a session's streams flowing over TLS connections that come and go.
//
// The thread that owns the channel drives the main strand itself, so that a small message changes hands
// nowhere. One core cannot encrypt as fast as a good network carries, so for bulk the client opens more
// strands, each with a thread at both ends. When any strand is lost all are closed, and the client opens a
// new main strand: an epoch.
#ifndef TW_PROTO_NET_CHANNEL_H
#define TW_PROTO_NET_CHANNEL_H

#include <poll.h>

#include "proto/net/strand.h"

enum {
    TW_MAX_WATCHES = 2
};

// It lasts as long as its process, since threads may still be using it.
typedef struct tw_channel {
    tw_duplex duplex;
    tw_psk session;
    tw_socket_address server; // its size is 0 at the server
    uint64_t grace;

    // The owner's.
    tw_strand *main; // NULL while there is no connection
    bool is_resumed, is_wide;
    uint64_t heard, next_dial, seen_news;

    // Shared with the strands' threads.
    _Atomic uint32_t epoch;       // the newest
    _Atomic uint32_t live;        // the same, or 0 when its strands must stop
    pthread_rwlock_t carrying;    // held for reading by a strand that is using the duplex
    _Atomic(tw_strand *) offered; // as the next main strand
    _Atomic unsigned threads, bulk_strands, sleeping_strands;
    _Atomic bool is_dialling, is_asleep, is_over;
    _Atomic uint64_t news;
    int bell, strands_bell; // eventfds

    atomic_flag has_reason;
    char reason[TW_MAX_REASON + 1]; // why it is over, if there is anything to tell
} tw_channel;

// Takes over a session's first connection. `server` is NULL at the server.
bool tw_channel_open(tw_channel *channel, SSL *tls, const tw_socket_address *server, uint64_t grace,
                     tw_error *error);

// For any thread. The first reason counts.
void tw_channel_stop(tw_channel *channel, const char *format, ...) TW_PRINTF(2);
// For any thread of the server. Takes over a TCP connection that claims to belong to this session.
void tw_channel_admit(tw_channel *channel, int socket);

// Sends and receives what it can, without blocking. False when nothing happened.
bool tw_channel_turn(tw_channel *channel);
// After a turn in which nothing happened, waits for a reason to take another.
void tw_channel_sleep(tw_channel *channel, struct pollfd watches[TW_MAX_WATCHES], uint64_t longest);
// Tells the peer that the session is over, and why.
void tw_channel_close(tw_channel *channel);

#endif
