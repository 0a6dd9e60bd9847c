// The client reserves a window of this size in its address space, with this alignment. Every pointer of the
// context lies in it, at one fixed distance from its device address.
#ifndef TW_PROTO_WINDOW_H
#define TW_PROTO_WINDOW_H

#include <stdint.h>

#define TW_WINDOW_BYTES ((uint64_t)1 << 40)
#define TW_WINDOW_ALIGNMENT ((uint64_t)2 << 20)

#endif
