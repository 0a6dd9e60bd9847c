// Collects the changes to exposed memory so that a flag does not leave without what it announces.
//
// A pass reads one granule after another, so it can find a flag and have missed the data. Hence changes are
// held, and read again until they are steady. If a pass over the rest then finds nothing, all of memory was
// as collected at one moment: a cut. One frame's worth is held. Beyond that, granules amid other changes
// leave at once, unless a word of theirs counts as a flag does.
#ifndef TW_PROTO_NET_CUT_H
#define TW_PROTO_NET_CUT_H

#include "proto/net/flags.h"
#include "proto/net/mirror.h"

typedef struct tw_change {
    uint64_t loneliness; // about how many bytes beside and within it have not changed
    bool counts;         // a few of its words have grown by 1
    tw_patch patch;
} tw_change;

// All zeros holds nothing.
typedef struct tw_cut {
    tw_flags *flags; // takes the stamped words; NULL at the client
    size_t count;
    tw_change held[TW_MAX_PATCHES];
    size_t lowest; // in rank, once it is full

    // The pass.
    uint64_t cursor;
    bool has_news;
    tw_change latest; // which waits to learn how far the next one is
    size_t skip_count;
    uint64_t skipped[TW_MAX_PATCHES]; // what was held before it, falling

    // For the caller to send, and then to empty.
    size_t ready_count;
    tw_patch ready[TW_MAX_PATCHES];
} tw_cut;

// Begins a round, which a pass ends: reads what is held again. False when it keeps changing.
bool tw_cut_settle(tw_cut *cut, tw_mirror *mirror);
void tw_cut_begin_pass(tw_cut *cut);
// Reads a bounded amount of what is not held. False at the pass's end.
bool tw_cut_step(tw_cut *cut, tw_mirror *mirror);
// Makes ready all that is held, the likeliest flags last.
void tw_cut_close(tw_cut *cut);

#endif
