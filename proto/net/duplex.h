// Two streams of numbered bytes, one each way, and the only buffers that a session has.
//
// A byte that is sent stays until the peer has consumed it, so that it can be sent again. And nothing is sent
// that the peer has no room for, so connections are always read. One thread writes and consumes; any may
// carry.
#ifndef TW_PROTO_NET_DUPLEX_H
#define TW_PROTO_NET_DUPLEX_H

#include <pthread.h>
#include <stdatomic.h>

#include "common/elf_file.h"

enum {
    TW_DUPLEX_BYTES = 8 << 20,
    // Of the chunks that travel. Smaller ones than the first all take one connection, and so keep their
    // order.
    TW_SMALLEST_BULK = 64 << 10,
    TW_LARGEST_CHUNK = 256 << 10,
    TW_MAX_ISLANDS = 4 * TW_DUPLEX_BYTES / TW_SMALLEST_BULK,
};

typedef struct tw_duplex {
    uint8_t *out, *in; // each is mapped twice in a row, so that nothing wraps
    _Atomic uint64_t acknowledged, claimed, written;
    _Atomic uint64_t consumed, received;
    pthread_mutex_t lock;
    size_t island_count;
    struct tw_island {
        uint64_t start, end;
    } islands[TW_MAX_ISLANDS]; // what has arrived ahead of `received`
} tw_duplex;

bool tw_duplex_open(tw_duplex *duplex, tw_error *error);

// Where the next `size` bytes are to be written before `written` grows, or NULL when there is no room.
uint8_t *tw_duplex_room(tw_duplex *duplex, size_t size);
// What has been received and not consumed.
tw_span tw_duplex_unread(tw_duplex *duplex);

static inline uint64_t tw_duplex_backlog(tw_duplex *duplex)
{
    uint64_t claimed = duplex->claimed;
    return duplex->written - claimed;
}

// Takes the next bytes to carry, unless there are fewer than `least`.
tw_span tw_duplex_claim(tw_duplex *duplex, size_t least, uint64_t *offset);

// The rest fail when the peer's numbers are impossible.
bool tw_duplex_acknowledge(tw_duplex *duplex, uint64_t consumed);
uint8_t *tw_duplex_place(tw_duplex *duplex, uint64_t offset, size_t size);
bool tw_duplex_arrived(tw_duplex *duplex, uint64_t offset, size_t size);
// Goes on after the connections were lost, from what the peer has received. No other thread may be carrying.
bool tw_duplex_resume(tw_duplex *duplex, uint64_t received);

#endif
