#include "server/ledger.h"

#include <inttypes.h>

#include "server/drain.h"
#include "server/guests.h"
#include "server/pool.h"

// How long a context has done nothing before it may be evicted.
#define IDLE_TIME (500 * TW_MILLISECOND)
// How long a new allocation waits for a context to become idle, and for an eviction to finish.
#define ROOM_PATIENCE (2 * TW_SECOND)
#define EVICTION_PATIENCE (120 * TW_SECOND)

tw_holdings tw_ledger_of_worker(const tw_worker *worker)
{
    // Sums must not overflow, whatever the page says.
    uint64_t device = worker->page->bytes[0], host = worker->page->bytes[1];
    uint64_t most = TW_MIN(worker->tenant->highest_quota, TW_WINDOW_BYTES);
    return (tw_holdings){TW_MIN(device, most), TW_MIN(host, most)};
}

// Of all the tenant's programs when `program` is NULL.
static tw_holdings add_up(const tw_host *host, const tw_tenant *tenant, const uint64_t *program)
{
    tw_holdings sum = {0};
    tw_each_linked (tw_guest, guest, &host->guests) {
        if (guest->caller.tenant != tenant || (program && guest->caller.program != *program))
            continue;
        tw_holdings held = tw_ledger_of_worker(guest->worker);
        sum = (tw_holdings){sum.device + held.device, sum.host + held.host};
    }
    return sum;
}

tw_holdings tw_ledger_of_tenant(const tw_host *host, const tw_tenant *tenant)
{
    return add_up(host, tenant, NULL);
}

static bool is_beside(const tw_worker *worker, size_t device)
{
    return worker->guest && worker->host->sites[worker->device].card == worker->host->sites[device].card;
}

uint64_t tw_ledger_used(const tw_host *host, size_t device)
{
    uint64_t used = 0;
    tw_each_linked (tw_worker, worker, &host->workers)
        used += is_beside(worker, device) ? tw_ledger_of_worker(worker).device : 0;
    return used;
}

uint64_t tw_ledger_capacity(const tw_host *host, size_t device)
{
    return TW_MIN(host->catalog->devices[device].memory_bytes, host->config.device_memory);
}

uint64_t tw_ledger_limit(const tw_host *host, const tw_caller *caller)
{
    return TW_MIN(TW_MIN(caller->tenant->rules.memory, caller->memory_limit), host->config.device_memory);
}

void tw_ledger_meter(tw_worker *worker)
{
    const tw_host *host = worker->host;
    worker->page->is_metered =
        host->config.oversubscribe || tw_ledger_limit(host, &worker->guest->caller) != TW_NO_LIMIT;
}

static uint64_t less(uint64_t limit, uint64_t used)
{
    return limit - TW_MIN(limit, used);
}

static uint64_t left_for(const tw_guest *guest, bool program_only)
{
    const tw_caller *caller = &guest->caller;
    tw_holdings held = add_up(guest->host, caller->tenant, program_only ? &caller->program : NULL);
    return less(program_only ? caller->memory_limit : caller->tenant->rules.memory, held.device + held.host);
}

static double mebibytes(uint64_t bytes)
{
    return (double)bytes / TW_MIB;
}

static bool fits_quotas(const tw_guest *guest, uint64_t bytes, tw_error *error)
{
    for (int program_only = 0; program_only < 2; program_only++) {
        uint64_t left = left_for(guest, program_only);
        if (bytes > left)
            return tw_fail(error, TW_OUT_OF_MEMORY, "%.1f MiB is more than the %.1f MiB left of the %s",
                           mebibytes(bytes), mebibytes(left),
                           program_only ? "program's limit" : "tenant's quota");
    }
    return true;
}

// A NULL error grants the memory.
static void answer_charge(tw_worker *worker, bool is_host, uint64_t bytes, const tw_error *error)
{
    tw_note answer = {.kind = TW_NOTE_ANSWER};
    if (error) {
        answer.error = *error;
        worker->host->refusals++;
        tw_guest_log(worker->guest, "refused memory: %s", error->message);
    } else {
        worker->page->bytes[is_host] += bytes;
        worker->is_evicted &= is_host;
    }
    worker->wanted_bytes = 0;
    tw_worker_send(worker, &answer, NULL, 0);
}

// Drivers and other programs need some of a card too, so eviction starts before it is full.
static uint64_t shortfall(const tw_worker *worker)
{
    const tw_host *host = worker->host;
    uint64_t room =
        TW_MIN(host->catalog->devices[worker->device].memory_bytes / 10 * 9, host->config.device_memory);
    return less(tw_ledger_used(host, worker->device) + worker->wanted_bytes, room);
}

static bool may_be_evicted(const tw_worker *worker, const tw_worker *needy)
{
    return worker->guest != needy->guest && is_beside(worker, needy->device) && tw_is_serving(worker) &&
           !worker->is_evicted && tw_ledger_of_worker(worker).device && !tw_drain_involves(worker);
}

static bool is_idle(const tw_worker *worker, uint64_t now)
{
    return !worker->wanted_bytes && now >= worker->spared_until && worker->page->activity == TW_IDLE &&
           worker->page->pulse == worker->seen.pulse && now - worker->seen.stirred_at >= IDLE_TIME;
}

// Evicts one context at a time, the longest idle first. False when there is nothing to wait for.
static bool makes_room(const tw_worker *needy, uint64_t missing, uint64_t now)
{
    tw_worker *victim = NULL;
    uint64_t idle_bytes = 0, all_bytes = 0;
    tw_each_linked (tw_worker, worker, &needy->host->workers) {
        if (!may_be_evicted(worker, needy))
            continue;
        if (worker->evicting_since)
            return true;
        all_bytes += tw_ledger_of_worker(worker).device;
        if (!is_idle(worker, now))
            continue;
        idle_bytes += tw_ledger_of_worker(worker).device;
        victim = !victim || worker->seen.stirred_at < victim->seen.stirred_at ? worker : victim;
    }
    // Beyond what is counted as room the driver may still find some, so a part of what is missing helps too.
    if (victim && idle_bytes >= TW_MIN(missing, all_bytes)) {
        victim->evicting_since = now;
        tw_worker_order(victim, TW_NOTE_EVICT, NULL, 0);
        return true;
    }
    // A context that comes back was promised its memory.
    return all_bytes && (needy->is_restoring || now - needy->wanted_at < ROOM_PATIENCE);
}

static void attend(tw_worker *worker, uint64_t now)
{
    const tw_host *host = worker->host;
    uint64_t bytes = worker->wanted_bytes, missing = shortfall(worker);
    bool could_fit = tw_ledger_of_worker(worker).device + bytes <= tw_ledger_capacity(host, worker->device);
    tw_error error;
    bool is_granted = worker->is_restoring || fits_quotas(worker->guest, bytes, &error);
    if (is_granted && missing && could_fit && (host->config.oversubscribe || worker->is_evicted) &&
        makes_room(worker, missing, now))
        return;
    uint64_t left = less(host->config.device_memory, tw_ledger_used(host, worker->device));
    if (is_granted && bytes > left)
        is_granted =
            tw_fail(&error, TW_OUT_OF_MEMORY, "%.1f MiB is more than the %.1f MiB left on the device",
                    mebibytes(bytes), mebibytes(left));
    answer_charge(worker, false, bytes, is_granted ? NULL : &error);
}

static void finish_eviction(tw_worker *worker, const tw_error *error, uint64_t now)
{
    worker->evicting_since = 0;
    worker->is_evicted = !error->status;
    worker->spared_until = error->status ? now + ROOM_PATIENCE : 0;
    if (error->status)
        tw_guest_log(worker->guest, "could not be evicted: %s", error->message);
    else
        tw_guest_log(worker->guest, "evicted to host memory");
}

void tw_ledger_review(tw_host *host)
{
    uint64_t now = tw_now();
    tw_each_linked (tw_worker, worker, &host->workers) {
        if (worker->evicting_since && now - worker->evicting_since > EVICTION_PATIENCE)
            finish_eviction(worker, &(tw_error){TW_UNKNOWN, "it took too long"}, now);
        if (worker->wanted_bytes && worker->guest)
            attend(worker, now);
    }
}

static void charge(tw_worker *worker, const tw_note *note)
{
    uint64_t bytes = TW_MIN(note->number, 2 * TW_WINDOW_BYTES);
    // The memory of a context that arrives is still counted where it comes from.
    bool is_exempt = !tw_is_serving(worker) || note->is_restoring;
    tw_error error;
    if (note->is_host || !bytes) {
        answer_charge(worker, note->is_host, bytes,
                      is_exempt || fits_quotas(worker->guest, bytes, &error) ? NULL : &error);
        return;
    }
    worker->wanted_bytes = bytes;
    worker->wanted_at = tw_now();
    worker->is_restoring = is_exempt;
    attend(worker, worker->wanted_at);
}

static uint64_t measure(const tw_worker *worker)
{
    const tw_host *host = worker->host;
    const tw_guest *guest = worker->guest;
    uint64_t own = tw_ledger_of_worker(worker).device;
    uint64_t on_card = host->config.oversubscribe ? own : tw_ledger_used(host, worker->device);
    uint64_t left = TW_MIN(left_for(guest, false), left_for(guest, true));
    return TW_MIN(TW_MIN(left, less(host->config.device_memory, on_card)), guest->shown_memory);
}

void tw_ledger_hear(tw_worker *worker, const tw_note *note)
{
    if (note->kind == TW_NOTE_CHARGE) {
        charge(worker, note);
    } else if (note->kind == TW_NOTE_MEASURE) {
        tw_worker_send(worker, &(tw_note){.kind = TW_NOTE_ANSWER, .number = measure(worker)}, NULL, 0);
    } else if (worker->evicting_since) {
        finish_eviction(worker, &note->error, tw_now());
        tw_ledger_review(worker->host);
    }
}
