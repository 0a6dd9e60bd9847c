// The calls of libcuda.so.1 that the stand-ins make.
#ifndef TW_CLIENT_LIBS_BASE_DRIVER_H
#define TW_CLIENT_LIBS_BASE_DRIVER_H

#include "client_libcuda/extras.h"

CUresult cuInit(unsigned flags);
CUresult cuDriverGetVersion(int *version);
CUresult cuGetExportTable(const void **table, const CUuuid *id);
CUresult cuCtxGetCurrent(CUcontext *context);
CUresult cuCtxSetCurrent(CUcontext context);
CUresult cuCtxGetDevice(CUdevice *device);
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device);
CUresult cuLibraryLoadData(CUlibrary *library, const void *data, CUjit_option *jit_names, void **jit_values,
                           unsigned jit_count, CUlibraryOption *names, void **values, unsigned count);
CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name);
CUresult cuLibraryUnload(CUlibrary library);
CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra);
CUresult cuMemGetAddressRange_v2(CUdeviceptr *start, size_t *size, CUdeviceptr pointer);
CUresult cuMemAllocAsync(CUdeviceptr *pointer, size_t size, CUstream stream);
CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream);
CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, CUstream stream);
CUresult cuMemcpy2D_v2(const CUDA_MEMCPY2D *copy);
CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D *copy, CUstream stream);
CUresult cuStreamSynchronize(CUstream stream);

// NULL, after a line that says so, when the driver is not Telewarp's.
const tw_extras *tw_get_extras(void);
// Logs a line through the driver.
void tw_say(const char *format, ...) TW_PRINTF(1);

// Describes the current context's device. A thread with no context gets `*context`, or as with NVIDIA's
// runtime the first device's primary one. Afterwards `*context` is the current one.
CUresult tw_attach(CUcontext *context, tw_traits *traits);

#endif
