#include "client_libcuda/extras.h"

#include <stdlib.h>
#include <string.h>

#include "client_libcuda/context.h"
#include "client_libcuda/device.h"
#include "client_libcuda/fourier.h"
#include "common/log.h"
#include "common/setting.h"
#include "proto/greeting.h"

static bool has(const Tw__Device *device, const char *feature)
{
    for (size_t i = 0; i < device->n_features; i++) {
        if (!strcmp(device->features[i], feature))
            return true;
    }
    return false;
}

static CUresult get_traits(CUdevice ordinal, tw_traits *traits)
{
    TW_TRY(tw_device_ready(ordinal));
    const Tw__Device *device = tw_driver.devices[ordinal];
    *traits = (tw_traits){.compute_units = device->compute_units ? device->compute_units : 1,
                          .is_cpu = device->is_cpu,
                          .has_matrices = has(device, "matrices") && has(device, "warp32"),
                          .has_fma32 = has(device, "fma32") || has(device, "contract32"),
                          .has_fma64 = has(device, "fma64")};
    return CUDA_SUCCESS;
}

static tw_driver_state all;

// A failure is not kept, since a monitor may be started before its daemon.
static CUresult count_devices(unsigned *count)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    TW_LOCK(&lock);
    const CUresult result = all.device_count ? CUDA_SUCCESS : tw_find_devices(&all);
    if (result) {
        for (size_t i = 0; i < all.named.count; i++)
            tw_reply_free(all.lists[i]);
        tw_servers_free(&all.named);
        all = (tw_driver_state){0};
    }
    *count = (unsigned)all.device_count;
    return result;
}

static tw_listed_device describe(unsigned index)
{
    const Tw__Device *device = all.devices[index];
    const tw_bus_id id = tw_bus_id_of(device);
    tw_listed_device listed = {device->name, "", id.domain, id.bus, id.slot, all.capability};
    tw_uuid_text(device->uuid.data, device->uuid.len, listed.uuid);
    return listed;
}

static CUresult find_on_bus(CUdevice *index, const char *bus_id)
{
    return tw_device_on_bus(&all, index, bus_id);
}

// A process may have several contexts.
static void add_context(tw_usage *usage, const Tw__ContextReport *context)
{
    tw_process_usage *process = usage->processes;
    while (process < usage->processes + usage->process_count && process->pid != context->pid)
        process++;
    usage->process_count += process == usage->processes + usage->process_count;
    process->pid = context->pid;
    process->bytes += context->device_bytes;
    process->busy_percent = TW_MIN(process->busy_percent + context->busy_percent, 100);
}

static CUresult read_report(const Tw__Report *report, uint32_t id, tw_usage **result)
{
    size_t place = 0;
    while (place < report->n_devices && report->devices[place]->id != id)
        place++;
    if (place == report->n_devices)
        return CUDA_ERROR_INVALID_DEVICE;
    const Tw__DeviceReport *device = report->devices[place];
    tw_usage *usage = *result = calloc(1, sizeof *usage + report->n_contexts * sizeof *usage->processes);
    if (!usage)
        return CUDA_ERROR_OUT_OF_MEMORY;
    usage->total_bytes = device->memory_bytes;
    usage->used_bytes = device->used_bytes;
    usage->busy_percent = TW_MIN(device->busy_percent, 100);
    for (size_t i = 0; i < report->n_contexts; i++) {
        if (report->contexts[i]->opened_device == id)
            add_context(usage, report->contexts[i]);
    }
    return CUDA_SUCCESS;
}

static CUresult measure(unsigned index, tw_usage **usage)
{
    const Tw__Device *device = all.devices[index];
    tw_error error;
    Tw__Report *report =
        tw_server_request(tw_server_of(&all, device), &(Tw__Request)TW__REQUEST__INIT, &error);
    if (!report)
        return tw_report(&error);
    const CUresult result = read_report(report, device->id, usage);
    tw__report__free_unpacked(report, NULL);
    return result;
}

const tw_extras tw_extras_table = {get_traits,        tw_fourier_plan, tw_fourier_run,  count_devices,
                                   describe,          find_on_bus,     measure,         tw_log,
                                   tw_make_printable, tw_environment,  tw_parse_number, tw_unsupported};
