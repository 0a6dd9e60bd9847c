// What a context asks of whoever shares out its device. A context without a warden has the device to itself.
// The functions run inside the context's calls, so they must make none of those.
#ifndef TW_SERVER_DEVICE_WARDEN_H
#define TW_SERVER_DEVICE_WARDEN_H

#include "common/clock.h"
#include "common/error.h"

// The most work that a context has in flight. A newcomer waits no longer for it, and drivers' watchdogs
// allow each submission far more.
#define TW_FULL_ALLOWANCE (100 * TW_MILLISECOND)

typedef struct tw_demand {
    uint64_t device_ns; // that its finished work has taken, in all
    bool is_running;    // it has work on the device
    bool wants_more;    // it has work that is not there yet
} tw_demand;

// The name under which memory is offered to the tenant's other contexts. It is random.
typedef struct tw_offer {
    uint8_t bytes[16];
} tw_offer;

typedef struct tw_warden {
    void *data;

    // Comes before each submission and after each has finished. Gives the nanoseconds of work that may be in
    // flight, at most TW_FULL_ALLOWANCE; launches are cut into slices of about half of that. With 0, nothing
    // more is submitted. Only an idle context that wants more sets `may_sleep`: the answer may then wait for
    // a turn, and the question comes again for as long as that is 0.
    uint64_t (*allowance)(void *data, const tw_demand *demand, bool may_sleep);

    // Comes before memory is taken, and may refuse. Host memory is pinned, or holds evicted device memory.
    bool (*charge)(void *data, bool is_host, uint64_t bytes, tw_error *error);
    void (*refund)(void *data, bool is_host, uint64_t bytes);
    // The device memory that `charge` would still grant.
    uint64_t (*memory_left)(void *data);

    // Keeps a copy of the descriptor for the same tenant's contexts on the same device, until it is
    // withdrawn or this context ends.
    bool (*offer)(void *data, const tw_offer *name, int descriptor, uint64_t bytes, tw_error *error);
    void (*withdraw)(void *data, const tw_offer *name);
    // A copy of such a descriptor and its `bytes`, or -1.
    int (*accept)(void *data, const tw_offer *name, uint64_t *bytes, tw_error *error);

    // Optional. Comes before evicted memory returns, with all of its bytes, which are then charged piece by
    // piece.
    bool (*reserve)(void *data, uint64_t bytes, tw_error *error);
    // Optional. Code is about to be read or compiled, which takes as long as the client likes.
    void (*will_compile)(void *data);
} tw_warden;

#endif
