// Host memory through which kernels and the server's relay keep flags in order with what they announce.
//
// Going out, a kernel stamps each write that may be a flag, and the relay sends stamped words after all
// others, in the order of their stamps. Coming in, the relay marks the granules of a change that has not
// landed whole, and a kernel that polls one waits for the rest.
#ifndef TW_COMMON_BOARD_H
#define TW_COMMON_BOARD_H

#include <stdint.h>

enum {
    // A prime, so that evenly spaced flags do not take each other's places.
    TW_STAMP_SLOTS = 65521,
    TW_ARRIVAL_SLOTS = 1 << 15,
    TW_ARRIVAL_BITS = 9,
    TW_BOARD_BYTES = 5 << 18,
    // In a tag's two low bits.
    TW_TAG_NARROW = 1,
    TW_TAG_WIDE = 3, // it stands for the next four bytes too
};

// Each has its own table, so that volatile data does not push flags out.
typedef enum tw_stamp_kind {
    TW_RELEASED, // it follows a fence, or other work
    TW_SHOWN,    // it is volatile, or the like
    TW_STAMP_KINDS
} tw_stamp_kind;

typedef struct tw_board {
    // The low half is a tag: the low half of the pointer to four bytes. The high half counts stamps.
    _Atomic uint64_t stamps[TW_STAMP_KINDS][TW_STAMP_SLOTS];
    _Atomic uint32_t arrivals[TW_ARRIVAL_SLOTS]; // `landed` + 1 while more is to come
    _Atomic uint32_t landed;                     // counts cuts
    _Atomic uint32_t is_used;                    // the worker sets it before the first stamp
} tw_board;
_Static_assert(sizeof(tw_board) <= TW_BOARD_BYTES, "the board has its pages");

static inline uint32_t tw_stamp_slot(uint64_t pointer)
{
    return (uint32_t)(pointer / 4) % TW_STAMP_SLOTS;
}

static inline uint32_t tw_stamp_tag(uint64_t pointer, uint64_t bytes)
{
    return ((uint32_t)pointer & ~3U) | (bytes < 8 ? TW_TAG_NARROW : TW_TAG_WIDE);
}

static inline uint32_t tw_arrival_slot(uint64_t pointer)
{
    return (uint32_t)(pointer >> TW_ARRIVAL_BITS) % TW_ARRIVAL_SLOTS;
}

#endif
