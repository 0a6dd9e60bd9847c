// The memory that a client and its worker share on one host: a command ring, a completion counter,
// staging space, the board and timestamps. The client can write anything there at any time, so the worker
// copies before it checks.
#ifndef TW_PROTO_RING_H
#define TW_PROTO_RING_H

#include <stdatomic.h>

#include "common/board.h"
#include "proto/frame.h"

enum {
    TW_RING_BYTES = 1 << 20,
    TW_STAGING_OFFSET = 2 << 20,
    TW_STAGING_BYTES = 32 << 20,
    TW_BOARD_OFFSET = TW_STAGING_OFFSET + TW_STAGING_BYTES,
    TW_TIMES_OFFSET = TW_BOARD_OFFSET + TW_BOARD_BYTES,
    TW_SHARED_BYTES = TW_TIMES_OFFSET + TW_MAX_ID * sizeof(uint64_t),
    // Processors fetch cache lines in pairs.
    TW_APART = 128,
};

// Words that change at different times stand apart, so that spinning on one does not slow the others.
typedef struct tw_shared {
    alignas(TW_APART) _Atomic uint64_t written; // bytes put into the ring
    alignas(TW_APART) _Atomic uint64_t taken;   // bytes taken out of it
    alignas(TW_APART) _Atomic uint64_t done;    // the number of the last finished command
    _Atomic uint32_t notices;                   // grows, ahead of `done`, when there is news to collect
    _Atomic uint32_t last_words;                // the status that a dying worker leaves
    _Atomic uint32_t interrupted;               // for tw_spin_for
    alignas(TW_APART) _Atomic uint32_t worker_asleep;
    alignas(TW_APART) _Atomic uint32_t clients_asleep; // a futex
    alignas(TW_APART) _Atomic uint64_t rounds;         // of the worker's loop, each of which updates `done`
    alignas(TW_APART) uint8_t ring[TW_RING_BYTES];
} tw_shared;

// A relay watches only the host memory that is in use. So the client tells it of each allocation there and
// of its end, in a frame that has no message and no number, and this as its bulk.
typedef struct tw_host_block {
    uint64_t pointer, size;
    uint64_t is_used;
} tw_host_block;

// One end's view.
typedef struct tw_ring {
    tw_shared *shared;
    int doorbell;      // an eventfd that wakes the worker
    uint64_t position; // this end's counter
    uint64_t limit;    // how far it may go without reading the other end's
} tw_ring;

// The nanoseconds of each timestamp. Only the pages in use take memory.
static inline uint64_t *tw_ring_times(const tw_ring *ring)
{
    return (uint64_t *)((char *)ring->shared + TW_TIMES_OFFSET);
}

static inline tw_board *tw_ring_board(const tw_ring *ring)
{
    return (tw_board *)((char *)ring->shared + TW_BOARD_OFFSET);
}

// A memfd whose size can never change, so that a mapping of it cannot fault. -1 on failure.
int tw_memory_create(const char *name, uint64_t size);
// Maps the start of a memfd from tw_memory_create, and refuses any other file. `at` may be NULL.
void *tw_memory_map(int memory, uint64_t size, void *at, tw_error *error);

// The client's end, for one thread at a time. False when the ring has no room yet.
bool tw_ring_put(tw_ring *ring, const Tw__Command *command, const void *bulk, size_t bulk_bytes);
// The same for a frame that was checked.
bool tw_ring_put_frame(tw_ring *ring, const tw_frame *frame);
// Sleeps until the worker moves `counter` away from `seen`, or for `timeout` nanoseconds. For any thread.
void tw_ring_await_worker(const tw_ring *ring, const _Atomic uint64_t *counter, uint64_t seen,
                          uint64_t timeout);

// The worker's end.
bool tw_ring_has_frame(tw_ring *ring);
bool tw_ring_take(tw_ring *ring, tw_frame *frame, tw_error *error);
// Publishes the room that was freed and the work that is done.
void tw_ring_report(tw_ring *ring, uint64_t done);
// Asks for the doorbell to be rung at the next frame. False when there is one already.
bool tw_ring_doze(tw_ring *ring);
// Sleeps until there is a frame, `control` is readable or the time is over. Either may be -1. False when the
// client has hung up.
bool tw_ring_await_either(tw_ring *ring, int socket, int control, int timeout_ms);

#endif
