#include "server/places.h"

#include <strings.h>

#include "scheduler/placement.h"
#include "server/ledger.h"

// A context that does nothing now probably will, and so will a program that was just sent to a device.
#define IDLE_LOAD 0.25
#define EXPECTATION TW_SECOND
#define ALL_ABILITIES 0xf

static uint32_t abilities_of(const tw_device_info *device)
{
    return (device->maps_host_memory ? 1U : 0) | (tw_has_virtual_memory(device) ? 2U : 0) |
           (tw_has(&device->caps, TW_HAS_ADDRESSES) ? 4U : 0) | (tw_has(&device->caps, TW_HAS_F64) ? 8U : 0);
}

static double load_on(const tw_host *host, size_t device, uint64_t now)
{
    const tw_site *site = &host->sites[device];
    double load = now < site->expected_until ? site->expected * IDLE_LOAD : 0;
    tw_each_linked (tw_guest, guest, &host->guests)
        load += guest->worker->device == device ? IDLE_LOAD + guest->usage.lately : 0;
    tw_each_linked (tw_tenant, tenant, &host->tenants) {
        // A tenant that has the card to itself counts as active for as long as that lasts.
        if (now < tenant->accounts[site->card].active_until)
            load += tenant->rules.terms.weight * TW_MIN(4 * tenant->usage.lately, 1);
    }
    return load;
}

// Among the devices that the view uses.
static size_t choose(const tw_host *host, const tw_view *view, const tw_needs *needs)
{
    tw_candidate candidates[TW_CATALOG_ROOM];
    uint64_t now = tw_now();
    for (size_t i = 0; i < host->catalog->count; i++) {
        uint64_t total = tw_ledger_capacity(host, i), used = tw_ledger_used(host, i);
        candidates[i] = (tw_candidate){tw_view_uses(view, i),
                                       abilities_of(&host->catalog->devices[i]),
                                       total,
                                       total - TW_MIN(used, total),
                                       host->sites[i].speed,
                                       load_on(host, i, now)};
    }
    size_t best = tw_choose_device(candidates, host->catalog->count, needs);
    if (best < host->catalog->count || !needs->bytes)
        return best;
    // A limit is only the most that a program may need, and eviction may make room.
    return choose(host, view, &(tw_needs){needs->abilities, 0, needs->weight});
}

static tw_view view_of(const tw_host *host, const tw_tenant *tenant, Tw__Backend backend)
{
    tw_view view = {.catalog = host->catalog, .backend = backend, .drained = host->drained};
    // A device that nobody can use stays listed, with the reason.
    for (size_t i = 0; i < host->catalog->count; i++)
        view.hidden.has[i] = !tenant->rules.devices.has[i] && !*host->catalog->devices[i].refusal;
    return view;
}

static void narrow(tw_view *view, const tw_device_set *chosen)
{
    for (size_t i = 0; i < view->catalog->count; i++)
        view->hidden.has[i] |= !chosen->has[i];
}

static void keep_best(tw_host *host, const tw_caller *caller, tw_view *view)
{
    uint64_t bytes = caller->memory_limit == TW_NO_LIMIT ? 0 : caller->memory_limit, now = tw_now();
    size_t best = choose(host, view, &(tw_needs){ALL_ABILITIES, bytes, caller->tenant->rules.terms.weight});
    if (best == host->catalog->count)
        return;
    tw_site *site = &host->sites[best];
    site->expected = now < site->expected_until ? site->expected + 1 : 1;
    site->expected_until = now + EXPECTATION;
    tw_device_set only = {0};
    only.has[best] = true;
    narrow(view, &only);
}

// The list says why such a CPU is not used.
static void show_outclassed(tw_view *view)
{
    for (size_t i = 0; i < view->catalog->count; i++) {
        if (!view->hidden.has[i] || !tw_catalog_is_outclassed(view->catalog, i))
            continue;
        view->hidden.has[i] = false;
        view->hidden.has[i] = tw_view_uses(view, i);
    }
}

bool tw_places_list(tw_host *host, const tw_caller *caller, const Tw__Greeting *greeting, int socket,
                    tw_error *error)
{
    tw_view view = view_of(host, caller->tenant, greeting->backend);
    if (!strcasecmp(greeting->devices, "best")) {
        keep_best(host, caller, &view);
    } else if (*greeting->devices && strcasecmp(greeting->devices, "all") != 0) {
        tw_device_set chosen = {0};
        if (!tw_view_select(&view, greeting->devices, &chosen, error))
            return false;
        narrow(&view, &chosen);
    } else {
        show_outclassed(&view);
    }
    tw_view_send(&view, tw_ledger_limit(host, caller), socket);
    return true;
}

bool tw_place_elsewhere(tw_host *host, const tw_caller *caller, size_t from, uint64_t bytes,
                        const tw_device_set *targets, size_t *device, tw_error *error)
{
    const tw_device_info *devices = host->catalog->devices;
    tw_view view = view_of(host, caller->tenant, TW__BACKEND__ANY);
    if (targets)
        narrow(&view, targets);
    // Only an operator sends a GPU's work to the CPU.
    for (size_t i = 0; i < host->catalog->count; i++)
        view.hidden.has[i] |= !targets && devices[i].is_cpu && !devices[from].is_cpu;
    *device = choose(host, &view,
                     &(tw_needs){abilities_of(&devices[from]), bytes, caller->tenant->rules.terms.weight});
    char label[TW_LABEL_BYTES];
    return *device < host->catalog->count ||
           tw_fail(error, TW_NO_DEVICE, "%s is drained, and tenant %s may use no device that could take over",
                   tw_catalog_label(host->catalog, from, label), caller->tenant->name);
}

bool tw_place_context(tw_host *host, const tw_caller *caller, uint32_t asked, size_t *device, tw_error *error)
{
    char label[TW_LABEL_BYTES];
    *device = asked;
    if (asked >= host->catalog->count || *host->catalog->devices[asked].refusal)
        return tw_fail(error, TW_NO_DEVICE, "there is no usable device %u", asked);
    if (!caller->tenant->rules.devices.has[asked])
        return tw_fail(error, TW_NOT_PERMITTED, "tenant %s may not use %s", caller->tenant->name,
                       tw_catalog_label(host->catalog, asked, label));
    return !host->drained.has[asked] || tw_place_elsewhere(host, caller, asked, 0, NULL, device, error);
}
