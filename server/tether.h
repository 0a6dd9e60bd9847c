// A worker's tie to the supervisor. It is the context's warden, and it brings the supervisor's orders.
#ifndef TW_SERVER_TETHER_H
#define TW_SERVER_TETHER_H

#include "proto/socket.h"
#include "proto/spin.h"
#include "server/control.h"

typedef struct tw_errand {
    uint32_t kind; // a tw_note_kind, or 0 for none
    uint64_t window;
    int descriptors[TW_MAX_DESCRIPTORS];
} tw_errand;

typedef struct tw_tether {
    tw_warden warden;
    void (*before_sleep)(struct tw_tether *); // while it waits for a turn
    tw_errand order;                          // the latest
    bool must_evict;

    tw_page *page;
    tw_spin spin;
    tw_activity activity;
    uint64_t lingers_until, pulse;
    uint32_t orders_read;
    bool is_evicting;
    uint64_t prepaid_bytes;
} tw_tether;

// Reads the briefing. Here and below, the worker exits if the supervisor has gone.
void tw_tether_open(tw_tether *self, tw_briefing *briefing);
// For each turn of the worker's loop: takes in new orders, and gives up a turn that is no longer used.
void tw_tether_tick(tw_tether *self);
// Whether the next tick would bring an order.
bool tw_tether_has_mail(const tw_tether *self);
// False while it keeps the turn for work that may come, or has an order to carry out.
bool tw_tether_may_sleep(tw_tether *self, bool is_busy);
// Gives up the turn, and waits for an order.
void tw_tether_await_order(tw_tether *self);
// The same, and passes the order's descriptors to the caller.
tw_errand tw_tether_take_order(tw_tether *self);
// `error` may be NULL.
void tw_tether_tell(tw_note_kind kind, const tw_error *error);
// Evicts the context, or with NULL declines to, and reports on it.
void tw_tether_evict(tw_tether *self, tw_context *context);

#endif
