// Connects each card's arbiter to its workers' pages and processes.
#ifndef TW_SERVER_TURNS_H
#define TW_SERVER_TURNS_H

#include "server/host.h"

// Finds out which devices are one card.
void tw_turns_open(tw_host *host);
void tw_turns_close(tw_host *host);
void tw_turns_join(tw_worker *worker);
void tw_turns_leave(tw_worker *worker);
void tw_turns_decide(tw_card *card);

#endif
