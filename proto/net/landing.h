// Writes patches to memory that someone may be polling.
//
// Where the board does not serve, the reader cannot be stopped and nothing says which word is a flag. So the
// words that behave most like one go last. In case that is wrong, all that is slow is done beforehand, and
// the stores follow each other about as fast as a reader can fetch one line after another.
#ifndef TW_PROTO_NET_LANDING_H
#define TW_PROTO_NET_LANDING_H

#include "proto/net/region.h"

typedef struct tw_landing {
    uint8_t *bytes;
    const tw_patch *patch;
    uint64_t changes, signals[TW_SIGNALS]; // a bit for each word
} tw_landing;

// Takes a patch for one of the region's granules into the twin. Where it may be polled, it also finds the
// signals and fetches the lines to be written.
tw_landing tw_landing_prepare(const tw_region *region, const tw_patch *patch, bool is_polled);

// A reader sees all of a word's change or none, and a writer of the other bytes loses nothing.
typedef void tw_storer(const tw_landing *landing, uint64_t words);
tw_storer tw_land_words;
// That, or one that stores any part of a line at once.
tw_storer *tw_fastest_storer(void);

void tw_land(const tw_landing *landings, size_t count, tw_storer *store);
// Writes the twin too.
void tw_land_flag(const tw_region *region, const tw_flag *flag);

#endif
