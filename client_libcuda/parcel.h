// What one process hands to another to share memory. The daemon keeps the memory under a random name, an
// offer, for the tenant's other contexts on the device.
#ifndef TW_CLIENT_LIBCUDA_PARCEL_H
#define TW_CLIENT_LIBCUDA_PARCEL_H

#include "client_libcuda/driver.h"

typedef enum tw_parcel_kind {
    TW_PARCEL_MEMORY = 0x74771001,
    TW_PARCEL_EVENT,
    TW_PARCEL_PAGES,
    TW_PARCEL_POOL,
    TW_PARCEL_LOAN,
} tw_parcel_kind;

// It fills each of CUDA's opaque handles exactly.
typedef struct tw_parcel {
    uint64_t kind;
    uint64_t sender; // differs between processes
    CUuuid device;
    uint8_t offer[16];
    uint64_t offset, size; // of an allocation within its segment
} tw_parcel;

tw_parcel tw_parcel_new(tw_parcel_kind kind, CUdevice device);
bool tw_parcel_is_own(const tw_parcel *parcel);
// Checks the kind, and finds the device among the visible ones.
CUresult tw_parcel_check(const tw_parcel *parcel, tw_parcel_kind kind, CUdevice *device);

// These need the context entered. `id` is a segment's or, in a parcel of pages, theirs.
CUresult tw_parcel_offer(tw_parcel *parcel, CUcontext context, uint32_t id);
CUresult tw_parcel_accept(const tw_parcel *parcel, CUcontext context, uint32_t id, uint64_t *pointer,
                          uint64_t *size);

// Puts the parcel into a socket, `*given`. Unless `kept` is NULL it gets the other end, which hangs up when
// all processes have closed theirs.
CUresult tw_parcel_wrap(const tw_parcel *parcel, int *given, int *kept);
// Takes what the importing calls get, and leaves the parcel there for other readers.
CUresult tw_parcel_unwrap(const void *handle, CUmemAllocationHandleType type, tw_parcel *parcel);

#endif
