// Counts memory, holds tenants to their quotas, and makes room on a full device by evicting idle contexts.
#ifndef TW_SERVER_LEDGER_H
#define TW_SERVER_LEDGER_H

#include "server/host.h"

typedef struct tw_holdings {
    uint64_t device, host;
} tw_holdings;

tw_holdings tw_ledger_of_worker(const tw_worker *worker);
tw_holdings tw_ledger_of_tenant(const tw_host *host, const tw_tenant *tenant);
// What Telewarp's contexts hold of the device's card, and how much they may.
uint64_t tw_ledger_used(const tw_host *host, size_t device);
uint64_t tw_ledger_capacity(const tw_host *host, size_t device);
// The most that the caller could ever hold on a device.
uint64_t tw_ledger_limit(const tw_host *host, const tw_caller *caller);

// Tells the worker whether it must ask before it takes memory.
void tw_ledger_meter(tw_worker *worker);
void tw_ledger_hear(tw_worker *worker, const tw_note *note);
// Attends to the workers that wait for room.
void tw_ledger_review(tw_host *host);

#endif
