// One relay's copy of a segment of host memory.
//
// Where kernels can reach it, it is exposed, and has a twin: the bytes as both ends last agreed on them. What
// differs from the twin was written at this end, and only those bytes are written at the other. So the
// program and a kernel may use neighbouring bytes, and no page is ever protected.
#ifndef TW_PROTO_NET_REGION_H
#define TW_PROTO_NET_REGION_H

#include <stddef.h>

#include "common/error.h"
#include "proto/telewarp.pb-c.h"

enum {
    // Allocations start at multiples of this.
    TW_GRANULE = 512,
    TW_GRANULE_WORDS = TW_GRANULE / sizeof(uint64_t),
};

typedef enum tw_granule_state {
    TW_UNUSED,
    TW_HIDDEN, // only copies use it
    TW_EXPOSED,
} tw_granule_state;

typedef struct tw_region {
    uint64_t pointer, size;
    uint8_t *bytes;
    uint32_t segment;
    // The rest is for pinned segments only.
    uint8_t *twin;
    uint8_t *states;       // of each granule
    uint64_t exposed;      // granules
    Tw__Exposure exposure; // that the worker has granted
    Tw__Exposure wanted;   // by the client's relay, before the next kernel
    uint64_t last_copy;    // the number of the last command that names a part that is not exposed
} tw_region;

// A granule that has changed.
typedef struct tw_patch {
    uint64_t pointer;
    uint8_t masks[TW_GRANULE_WORDS]; // a bit for each byte that counts
    uint64_t words[TW_GRANULE_WORDS];
} tw_patch;

// A word that has changed, and must land after those before it.
typedef struct tw_flag {
    uint64_t pointer, word;
    uint32_t mask; // as in a patch
    uint32_t age;  // for the sender
} tw_flag;

// How flags change, in a half of a word. The later is the surer sign.
typedef enum tw_signal {
    TW_TOGGLED, // from 0, or to 0
    TW_COUNTED, // up by 1
    TW_SIGNALS,
} tw_signal;

// A bit for each of a granule's words that has changed in that way.
uint64_t tw_granule_signals(const uint64_t *before, const uint64_t *after, tw_signal signal);

// Maps a sealed memfd, which the caller keeps.
bool tw_region_open(tw_region *region, int memory, uint64_t size, tw_error *error);
void tw_region_close(tw_region *region);

// Offsets and sizes below are whole granules within the region.

void tw_region_set(tw_region *region, uint64_t offset, uint64_t size, tw_granule_state state);
// Both ends take the range for zeros. The server `clears` its bytes to make that true.
void tw_region_expose(tw_region *region, uint64_t offset, uint64_t size, bool clears);
// The first granule from `offset` on that is in the state, or the region's size.
uint64_t tw_region_find(const tw_region *region, uint64_t offset, tw_granule_state state);
// A bit for each of the granule's words that has changed.
uint64_t tw_region_changes(const tw_region *region, uint64_t offset);
// Adds the granule's changes to the patch, and takes them into the twin. Gives their words' bits.
uint64_t tw_region_diff(tw_region *region, uint64_t offset, tw_patch *patch);

#endif
