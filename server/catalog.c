#include "server/catalog.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/arena.h"

enum {
    PROBE_SECONDS = 240
};

typedef struct findings {
    tw_device_info devices[TW_MAX_DEVICES];
    size_t count;
    bool complete;
} findings;

typedef struct probe {
    tw_backend_kind kind;
    pid_t child;
    findings *found; // shared with the child
    int failure;     // an errno
} probe;

static Tw__Backend backend_of(tw_backend_kind kind)
{
    return kind == TW_VULKAN ? TW__BACKEND__VULKAN : TW__BACKEND__OPENCL;
}

static probe start_probe(tw_backend_kind kind, const char *state_dir)
{
    findings *found = mmap(NULL, sizeof *found, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = found == MAP_FAILED ? -1 : fork();
    if (child)
        return (probe){kind, child, found, errno};
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(PROBE_SECONDS);
    found->count = tw_devices_probe(kind, state_dir, found->devices);
    found->complete = true;
    _exit(0);
}

static void finish_probe(tw_catalog *catalog, probe started)
{
    int status = 0;
    if (started.child > 0)
        TEMP_FAILURE_RETRY(waitpid(started.child, &status, 0));
    tw_device_info *next = &catalog->devices[catalog->count];
    if (started.child > 0 && started.found->complete) {
        memcpy(next, started.found->devices, started.found->count * sizeof *next);
        catalog->count += started.found->count;
    } else {
        *next = (tw_device_info){.backend = started.kind, .name = "(unknown)"};
        snprintf(next->refusal, sizeof next->refusal, "the search for devices failed: %s",
                 started.child < 0     ? strerror(started.failure)
                 : WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                                       : "a driver ended the process");
        catalog->count++;
    }
    if (started.found != MAP_FAILED)
        munmap(started.found, sizeof *started.found);
}

static bool is_wanted(const tw_device_info *device, Tw__Backend backend)
{
    return backend == TW__BACKEND__ANY || backend == backend_of(device->backend);
}

static bool is_usable(const tw_device_info *device, Tw__Backend backend)
{
    return is_wanted(device, backend) && !*device->refusal;
}

static bool has_gpu(const tw_catalog *catalog, Tw__Backend backend)
{
    for (size_t i = 0; i < catalog->count; i++) {
        if (is_usable(&catalog->devices[i], backend) && !catalog->devices[i].is_cpu)
            return true;
    }
    return false;
}

void tw_catalog_probe(tw_catalog *catalog, Tw__Backend backend, bool hurry, const char *state_dir)
{
    probe first = start_probe(backend == TW__BACKEND__OPENCL ? TW_OPENCL : TW_VULKAN, state_dir);
    if (backend == TW__BACKEND__ANY && !hurry) {
        probe second = start_probe(TW_OPENCL, state_dir);
        finish_probe(catalog, first);
        finish_probe(catalog, second);
        return;
    }
    finish_probe(catalog, first);
    if (backend == TW__BACKEND__ANY && !has_gpu(catalog, backend))
        finish_probe(catalog, start_probe(TW_OPENCL, state_dir));
}

static bool have_one_driver(const tw_device_info *a, const tw_device_info *b)
{
    return a->backend == b->backend && !strcmp(a->driver, b->driver);
}

bool tw_catalog_lists(const tw_catalog *catalog, size_t index, Tw__Backend backend)
{
    const tw_device_info *device = &catalog->devices[index];
    for (size_t i = 0; i < index; i++) {
        const tw_device_info *earlier = &catalog->devices[i];
        // Two cards of one model can share a made-up UUID, but then they also share a driver.
        if (is_usable(earlier, backend) && !have_one_driver(earlier, device) &&
            !memcmp(earlier->uuid, device->uuid, sizeof device->uuid))
            return false;
    }
    return is_wanted(device, backend);
}

const char *tw_catalog_unused_because(const tw_catalog *catalog, size_t index, Tw__Backend backend)
{
    const tw_device_info *device = &catalog->devices[index];
    if (*device->refusal || !device->is_cpu)
        return device->refusal;
    if (has_gpu(catalog, backend))
        return "a CPU serves only when there is no GPU";
    for (size_t i = 0; i < index; i++) {
        if (is_usable(&catalog->devices[i], backend) && !have_one_driver(&catalog->devices[i], device))
            return "the CPU already serves through another driver";
    }
    return "";
}

bool tw_catalog_uses(const tw_catalog *catalog, size_t index, Tw__Backend backend)
{
    return tw_catalog_lists(catalog, index, backend) && !*tw_catalog_unused_because(catalog, index, backend);
}

static Tw__Device *describe(const tw_device_info *info, tw_arena *arena)
{
    Tw__Device *device = tw_new(arena, Tw__Device, 1);
    tw__device__init(device);
    device->backend = backend_of(info->backend);
    device->name = (char *)info->name;
    device->driver = (char *)info->driver;
    device->uuid = (ProtobufCBinaryData){sizeof info->uuid, (uint8_t *)info->uuid};
    device->is_cpu = info->is_cpu;
    device->is_integrated = info->is_integrated;
    device->shares_memory = tw_shares_memory(info);
    device->overlaps_copies = info->overlaps_copies;
    device->has_virtual_memory = tw_has_virtual_memory(info);
    device->maps_host_memory = info->maps_host_memory;
    device->units_are_assumed = info->units_are_assumed;
    device->pci_domain = info->pci_domain;
    device->pci_bus = info->pci_bus;
    device->pci_device = info->pci_device;
    device->compute_units = info->compute_units;
    device->clock_khz = info->clock_khz;
    device->memory_bytes = info->memory_bytes;
    device->largest_allocation = info->largest_allocation;
    device->features = tw_new(arena, char *, TW_FEATURE_COUNT);
    for (tw_feature feature = 0; feature < TW_FEATURE_COUNT; feature++) {
        if (tw_has(&info->caps, feature))
            device->features[device->n_features++] = (char *)tw_feature_name(feature);
    }
    return device;
}

void tw_catalog_send(const tw_catalog *catalog, Tw__Backend backend, int socket)
{
    tw_arena arena = {0};
    Tw__Reply reply = TW__REPLY__INIT;
    reply.devices = tw_new(&arena, Tw__Device *, catalog->count);
    for (size_t i = 0; i < catalog->count; i++) {
        if (!tw_catalog_lists(catalog, i, backend))
            continue;
        Tw__Device *device = reply.devices[reply.n_devices++] = describe(&catalog->devices[i], &arena);
        device->id = (uint32_t)i;
        device->unused_because = (char *)tw_catalog_unused_because(catalog, i, backend);
    }
    (void)tw_message_send(socket, &reply.base, NULL, 0);
    tw_arena_free(&arena);
}
