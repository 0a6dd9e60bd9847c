// Shares one device's time among tenants. One context at a time has the turn. It goes to the tenant whose
// clock, which counts device time divided by weight, is furthest behind.
//
// The arbiter does no I/O and reads no clock. Its caller tells it what each context is doing, calls
// tw_arbiter_decide after each change and at the time that it names, and passes the decisions on.
#ifndef TW_SCHEDULER_ARBITER_H
#define TW_SCHEDULER_ARBITER_H

#include <stdbool.h>

#include "common/clock.h"
#include "common/linked.h"

#define TW_NEVER UINT64_MAX
// The allowance of a tenant that has the device to itself. Its contexts need not report what they do.
#define TW_UNCONTESTED UINT32_MAX

typedef enum tw_priority {
    TW_LOW = -1,
    TW_NORMAL,
    TW_HIGH
} tw_priority;

typedef struct tw_terms {
    uint32_t weight;  // 1 or more
    uint32_t percent; // the most of the device's time, from 1 to 100
    tw_priority priority;
} tw_terms;

// One tenant on one device. Set `terms`, which may change at any time; the rest starts as zeros. It should
// outlast the tenant's contexts, or a tenant could shed its debts by reconnecting.
typedef struct tw_account {
    const tw_terms *terms;
    double clock;
    double credit; // nanoseconds that the cap still allows
    uint64_t credited_at, active_until;
} tw_account;

typedef enum tw_activity {
    TW_IDLE,
    TW_WAITING, // it has work, and none of it is on the device
    TW_RUNNING
} tw_activity;

// One context.
typedef struct tw_seat {
    // From the caller.
    tw_account *account;
    tw_activity activity;
    uint64_t progress; // changes whenever some of its work finishes

    // From the arbiter.
    uint32_t allowance;  // nanoseconds of work that it may have on the device
    bool is_stopped;     // its process must not run
    uint64_t charged_ns; // device time, apart from what was uncontested
    uint64_t allowed_ns; // time in which it was known, or free, to be on the device
    uint64_t stuck_ns;   // of device time that others wanted or its cap forbade, since its last progress

    TAILQ_ENTRY(tw_seat) link;
    bool is_on, is_in_the_way, has_woken, strays;
    uint64_t seen_progress, turn_ended_at;
} tw_seat;

typedef struct tw_arbiter {
    bool can_stop;               // stopping a context's process takes its work off the device, as on a CPU
    TAILQ_HEAD(, tw_seat) seats; // the latest to have had a turn comes last
    tw_seat *holder;
    tw_account *alone;
    double floor; // no active clock lags far behind this
    uint64_t now, turn_began_at;
} tw_arbiter;

void tw_arbiter_init(tw_arbiter *arbiter, bool can_stop);
void tw_arbiter_join(tw_arbiter *arbiter, tw_seat *seat, tw_account *account);
void tw_arbiter_leave(tw_arbiter *arbiter, tw_seat *seat, uint64_t now);
// Sets each seat's allowance and is_stopped. Gives the time of the next decision, or TW_NEVER.
uint64_t tw_arbiter_decide(tw_arbiter *arbiter, uint64_t now);
// Where it can stop contexts: how much of the device this one has used out of turn since the last call.
void tw_arbiter_note_stray(tw_arbiter *arbiter, tw_seat *seat, uint64_t nanoseconds);

#endif
