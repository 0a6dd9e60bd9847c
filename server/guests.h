// The life of a client's context, as the supervisor sees it.
#ifndef TW_SERVER_GUESTS_H
#define TW_SERVER_GUESTS_H

#include "server/host.h"

// Hands a connection to a worker. On success the guest owns it, and its worker ends when the client leaves.
bool tw_guest_open(tw_host *host, const tw_caller *caller, const Tw__Open *open, int socket, tw_error *error);
// A worker on that device, which takes turns for the guest and waits for its order.
tw_worker *tw_guest_hire(tw_guest *guest, size_t device, tw_error *error);
// NULL when it has ended.
tw_guest *tw_guest_numbered(const tw_host *host, uint64_t id);
// Lets the worker end by itself.
void tw_guest_dismiss(tw_guest *guest);
// Kills the worker, and gives the client the cause.
void tw_guest_end(tw_guest *guest, const tw_error *cause);
void tw_guest_log(const tw_guest *guest, const char *format, ...) TW_PRINTF(2);

// From the pool: a worker that has a guest has sent a note, or has ended. `*descriptor` may be taken.
void tw_guest_hear(tw_worker *worker, const tw_note *note, int *descriptor);
void tw_guest_lose(tw_worker *worker, const tw_error *cause);

#endif
