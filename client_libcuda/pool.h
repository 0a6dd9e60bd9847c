// Memory pools. A pool only counts: its memory is lent by a context's heap (loan.h).
#ifndef TW_CLIENT_LIBCUDA_POOL_H
#define TW_CLIENT_LIBCUDA_POOL_H

#include "client_libcuda/memory.h"

struct CUmemPoolHandle_st {
    tw_handle handle;
    int kind; // for a pool of device memory, the device's ordinal
    enum {
        TW_PRIVATE,
        TW_EXPORTABLE,
        TW_IMPORTED
    } sharing;
    _Atomic uint64_t guests; // for pinned memory: a bit for each device that was given access
    bool is_destroyed;       // it ends with its last loan
    uint64_t limit;          // or 0
    uint64_t values[CU_MEMPOOL_ATTR_USED_MEM_HIGH + 1];
};

CUresult tw_pool_check(CUmemoryPool pool);
TW_EXPORT CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *wishes);
CUresult tw_check_pool_kind(const CUmemPoolProps *wishes);
// The one that allocations with no pool get.
CUresult tw_current_pool(CUdevice device, CUmemoryPool *pool);
// It only counts, and no program sees it.
CUmemoryPool tw_graph_pool(CUdevice device);
tw_place tw_pool_place(CUmemoryPool pool);

// For all pools and loans. It comes before a context's memory lock, and the next two need it held.
extern pthread_mutex_t tw_pool_lock;
// Both take NULL too.
void tw_pool_count(CUmemoryPool pool, CUmemPool_attribute figure, uint64_t change);
void tw_pool_end_if_unused(CUmemoryPool pool);

#endif
