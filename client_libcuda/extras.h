// What the stand-ins in client_libs/ need to know beyond CUDA's API. cuGetExportTable gives this table, so
// that the library exports exactly what NVIDIA's does. Both sides come from one build. This header, with the
// types and arithmetic that it includes, is all that the stand-ins see of the other folders.
#ifndef TW_CLIENT_LIBCUDA_EXTRAS_H
#define TW_CLIENT_LIBCUDA_EXTRAS_H

#include <stdbool.h>

#include "client_libcuda/cuda_abi.h"
#include "common/error.h"
#include "common/util.h"
#include "common/uuid.h"
#include "proto/fourier.h"

#define TW_EXTRAS_ID "telewarp extras1"

typedef struct tw_traits {
    unsigned compute_units;
    bool is_cpu;
    bool has_matrices;         // mma runs on the device's own matrix units
    bool has_fma32, has_fma64; // and need not emulate it
} tw_traits;

// One of all the devices that the tenant has, in CUDA's order but whatever CUDA_VISIBLE_DEVICES says.
typedef struct tw_listed_device {
    const char *name;
    char uuid[TW_UUID_TEXT];
    unsigned domain, bus, slot;
    unsigned capability; // 80 for 8.0
} tw_listed_device;

typedef struct tw_process_usage {
    unsigned pid, busy_percent;
    uint64_t bytes;
} tw_process_usage;

// The tenant's own share of a device.
typedef struct tw_usage {
    uint64_t total_bytes, used_bytes;
    unsigned busy_percent, process_count;
    tw_process_usage processes[];
} tw_usage;

typedef struct tw_extras {
    CUresult (*traits)(CUdevice device, tw_traits *traits);
    // As in client_libcuda/fourier.h.
    CUresult (*plan)(CUcontext context, const tw_fourier_shape *shape, bool is_wanted, tw_error *error);
    CUresult (*transform)(const tw_fourier *job, CUstream stream);
    // These need no cuInit, so a program that calls them can still fork. The first is to be called first.
    CUresult (*count_devices)(unsigned *count);
    tw_listed_device (*describe)(unsigned index);
    CUresult (*find_on_bus)(CUdevice *index, const char *bus_id);
    // The result is from malloc.
    CUresult (*measure)(unsigned index, tw_usage **usage);
    // As in common/log.h, common/setting.h and call.h.
    void (*log)(const char *format, ...) TW_PRINTF(1);
    void (*make_printable)(char *text);
    const char *(*environment)(const char *name);
    bool (*parse_number)(const char *what, const char *text, uint64_t largest, uint64_t *number,
                         tw_error *error);
    CUresult (*unsupported)(const char *what);
} tw_extras;

extern const tw_extras tw_extras_table;

#endif
