// The server's relay. To the supervisor and the worker it is a local client. It trusts neither the network
// nor the worker, which on a CPU device runs the same tenant's code.
#ifndef TW_SERVER_NET_FAR_H
#define TW_SERVER_NET_FAR_H

#include "proto/net/relay.h"

// All zeros, with the channel opened, is ready to start.
typedef struct tw_far {
    tw_relay relay;
    int control; // to the gate, which passes each socket sent there on to the supervisor

    // Counts of replies.
    uint64_t asked, answered;
    uint64_t placing;   // the one that tells where the offered segment lies
    bool is_offered;    // the worker has the segment of the command that is waiting
    uint64_t revealing; // the one that answers `reveal`
    Tw__Reveal reveal;

    uint64_t looked_at;  // what was done before the last look at exposed memory
    uint64_t busy_since; // when the first command after that came
    Tw__Note reported;
    uint8_t reply[TW_MAX_BULK];
    tw_flags flags;
} tw_far;

void tw_far_start(tw_far *far, int control);
// Passes on what the daemon has to say. False when there was nothing.
bool tw_far_listen(tw_far *far, bool even_unasked);
// Runs until the session is over.
void tw_far_serve(tw_far *far);

#endif
