// Works out which pinned memory kernels can reach, so that the rest need not be watched.
//
// A kernel can use only pointers that it was given. So whatever goes to the device is searched for words that
// point into an allocation, as a conservative garbage collector would. A word that only looks like one costs
// time, and does no harm.
#ifndef TW_CLIENT_LIBCUDA_NET_REACH_H
#define TW_CLIENT_LIBCUDA_NET_REACH_H

#include "proto/net/mirror.h"

// Takes note of an allocation or its end. True when some of the range was exposed until now.
bool tw_reach_note(tw_mirror *mirror, const tw_host_block *block);
// Marks as wanted what the words point to. They start every `step` bytes.
void tw_reach_search(tw_mirror *mirror, const uint8_t *bytes, size_t size, size_t step);
// The same for the pointers that a command itself holds.
void tw_reach_search_command(tw_mirror *mirror, const Tw__Command *command, const tw_frame *frame);

#endif
