#include "server/report.h"

#include "server/config_values.h"
#include "server/drain.h"
#include "server/ledger.h"

static uint32_t percent(double part)
{
    return (uint32_t)(100 * part + 0.5);
}

static char *state_of(const tw_worker *worker)
{
    uint32_t activity = worker->page->activity;
    if (tw_drain_involves(worker))
        return "moving";
    if (worker->is_stopped || worker->wanted_bytes || activity == TW_WAITING)
        return "waiting";
    if (worker->is_evicted)
        return "evicted";
    return activity == TW_RUNNING && !worker->page->lingers_until ? "running" : "idle";
}

static Tw__ContextReport *describe_guest(tw_guest *guest, tw_arena *arena)
{
    Tw__ContextReport *report = tw_new(arena, Tw__ContextReport, 1);
    tw_holdings held = tw_ledger_of_worker(guest->worker);
    tw__context_report__init(report);
    report->id = guest->id;
    report->tenant = guest->caller.tenant->name;
    report->device = (uint32_t)guest->worker->device;
    report->opened_device = (uint32_t)guest->opened_device;
    report->pid = guest->caller.pid;
    report->origin = guest->caller.origin;
    report->worker_pid = (uint32_t)guest->worker->process.pid;
    report->state = state_of(guest->worker);
    report->device_bytes = held.device;
    report->host_bytes = held.host;
    report->busy_ns = guest->usage.total_ns;
    report->busy_percent = percent(guest->usage.lately);
    return report;
}

static Tw__TenantReport *describe_tenant(const tw_host *host, tw_tenant *tenant, tw_arena *arena)
{
    Tw__TenantReport *report = tw_new(arena, Tw__TenantReport, 1);
    tw_holdings held = tw_ledger_of_tenant(host, tenant);
    tw__tenant_report__init(report);
    report->name = tenant->name;
    report->weight = tenant->rules.terms.weight;
    report->priority = (char *)tw_priority_name(tenant->rules.terms.priority);
    report->compute_percent = tenant->rules.terms.percent;
    report->memory_limit = tenant->rules.memory;
    report->context_limit = tenant->rules.contexts;
    report->contexts = tenant->guests;
    report->device_bytes = held.device;
    report->host_bytes = held.host;
    report->busy_ns = tenant->usage.total_ns;
    report->busy_percent = percent(tenant->usage.lately);
    return report;
}

// A tenant sees its contexts on the devices that it opened, and an operator sees where they are now.
static Tw__DeviceReport *describe_device(const tw_host *host, const tw_caller *caller, size_t device,
                                         tw_arena *arena)
{
    Tw__DeviceReport *report = tw_new(arena, Tw__DeviceReport, 1);
    tw__device_report__init(report);
    report->id = (uint32_t)device;
    report->label = (char *)tw_catalog_label(host->catalog, device, tw_new(arena, char, TW_LABEL_BYTES));
    report->name = (char *)host->catalog->devices[device].name;
    report->is_drained = host->drained.has[device];
    report->memory_bytes =
        TW_MIN(tw_ledger_capacity(host, device), caller ? tw_ledger_limit(host, caller) : TW_NO_LIMIT);
    tw_usage usage = {0};
    tw_each_linked (tw_guest, guest, &host->guests) {
        if (caller ? guest->caller.tenant != caller->tenant || guest->opened_device != device
                   : guest->worker->device != device)
            continue;
        report->contexts++;
        report->used_bytes += tw_ledger_of_worker(guest->worker).device;
        usage.total_ns += guest->usage.total_ns;
        usage.lately += guest->usage.lately;
    }
    usage = caller ? usage : host->sites[device].usage;
    report->busy_ns = usage.total_ns;
    report->busy_percent = percent(TW_MIN(usage.lately, 1));
    return report;
}

Tw__Report *tw_report_make(const tw_host *host, const tw_caller *caller, tw_arena *arena)
{
    tw_list(Tw__DeviceReport *) devices = {0};
    tw_list(Tw__TenantReport *) tenants = {0};
    tw_list(Tw__ContextReport *) contexts = {0};
    for (size_t i = 0; i < host->catalog->count; i++) {
        if (!*host->catalog->devices[i].refusal && (!caller || caller->tenant->rules.devices.has[i]))
            tw_push(arena, devices, describe_device(host, caller, i, arena));
    }
    tw_each_linked (tw_tenant, tenant, &host->tenants) {
        if (!caller || tenant == caller->tenant)
            tw_push(arena, tenants, describe_tenant(host, tenant, arena));
    }
    tw_each_linked (tw_guest, guest, &host->guests) {
        if (!caller || guest->caller.tenant == caller->tenant)
            tw_push(arena, contexts, describe_guest(guest, arena));
    }
    Tw__Report *report = tw_new(arena, Tw__Report, 1);
    tw__report__init(report);
    report->uptime_ns = tw_now() - host->started_at;
    report->is_sandboxed = host->settings->sandbox.is_on;
    report->refusals = caller ? 0 : host->refusals;
    report->faults = caller ? 0 : host->faults;
    report->devices = devices.at;
    report->n_devices = devices.count;
    report->tenants = tenants.at;
    report->n_tenants = tenants.count;
    report->contexts = contexts.at;
    report->n_contexts = contexts.count;
    return report;
}
