// Managed memory is host memory that kernels reach where it lies, or else in a shadow (shadow.h). Advice and
// prefetches move nothing, and are only remembered for the program to read back.
#ifndef TW_CLIENT_LIBCUDA_MANAGED_H
#define TW_CLIENT_LIBCUDA_MANAGED_H

#include "client_libcuda/driver.h"

// What the older calls mean by a device's ordinal or CU_DEVICE_CPU.
CUmemLocation tw_location_of(CUdevice device);

// These take any stream handle but NULL.
CUresult tw_prefetch(CUdeviceptr pointer, size_t size, CUmemLocation location, CUstream stream);
CUresult tw_attach(CUstream stream, CUdeviceptr pointer, size_t size, unsigned flags);

#endif
