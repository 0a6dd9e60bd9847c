#include "client_libcuda/pool.h"

#include <string.h>

#include "client_libcuda/context.h"

enum {
    // A pool's location as one number: a device's ordinal, or one of these.
    ANYWHERE = TW_MAX_VISIBLE_DEVICES,
    ON_HOST,
    ON_FIRST_NODE,
    LOCATIONS,
    // A kind is a location, plus LOCATIONS for managed memory.
    KINDS = 2 * LOCATIONS,
};

pthread_mutex_t tw_pool_lock = PTHREAD_MUTEX_INITIALIZER;
static CUmemoryPool default_pools[KINDS], chosen_pools[KINDS];
static struct CUmemPoolHandle_st graph_pools[TW_MAX_VISIBLE_DEVICES];

CUmemoryPool tw_graph_pool(CUdevice device)
{
    return &graph_pools[device];
}

tw_place tw_pool_place(CUmemoryPool pool)
{
    return pool->kind >= LOCATIONS ? TW_MANAGED : pool->kind >= ANYWHERE ? TW_PINNED : TW_ON_DEVICE;
}

static CUmemoryPool new_pool(int kind, uint64_t limit)
{
    CUmemoryPool pool = tw_handle_new(TW_POOL, sizeof *pool, NULL);
    if (!pool)
        return NULL;
    pool->kind = kind;
    pool->limit = limit;
    for (int i = CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES; i < CU_MEMPOOL_ATTR_RELEASE_THRESHOLD; i++)
        pool->values[i] = 1;
    return pool;
}

static CUresult pool_of(int kind, bool is_default, CUmemoryPool *pool)
{
    TW_REQUIRE(pool);
    pthread_mutex_lock(&tw_pool_lock);
    if (!default_pools[kind])
        default_pools[kind] = new_pool(kind, 0);
    *pool = is_default || !chosen_pools[kind] ? default_pools[kind] : chosen_pools[kind];
    pthread_mutex_unlock(&tw_pool_lock);
    return *pool ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult tw_current_pool(CUdevice device, CUmemoryPool *pool)
{
    return pool_of(device, false, pool);
}

CUresult tw_pool_check(CUmemoryPool pool)
{
    TW_TRY(tw_ready());
    TW_REQUIRE(tw_handle_is(pool, TW_POOL) && !pool->is_destroyed);
    return CUDA_SUCCESS;
}

// Each current figure is followed by its highest.
void tw_pool_count(CUmemoryPool pool, CUmemPool_attribute figure, uint64_t change)
{
    if (!pool)
        return;
    pool->values[figure] += change;
    pool->values[figure + 1] = TW_MAX(pool->values[figure + 1], pool->values[figure]);
}

void tw_pool_end_if_unused(CUmemoryPool pool)
{
    if (pool && pool->is_destroyed && !pool->values[CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT])
        tw_handle_free(pool);
}

static CUresult kind_of(const CUmemLocation *location, CUmemAllocationType type, int *kind)
{
    static const int places[] = {[CU_MEM_LOCATION_TYPE_INVALID] = ANYWHERE,
                                 [CU_MEM_LOCATION_TYPE_HOST] = ON_HOST,
                                 [CU_MEM_LOCATION_TYPE_HOST_NUMA] = ON_FIRST_NODE};
    TW_TRY(tw_ready());
    bool is_managed = type == CU_MEM_ALLOCATION_TYPE_MANAGED;
    TW_REQUIRE(location && location->type < TW_COUNT(places) &&
               (is_managed || (type == CU_MEM_ALLOCATION_TYPE_PINNED && location->type)));
    bool is_device = location->type == CU_MEM_LOCATION_TYPE_DEVICE;
    TW_REQUIRE(is_device ? !tw_device_ready(location->id)
                         : location->type != CU_MEM_LOCATION_TYPE_HOST_NUMA || !location->id);
    *kind = (is_device ? location->id : places[location->type]) + (is_managed ? LOCATIONS : 0);
    return CUDA_SUCCESS;
}

static CUresult check_wishes(const CUmemPoolProps *wishes, int *kind)
{
    TW_TRY(kind_of(&wishes->location, wishes->allocType, kind));
    TW_REQUIRE(*kind != ON_HOST || !wishes->handleTypes);
    if (wishes->handleTypes && (wishes->handleTypes != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR ||
                                *kind >= ANYWHERE || !tw_driver.devices[*kind]->shares_memory))
        return tw_unsupported("sharing such a pool with other processes");
    return CUDA_SUCCESS;
}

CUresult tw_check_pool_kind(const CUmemPoolProps *wishes)
{
    int kind = 0;
    TW_TRY(check_wishes(wishes, &kind));
    return kind < ANYWHERE && !wishes->handleTypes
               ? CUDA_SUCCESS
               : tw_unsupported("a node that allocates host, managed or shareable memory");
}

TW_CALL(cuMemPoolCreate, CUmemoryPool *pool, const CUmemPoolProps *wishes)
{
    int kind = 0;
    TW_REQUIRE(pool && wishes);
    TW_TRY(check_wishes(wishes, &kind));
    if (!(*pool = new_pool(kind, wishes->maxSize)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    (*pool)->sharing = wishes->handleTypes ? TW_EXPORTABLE : TW_PRIVATE;
    return CUDA_SUCCESS;
}

TW_CALL(cuMemPoolDestroy, CUmemoryPool pool)
{
    TW_TRY(tw_pool_check(pool));
    TW_REQUIRE(pool != default_pools[pool->kind]);
    pthread_mutex_lock(&tw_pool_lock);
    if (chosen_pools[pool->kind] == pool)
        chosen_pools[pool->kind] = NULL;
    pool->is_destroyed = true;
    tw_pool_end_if_unused(pool);
    pthread_mutex_unlock(&tw_pool_lock);
    return CUDA_SUCCESS;
}

TW_CALL(cuDeviceGetDefaultMemPool, CUmemoryPool *pool, CUdevice device)
{
    TW_TRY(tw_device_ready(device));
    return pool_of(device, true, pool);
}

TW_CALL(cuMemGetDefaultMemPool, CUmemoryPool *pool, CUmemLocation *location, CUmemAllocationType type)
{
    int kind = 0;
    TW_TRY(kind_of(location, type, &kind));
    return pool_of(kind, true, pool);
}

TW_CALL(cuMemGetMemPool, CUmemoryPool *pool, CUmemLocation *location, CUmemAllocationType type)
{
    int kind = 0;
    TW_TRY(kind_of(location, type, &kind));
    return pool_of(kind, false, pool);
}

TW_CALL(cuMemSetMemPool, CUmemLocation *location, CUmemAllocationType type, CUmemoryPool pool)
{
    int kind = 0;
    TW_TRY(kind_of(location, type, &kind));
    TW_TRY(tw_pool_check(pool));
    TW_REQUIRE(pool->kind == kind);
    TW_LOCK(&tw_pool_lock);
    chosen_pools[kind] = pool;
    return CUDA_SUCCESS;
}

TW_CALL(cuDeviceGetMemPool, CUmemoryPool *pool, CUdevice device)
{
    return cuMemGetMemPool(pool, &(CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE, device},
                           CU_MEM_ALLOCATION_TYPE_PINNED);
}

TW_CALL(cuDeviceSetMemPool, CUdevice device, CUmemoryPool pool)
{
    return cuMemSetMemPool(&(CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE, device},
                           CU_MEM_ALLOCATION_TYPE_PINNED, pool);
}

// A pool keeps nothing that it could give up, beyond the loans whose work has finished meanwhile.
static CUresult trim(void)
{
    CUcontext context TW_ENTERED = NULL;
    if (!tw_enter(NULL, &context))
        tw_loans_collect(context, false);
    return CUDA_SUCCESS;
}

TW_CALL(cuMemPoolTrimTo, CUmemoryPool pool, size_t kept)
{
    (void)kept;
    TW_TRY(tw_pool_check(pool));
    return trim();
}

TW_CALL(cuDeviceGraphMemTrim, CUdevice device)
{
    TW_TRY(tw_device_ready(device));
    return trim();
}

// Graphs use all that they reserve. The odd attributes are the highest figures.
TW_CALL(cuDeviceGetGraphMemAttribute, CUdevice device, CUgraphMem_attribute attribute, void *value)
{
    TW_TRY(cuDeviceGraphMemTrim(device));
    TW_REQUIRE(value && attribute <= CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH);
    pthread_mutex_lock(&tw_pool_lock);
    *(cuuint64_t *)value = graph_pools[device].values[CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT + attribute % 2];
    pthread_mutex_unlock(&tw_pool_lock);
    return CUDA_SUCCESS;
}

TW_CALL(cuDeviceSetGraphMemAttribute, CUdevice device, CUgraphMem_attribute attribute, void *value)
{
    TW_TRY(tw_device_ready(device));
    TW_REQUIRE(
        value && !*(cuuint64_t *)value &&
        (attribute == CU_GRAPH_MEM_ATTR_USED_MEM_HIGH || attribute == CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH));
    uint64_t *values = graph_pools[device].values;
    pthread_mutex_lock(&tw_pool_lock);
    values[CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH] = values[CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT];
    pthread_mutex_unlock(&tw_pool_lock);
    return CUDA_SUCCESS;
}

static size_t attribute_bytes(CUmemPool_attribute attribute)
{
    return attribute < CU_MEMPOOL_ATTR_RELEASE_THRESHOLD ? sizeof(int) : sizeof(cuuint64_t);
}

TW_CALL(cuMemPoolGetAttribute, CUmemoryPool pool, CUmemPool_attribute attribute, void *value)
{
    TW_TRY(cuMemPoolTrimTo(pool, 0));
    TW_REQUIRE(value && attribute && attribute <= CU_MEMPOOL_ATTR_USED_MEM_HIGH);
    pthread_mutex_lock(&tw_pool_lock);
    memcpy(value, &pool->values[attribute], attribute_bytes(attribute));
    pthread_mutex_unlock(&tw_pool_lock);
    return CUDA_SUCCESS;
}

TW_CALL(cuMemPoolSetAttribute, CUmemoryPool pool, CUmemPool_attribute attribute, void *value)
{
    TW_TRY(tw_pool_check(pool));
    bool is_highest =
        attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH || attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH;
    TW_REQUIRE(value && attribute && (attribute <= CU_MEMPOOL_ATTR_RELEASE_THRESHOLD || is_highest));
    uint64_t number = 0;
    memcpy(&number, value, attribute_bytes(attribute));
    TW_REQUIRE(!is_highest || !number);
    pthread_mutex_lock(&tw_pool_lock);
    pool->values[attribute] = is_highest ? pool->values[attribute - 1] : number;
    pthread_mutex_unlock(&tw_pool_lock);
    return CUDA_SUCCESS;
}

// No device is another's peer, so only a device's pool's own has access, and always has.
TW_CALL(cuMemPoolGetAccess, CUmemAccess_flags *flags, CUmemoryPool pool, CUmemLocation *location)
{
    TW_TRY(tw_pool_check(pool));
    TW_REQUIRE(flags && location && location->type);
    bool is_device = location->type == CU_MEM_LOCATION_TYPE_DEVICE;
    TW_TRY(is_device ? tw_device_ready(location->id) : CUDA_SUCCESS);
    bool has_access = tw_pool_place(pool) == TW_ON_DEVICE ? is_device && location->id == pool->kind
                                                          : tw_pool_place(pool) == TW_MANAGED || !is_device ||
                                                                pool->guests >> location->id & 1;
    *flags = has_access ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : CU_MEM_ACCESS_FLAGS_PROT_NONE;
    return CUDA_SUCCESS;
}

// Kernels that can reach pinned memory always can, so this is only remembered.
static CUresult invite(CUmemoryPool pool, const CUmemAccessDesc *wish)
{
    if (tw_pool_place(pool) != TW_PINNED || wish->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
        return CUDA_ERROR_INVALID_DEVICE;
    TW_REQUIRE(!wish->flags || wish->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    if (!tw_driver.devices[wish->location.id]->maps_host_memory)
        return tw_unsupported("mapping host memory into this device");
    pool->guests ^= (uint64_t)1 << wish->location.id;
    return CUDA_SUCCESS;
}

TW_CALL(cuMemPoolSetAccess, CUmemoryPool pool, const CUmemAccessDesc *wishes, size_t wish_count)
{
    TW_TRY(tw_pool_check(pool));
    TW_REQUIRE(wishes || !wish_count);
    for (size_t i = 0; i < wish_count; i++) {
        CUmemAccess_flags flags;
        CUmemLocation location = wishes[i].location;
        TW_TRY(cuMemPoolGetAccess(&flags, pool, &location));
        if (flags != wishes[i].flags)
            TW_TRY(invite(pool, &wishes[i]));
    }
    return CUDA_SUCCESS;
}
