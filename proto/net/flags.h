// Takes the words that kernels have stamped out of the server's changes, and gives them back in the order in
// which they were written. See common/board.h.
//
// All that a flag announces was written before its stamp was drawn. So once a stamp has been seen, and all of
// memory has been read after that, the words with that stamp or an earlier one are ripe: they may follow the
// unstamped changes, even while kernels go on writing.
#ifndef TW_PROTO_NET_FLAGS_H
#define TW_PROTO_NET_FLAGS_H

#include "common/board.h"
#include "proto/net/region.h"

enum {
    TW_MAX_FLAGS = 1 << 16
};

// Four bytes, as they were read once.
typedef struct tw_reading {
    uint32_t stamp, value;
    uint8_t mask; // a bit for each byte that has changed
    bool exists;
} tw_reading;

typedef struct tw_waiting_flag {
    uint64_t pointer;
    tw_reading latest, ripe; // the second is from before this round, and serves a flag that never rests
    uint32_t next;           // in its slot; counts from 1
    bool is_released;
} tw_waiting_flag;

// All zeros but for the board holds nothing.
typedef struct tw_flags {
    const tw_board *board;
    bool has_seen;
    uint32_t newest, horizon; // stamps that were seen so far, and before this round
    uint32_t count, slots[TW_STAMP_SLOTS];
    tw_waiting_flag waiting[TW_MAX_FLAGS];

    // For the caller to send, and then to empty.
    size_t ready_count;
    tw_flag ready[TW_MAX_FLAGS];
} tw_flags;

// A round reads all of memory.
void tw_flags_begin_round(tw_flags *flags);
// Moves them out of a patch, of which these words have just been read.
void tw_flags_divert(tw_flags *flags, tw_patch *patch, uint64_t words);
// Follows a round. With `is_steady`, nothing is written that the round has missed, so all are ripe.
void tw_flags_release(tw_flags *flags, bool is_steady);

// Room is left for one frame of patches.
static inline bool tw_flags_are_crowded(const tw_flags *flags)
{
    return flags->count > TW_MAX_FLAGS / 2;
}

// Makes room, by taking the oldest for data.
void tw_flags_shed(tw_flags *flags);

#endif
