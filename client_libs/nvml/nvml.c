// NVML, showing a tenant its own share of each device. Nothing here initialises CUDA: programs count devices
// through NVML so that they can still fork.
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "client_libs/base/entry.h"
#include "client_libs/nvml/abi.h"

// NOLINTBEGIN(readability-redundant-declaration): TW_ENTRY declares again what nvidia-smi uses.

// The first of NVIDIA's drivers for the CUDA version that we report.
#define DRIVER_VERSION "595.00.00"

#define CALL(name, ...) TW_ENTRY(nvmlReturn_t, nvml##name, __VA_ARGS__)
#define ALIAS(name, target) TW_ENTRY_ALIAS(nvml##name, nvml##target)
#define ENTER(condition) \
    TW_PASS(!users ? NVML_ERROR_UNINITIALIZED : (condition) ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT)
// A handle is its device's index plus one.
#define INDEX ((unsigned)(uintptr_t)device - 1)
#define ENTER_DEVICE(condition) ENTER((uintptr_t)device - 1 < device_count && (condition))

static atomic_uint users, device_count;

CALL(Init_v2, void)
{
    const tw_extras *extras = tw_get_extras();
    unsigned count;
    if (!extras || extras->count_devices(&count))
        return NVML_ERROR_DRIVER_NOT_LOADED;
    device_count = count;
    users++;
    return NVML_SUCCESS;
}
ALIAS(Init, Init_v2);

CALL(InitWithFlags, unsigned flags)
{
    (void)flags;
    return nvmlInit_v2();
}

CALL(Shutdown, void)
{
    unsigned seen = users;
    while (seen && !atomic_compare_exchange_weak(&users, &seen, seen - 1)) {
    }
    return seen ? NVML_SUCCESS : NVML_ERROR_UNINITIALIZED;
}

TW_ENTRY(const char *, nvmlErrorString, nvmlReturn_t result)
{
    switch (result) {
#define X(name, number, text) \
    case number:              \
        return text;
        X(SUCCESS, 0, "Success")
        TW_NVML_ERRORS(X)
#undef X
    }
    return "Unknown Error";
}

static nvmlReturn_t give_text(char *text, unsigned room, const char *value)
{
    ENTER(text);
    return (unsigned)snprintf(text, room, "%s", value) < room ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

CALL(SystemGetDriverVersion, char *text, unsigned room)
{
    return give_text(text, room, DRIVER_VERSION);
}

CALL(SystemGetNVMLVersion, char *text, unsigned room)
{
    return give_text(text, room, "13." DRIVER_VERSION);
}

CALL(SystemGetCudaDriverVersion_v2, int *version)
{
    return cuDriverGetVersion(version) ? NVML_ERROR_INVALID_ARGUMENT : NVML_SUCCESS;
}
ALIAS(SystemGetCudaDriverVersion, SystemGetCudaDriverVersion_v2);

CALL(SystemGetProcessName, unsigned pid, char *text, unsigned room)
{
    ENTER(text && room);
    char link[32];
    snprintf(link, sizeof link, "/proc/%u/exe", pid);
    const ssize_t length = readlink(link, text, room);
    text[TW_MIN(TW_MAX(length, 0), (ssize_t)room - 1)] = 0;
    return length < 0 ? NVML_ERROR_NOT_FOUND : NVML_SUCCESS;
}

CALL(DeviceGetCount_v2, unsigned *count)
{
    ENTER(count);
    *count = device_count;
    return NVML_SUCCESS;
}
ALIAS(DeviceGetCount, DeviceGetCount_v2);

CALL(DeviceGetHandleByIndex_v2, unsigned index, nvmlDevice_t *device)
{
    ENTER(device && index < device_count);
    *device = (nvmlDevice_t)((uintptr_t)index + 1);
    return NVML_SUCCESS;
}
ALIAS(DeviceGetHandleByIndex, DeviceGetHandleByIndex_v2);

static tw_listed_device described(unsigned index)
{
    return tw_get_extras()->describe(index);
}

CALL(DeviceGetHandleByUUID, const char *uuid, nvmlDevice_t *device)
{
    ENTER(uuid && device);
    for (unsigned i = 0; i < device_count; i++) {
        const tw_listed_device listed = described(i);
        if (!strcasecmp(listed.uuid, uuid))
            return nvmlDeviceGetHandleByIndex_v2(i, device);
    }
    return NVML_ERROR_NOT_FOUND;
}

CALL(DeviceGetHandleByPciBusId_v2, const char *text, nvmlDevice_t *device)
{
    ENTER(text && device);
    CUdevice index;
    return tw_get_extras()->find_on_bus(&index, text)
               ? NVML_ERROR_NOT_FOUND
               : nvmlDeviceGetHandleByIndex_v2((unsigned)index, device);
}
ALIAS(DeviceGetHandleByPciBusId, DeviceGetHandleByPciBusId_v2);

#define NUMBER(Name, value)                                      \
    CALL(DeviceGet##Name, nvmlDevice_t device, unsigned *result) \
    {                                                            \
        ENTER_DEVICE(result);                                    \
        *result = value;                                         \
        return NVML_SUCCESS;                                     \
    }
NUMBER(Index, INDEX)
NUMBER(ComputeMode, NVML_COMPUTEMODE_DEFAULT)
// The daemon keeps its devices open.
NUMBER(PersistenceMode, NVML_FEATURE_ENABLED)
NUMBER(MaxMigDeviceCount, 0)

CALL(DeviceIsMigDeviceHandle, nvmlDevice_t device, unsigned *is_mig)
{
    return nvmlDeviceGetMaxMigDeviceCount(device, is_mig);
}

CALL(DeviceGetName, nvmlDevice_t device, char *text, unsigned room)
{
    ENTER_DEVICE(true);
    // Programs count on the size of NVML's first buffer for this.
    char name[64];
    snprintf(name, sizeof name, "%s", described(INDEX).name);
    return give_text(text, room, name);
}

CALL(DeviceGetUUID, nvmlDevice_t device, char *text, unsigned room)
{
    ENTER_DEVICE(true);
    const tw_listed_device listed = described(INDEX);
    return give_text(text, room, listed.uuid);
}

CALL(DeviceGetPciInfo_v3, nvmlDevice_t device, nvmlPciInfo_t *pci)
{
    ENTER_DEVICE(pci);
    const tw_listed_device at = described(INDEX);
    *pci = (nvmlPciInfo_t){.domain = at.domain, .bus = at.bus, .device = at.slot};
    snprintf(pci->busId, sizeof pci->busId, "%08X:%02X:%02X.0", at.domain, at.bus, at.slot);
    memcpy(pci->busIdLegacy, pci->busId + 4, sizeof pci->busIdLegacy - 1);
    return NVML_SUCCESS;
}

CALL(DeviceGetCudaComputeCapability, nvmlDevice_t device, int *major, int *minor)
{
    ENTER_DEVICE(major && minor);
    const div_t parts = div((int)described(INDEX).capability, 10);
    *major = parts.quot;
    *minor = parts.rem;
    return NVML_SUCCESS;
}

static void forget(tw_usage **usage)
{
    free(*usage);
}

// Asks the daemon, and declares `usage`.
#define MEASURE(condition)                                   \
    ENTER_DEVICE(condition);                                 \
    tw_usage *usage __attribute__((cleanup(forget))) = NULL; \
    TW_PASS(tw_get_extras()->measure(INDEX, &usage) ? NVML_ERROR_GPU_IS_LOST : NVML_SUCCESS)

CALL(DeviceGetMemoryInfo, nvmlDevice_t device, nvmlMemory_t *memory)
{
    MEASURE(memory);
    const uint64_t used = TW_MIN(usage->used_bytes, usage->total_bytes);
    *memory = (nvmlMemory_t){usage->total_bytes, usage->total_bytes - used, used};
    return NVML_SUCCESS;
}

CALL(DeviceGetMemoryInfo_v2, nvmlDevice_t device, nvmlMemory_v2_t *memory)
{
    ENTER_DEVICE(memory);
    if (memory->version != (2 << 24 | sizeof *memory))
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    nvmlMemory_t plain;
    TW_PASS(nvmlDeviceGetMemoryInfo(device, &plain));
    *memory = (nvmlMemory_v2_t){memory->version, plain.total, 0, plain.free, plain.used};
    return NVML_SUCCESS;
}

// How busy the memory is cannot be learnt, and this call has no way to say so.
CALL(DeviceGetUtilizationRates, nvmlDevice_t device, nvmlUtilization_t *rates)
{
    MEASURE(rates);
    *rates = (nvmlUtilization_t){.gpu = usage->busy_percent};
    return NVML_SUCCESS;
}

static nvmlReturn_t make_room(unsigned *count, const void *list, unsigned needed)
{
    const bool fits = !needed || (list && needed <= *count);
    *count = needed;
    return fits ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

#define PROCESSES(Name, type, ...)                                       \
    CALL(Name, nvmlDevice_t device, unsigned *count, type *processes)    \
    {                                                                    \
        MEASURE(count);                                                  \
        TW_PASS(make_room(count, processes, usage->process_count));      \
        for (unsigned i = 0; i < *count; i++)                            \
            processes[i] = (type){usage->processes[i].pid, __VA_ARGS__}; \
        return NVML_SUCCESS;                                             \
    }
PROCESSES(DeviceGetComputeRunningProcesses, nvmlProcessInfo_v1_t, usage->processes[i].bytes)
PROCESSES(DeviceGetComputeRunningProcesses_v3, nvmlProcessInfo_t, usage->processes[i].bytes, UINT_MAX,
          UINT_MAX)
ALIAS(DeviceGetComputeRunningProcesses_v2, DeviceGetComputeRunningProcesses_v3);

CALL(DeviceGetGraphicsRunningProcesses_v3, nvmlDevice_t device, unsigned *count, void *processes)
{
    ENTER_DEVICE(count);
    return make_room(count, processes, 0);
}
ALIAS(DeviceGetGraphicsRunningProcesses, DeviceGetGraphicsRunningProcesses_v3);
ALIAS(DeviceGetGraphicsRunningProcesses_v2, DeviceGetGraphicsRunningProcesses_v3);

// There is one sample of each process, taken now.
CALL(DeviceGetProcessUtilization, nvmlDevice_t device, nvmlProcessUtilizationSample_t *samples,
     unsigned *count, unsigned long long since)
{
    (void)since;
    MEASURE(count);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const unsigned long long microseconds = (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
    TW_PASS(make_room(count, samples, usage->process_count));
    for (unsigned i = 0; i < *count; i++)
        samples[i] = (nvmlProcessUtilizationSample_t){usage->processes[i].pid, microseconds,
                                                      .smUtil = usage->processes[i].busy_percent};
    return *count ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}
// NOLINTEND(readability-redundant-declaration)
