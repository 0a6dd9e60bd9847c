// What the stand-ins in client_libs/ need to know beyond CUDA's API. cuGetExportTable gives this table, so
// that the library exports exactly what NVIDIA's does. Both sides come from one build.
#ifndef TW_CLIENT_LIBCUDA_EXTRAS_H
#define TW_CLIENT_LIBCUDA_EXTRAS_H

#include <stdbool.h>

#include "client_libcuda/cuda_abi.h"

#define TW_EXTRAS_ID "telewarp extras1"

typedef struct tw_traits {
    unsigned compute_units;
    bool is_cpu;
    bool has_matrices;         // mma runs on the device's own matrix units
    bool has_fma32, has_fma64; // and need not emulate it
} tw_traits;

typedef struct tw_extras {
    CUresult (*traits)(CUdevice device, tw_traits *traits);
} tw_extras;

extern const tw_extras tw_extras_table;

#endif
