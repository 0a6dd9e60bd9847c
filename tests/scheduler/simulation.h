// A device with clients on it, in simulated time. The clients follow the workers' rules for turns, and the
// device divides its time evenly among all that have work on it, as drivers do.
#ifndef TW_TESTS_SCHEDULER_SIMULATION_H
#define TW_TESTS_SCHEDULER_SIMULATION_H

#include "scheduler/arbiter.h"

typedef struct client {
    tw_seat seat; // first, so that a seat leads to its client
    // It asks for `burst` of work, waits for it, and pauses. The work cannot be cut finer than `grain`.
    uint64_t burst, grain, pause;
    uint64_t bursts_left; // or 0 for no end

    uint64_t served, worst_latency;
    bool has_left;

    uint64_t unsent, in_flight, piece_left; // nanoseconds of work
    uint64_t asked_at, acts_at;
} client;

typedef struct device {
    tw_arbiter arbiter;
    uint64_t now, decide_at;
    uint64_t busy, wasted; // the latter: idle while a tenant without a cap had work
    uint64_t decisions;
} device;

void device_init(device *self, bool can_stop);
void device_add(device *self, client *newcomer, tw_account *account);
void device_run(device *self, uint64_t until);

#endif
