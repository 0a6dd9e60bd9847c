// Batches of copies, which go one by one.
#ifndef TW_CLIENT_LIBCUDA_BATCH_H
#define TW_CLIENT_LIBCUDA_BATCH_H

#include <stdbool.h>

#include "client_libcuda/call.h"

// Whether the indices divide `count` items into runs, the first of which starts at 0.
bool tw_are_runs(const size_t *starts, size_t run_count, size_t count);

// Both take any stream handle but NULL. `failed`, unless NULL, gets the index at fault, or SIZE_MAX.
CUresult tw_copy_batch(const CUdeviceptr *to, const CUdeviceptr *from, const size_t *sizes, size_t count,
                       const CUmemcpyAttributes *attributes, const size_t *starts, size_t run_count,
                       size_t *failed, CUstream stream);
CUresult tw_copy_3d_batch(size_t count, const CUDA_MEMCPY3D_BATCH_OP *copies, size_t *failed,
                          unsigned long long flags, CUstream stream);

#endif
