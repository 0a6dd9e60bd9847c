#include "server/catalog.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/arena.h"
#include "common/uuid.h"
#include "proto/greeting.h"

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

static bool is_wanted(const tw_view *view, size_t index)
{
    return !view->hidden.has[index] && (view->backend == TW__BACKEND__ANY ||
                                        view->backend == backend_of(view->catalog->devices[index].backend));
}

static bool works(const tw_view *view, size_t index)
{
    return is_wanted(view, index) && !*view->catalog->devices[index].refusal;
}

static bool is_usable(const tw_view *view, size_t index)
{
    return works(view, index) && !view->drained.has[index];
}

// A drained one counts, or draining it would send new programs to the CPU unnoticed.
static bool has_gpu(const tw_view *view)
{
    for (size_t i = 0; i < view->catalog->count; i++) {
        if (works(view, i) && !view->catalog->devices[i].is_cpu)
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
    if (backend == TW__BACKEND__ANY && !has_gpu(&(tw_view){.catalog = catalog}))
        finish_probe(catalog, start_probe(TW_OPENCL, state_dir));
}

static bool have_one_driver(const tw_device_info *a, const tw_device_info *b)
{
    return a->backend == b->backend && !strcmp(a->driver, b->driver);
}

const char *tw_catalog_label(const tw_catalog *catalog, size_t index, char label[TW_LABEL_BYTES])
{
    tw_backend_kind kind = catalog->devices[index].backend;
    unsigned earlier = 0;
    for (size_t i = 0; i < index; i++)
        earlier += catalog->devices[i].backend == kind;
    snprintf(label, TW_LABEL_BYTES, "%s%u", tw_backend_name(backend_of(kind)), earlier);
    return label;
}

// Two cards of one model can share a made-up UUID, but then they also share a driver.
static bool is_second_sight(const tw_device_info *a, const tw_device_info *b)
{
    return !have_one_driver(a, b) && !memcmp(a->uuid, b->uuid, sizeof a->uuid);
}

bool tw_catalog_same_card(const tw_catalog *catalog, size_t a, size_t b)
{
    const tw_device_info *devices = catalog->devices;
    return a == b || (devices[a].is_cpu && devices[b].is_cpu) || is_second_sight(&devices[a], &devices[b]);
}

bool tw_catalog_is_outclassed(const tw_catalog *catalog, size_t index)
{
    const tw_device_info *device = &catalog->devices[index];
    return device->is_cpu && has_gpu(&(tw_view){.catalog = catalog, .backend = backend_of(device->backend)});
}

bool tw_view_lists(const tw_view *view, size_t index)
{
    for (size_t i = 0; i < index; i++) {
        if (is_usable(view, i) && is_second_sight(&view->catalog->devices[i], &view->catalog->devices[index]))
            return false;
    }
    return is_wanted(view, index);
}

const char *tw_view_unused_because(const tw_view *view, size_t index)
{
    const tw_device_info *device = &view->catalog->devices[index];
    if (view->drained.has[index])
        return "it is drained";
    if (*device->refusal || !device->is_cpu)
        return device->refusal;
    if (has_gpu(view))
        return "a CPU serves only when there is no GPU";
    for (size_t i = 0; i < index; i++) {
        if (is_usable(view, i) && !have_one_driver(&view->catalog->devices[i], device))
            return "the CPU already serves through another driver";
    }
    return "";
}

bool tw_view_uses(const tw_view *view, size_t index)
{
    return tw_view_lists(view, index) && !*tw_view_unused_because(view, index);
}

static bool is_word(const char *word, size_t length, const char *text)
{
    return length == strlen(text) && !strncasecmp(word, text, length);
}

// `ordinal` is negative for a device that has none.
static bool is_named(const tw_catalog *catalog, size_t index, int ordinal, const char *word, size_t length)
{
    const tw_device_info *device = &catalog->devices[index];
    char label[TW_LABEL_BYTES], uuid[TW_UUID_TEXT], number[16];
    tw_uuid_text(device->uuid, sizeof device->uuid, uuid);
    snprintf(number, sizeof number, "%d", ordinal);
    return (ordinal >= 0 && is_word(word, length, number)) || is_word(word, length, "all") ||
           is_word(word, length, tw_catalog_label(catalog, index, label)) ||
           is_word(word, length, tw_backend_name(backend_of(device->backend))) ||
           (length > strlen("GPU-") && !strncasecmp(word, uuid, length));
}

static bool select_word(const tw_view *view, const char *word, size_t length, tw_device_set *chosen)
{
    bool found = false;
    int used = 0;
    for (size_t i = 0; i < view->catalog->count; i++) {
        int ordinal = tw_view_uses(view, i) ? used++ : -1;
        if (works(view, i) && is_named(view->catalog, i, ordinal, word, length))
            found = chosen->has[i] = true;
    }
    return found;
}

bool tw_view_select(const tw_view *view, const char *list, tw_device_set *chosen, tw_error *error)
{
    const char *word = list + strspn(list, TW_SEPARATORS);
    do {
        size_t length = strcspn(word, TW_SEPARATORS);
        if (!select_word(view, word, length, chosen))
            return tw_fail(error, TW_NO_DEVICE,
                           "\"%.*s\" names no usable device; give an ordinal, a name like vulkan0, or a UUID",
                           (int)length, word);
        word += length + strspn(word + length, TW_SEPARATORS);
    } while (*word);
    return true;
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

void tw_view_send(const tw_view *view, uint64_t memory_limit, int socket)
{
    const tw_catalog *catalog = view->catalog;
    tw_arena arena = {0};
    Tw__Reply reply = TW__REPLY__INIT;
    reply.devices = tw_new(&arena, Tw__Device *, catalog->count);
    for (size_t i = 0; i < catalog->count; i++) {
        if (!tw_view_lists(view, i))
            continue;
        Tw__Device *device = reply.devices[reply.n_devices++] = describe(&catalog->devices[i], &arena);
        device->id = (uint32_t)i;
        device->unused_because = (char *)tw_view_unused_because(view, i);
        device->memory_bytes = TW_MIN(device->memory_bytes, memory_limit);
    }
    (void)tw_message_send(socket, &reply.base, NULL, 0);
    tw_arena_free(&arena);
}
