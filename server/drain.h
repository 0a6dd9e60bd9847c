// Moves the contexts off a device, one at a time.
//
// Both ends of a move report and then wait. If both succeeded, the old worker is killed, and only once it is
// dead does the new one serve. Otherwise the new one is killed and the old one goes on. So never do both.
#ifndef TW_SERVER_DRAIN_H
#define TW_SERVER_DRAIN_H

#include "server/host.h"

// On success the drain owns the operator's socket, and sends its report there.
bool tw_drain_start(tw_host *host, const Tw__Request *request, int socket, tw_error *error);
bool tw_drain_undo(tw_host *host, const Tw__Request *request, tw_error *error);
// Starts no more moves, and calls off the one in progress.
void tw_drain_cancel(tw_host *host);
bool tw_drain_involves(const tw_worker *worker);

void tw_drain_hear(tw_worker *worker, const tw_note *note);
// A worker has ended. True when its guest has passed to another.
bool tw_drain_lose(tw_worker *worker, const tw_error *cause);
// Starts the next move, unless one is in progress.
void tw_drain_advance(tw_host *host);

#endif
