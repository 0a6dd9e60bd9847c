// Copies and memsets: checks their ranges, and picks the route by where the pointers point.
#ifndef TW_CLIENT_LIBCUDA_TRANSFER_H
#define TW_CLIENT_LIBCUDA_TRANSFER_H

#include "client_libcuda/link.h"

enum {
    TW_BLOCKING = 1, // the call has no "Async" in its name
    // The program says that this side is not pageable memory.
    TW_TO_DEVICE = 2,
    TW_FROM_DEVICE = 4,
    TW_IN_ORDER = 8,    // even pageable memory is used only in the stream's order
    TW_CHECK_ONLY = 16, // needs no stream
};

// All take any stream handle but NULL.
CUresult tw_copy_bytes(uint64_t to, uint64_t from, uint64_t size, CUstream stream, unsigned how);
CUresult tw_copy_2d(const CUDA_MEMCPY2D *given, CUstream stream, unsigned how);
CUresult tw_copy_3d(const CUDA_MEMCPY3D *given, CUstream stream, unsigned how);
CUresult tw_copy_3d_peer(const CUDA_MEMCPY3D_PEER *given, CUstream stream, unsigned how);
CUresult tw_fill(Tw__Fill fill, CUstream stream, unsigned how);

// For any memory that was checked, and outside the order of all streams.
CUresult tw_read_now(void *to, uint64_t from, size_t size);
CUresult tw_write_now(uint64_t to, const void *from, size_t size);

#endif
