// Passes memory's descriptors between the contexts of one tenant on one device, for CUDA's IPC.
#ifndef TW_SERVER_OFFERS_H
#define TW_SERVER_OFFERS_H

#include "server/host.h"

void tw_offers_hear(tw_worker *worker, const tw_note *note, int *descriptor);
void tw_offers_drop(tw_worker *worker);

#endif
