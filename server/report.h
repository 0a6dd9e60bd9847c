// What the daemon is doing, for operators, metrics and tenants.
#ifndef TW_SERVER_REPORT_H
#define TW_SERVER_REPORT_H

#include "server/host.h"

// With a caller, only what is its tenant's. The result lies in the arena and points into the host.
Tw__Report *tw_report_make(const tw_host *host, const tw_caller *caller, tw_arena *arena);

#endif
