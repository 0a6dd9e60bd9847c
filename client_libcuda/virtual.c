#include "client_libcuda/virtual.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client_libcuda/context.h"
#include "client_libcuda/parcel.h"
#include "proto/socket.h"
#include "proto/window.h"

enum {
    GRANULE = TW_WINDOW_ALIGNMENT
};

// What a CUmemGenericAllocationHandle points to. It ends with its last reference, mapping and descriptor.
typedef struct pages {
    tw_handle handle;
    CUcontext context; // NULL once it has ended
    CUmemAllocationProp wishes;
    uint64_t size, references, mappings, descriptors;
    LIST_ENTRY(pages) link;
} pages;

// As in CUDA, memory lasts while any process has the descriptor that it was exported as.
typedef struct shipment {
    pages *memory;
    int other_end;
    LIST_ENTRY(shipment) link;
} shipment;

typedef struct mapping {
    uint64_t start, serial;
    pages *memory;
    CUmemAccess_flags access;
    struct mapping *next; // by address
} mapping;

typedef struct reservation {
    CUcontext context; // NULL once it has ended
    uint64_t start, size;
    uint64_t given; // by the worker, before it was aligned
    mapping *mappings;
    LIST_ENTRY(reservation) link;
} reservation;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, reservation) reservations;
static LIST_HEAD(, shipment) shipments;
static LIST_HEAD(, pages) all_pages;

static uint64_t end_of(const mapping *part)
{
    return part->start + part->memory->size;
}

static reservation *find(uint64_t pointer, uint64_t size)
{
    reservation *range = LIST_FIRST(&reservations);
    while (range && !(pointer - range->start < range->size && size <= range->start + range->size - pointer))
        range = LIST_NEXT(range, link);
    return range;
}

// The link to the first mapping that ends after the pointer.
static mapping **seek(reservation *range, uint64_t pointer)
{
    mapping **link = &range->mappings;
    while (*link && end_of(*link) <= pointer)
        link = &(*link)->next;
    return link;
}

static mapping *mapping_at(uint64_t pointer)
{
    reservation *range = find(pointer, 1);
    mapping *part = range ? *seek(range, pointer) : NULL;
    return part && part->start <= pointer ? part : NULL;
}

// The link to the first of the whole mappings that fill the range exactly, or NULL.
static mapping **find_mappings(uint64_t pointer, uint64_t size)
{
    reservation *range = size ? find(pointer, size) : NULL;
    mapping **first = range ? seek(range, pointer) : NULL;
    uint64_t reached = pointer;
    for (mapping *part = first ? *first : NULL; part && part->start == reached && reached < pointer + size;
         part = part->next)
        reached = end_of(part);
    return reached == pointer + size ? first : NULL;
}

tw_range tw_locate_mapped(CUcontext context, uint64_t pointer)
{
    tw_range run = {.place = TW_NOWHERE, .context = context};
    pthread_mutex_lock(&lock);
    const mapping *part = mapping_at(pointer);
    if (part && part->access) {
        run = (tw_range){.place = TW_MAPPED,
                         .context = context,
                         .start = part->start,
                         .serial = part->serial,
                         .flags = part->memory->wishes.requestedHandleTypes ? TW_SHAREABLE : 0};
        for (; part && part->access && part->start == run.start + run.size; part = part->next)
            run.size += part->memory->size;
    }
    pthread_mutex_unlock(&lock);
    return run;
}

static CUresult free_if_unused(pages *memory);

static void forget(reservation *range)
{
    for (mapping *part; (part = range->mappings); free(part)) {
        range->mappings = part->next;
        part->memory->mappings--;
        (void)free_if_unused(part->memory);
    }
    LIST_REMOVE(range, link);
    free(range);
}

// Ends the shipments of the context's memory whose descriptors are closed, and those of ended contexts.
static void end_shipments(CUcontext context)
{
    for (shipment *each = LIST_FIRST(&shipments), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (each->memory->context &&
            (each->memory->context != context || !tw_socket_hung_up(each->other_end)))
            continue;
        each->memory->descriptors--;
        (void)free_if_unused(each->memory);
        close(each->other_end);
        LIST_REMOVE(each, link);
        free(each);
    }
}

void tw_reservations_drop(CUcontext context)
{
    TW_LOCK(&lock);
    for (pages *memory = LIST_FIRST(&all_pages); memory; memory = LIST_NEXT(memory, link))
        memory->context = memory->context == context ? NULL : memory->context;
    end_shipments(NULL);
    for (reservation *range = LIST_FIRST(&reservations), *next; range; range = next) {
        next = LIST_NEXT(range, link);
        if (range->context != context)
            continue;
        range->context = NULL;
        // No later window may have these addresses.
        if (mmap((void *)range->start, range->size, PROT_NONE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED)
            forget(range);
    }
}

// `pointer` may be NULL. Without a context there is nothing left to undo.
static CUresult ask(CUcontext context, Tw__Mapping wish, uint64_t *pointer)
{
    if (!context)
        return CUDA_SUCCESS;
    tw_error error;
    Tw__Reply *reply =
        tw_link_call(&context->link, (tw_request){.command = TW_COMMAND(MAPPING, .mapping = &wish)}, &error);
    if (!reply)
        return error.status == TW_OUT_OF_MEMORY ? CUDA_ERROR_OUT_OF_MEMORY : tw_report(&error);
    if (pointer)
        *pointer = reply->pointer;
    tw_reply_free(reply);
    return CUDA_SUCCESS;
}

#define WISH(verb, ...) (Tw__Mapping) TW_MESSAGE(mapping, .action = TW__MAPPING__ACTION__##verb, __VA_ARGS__)

// The wanted address is only a hint, in CUDA too.
TW_CALL(cuMemAddressReserve, CUdeviceptr *pointer, size_t size, size_t alignment, CUdeviceptr wanted,
        unsigned long long flags)
{
    TW_TRY(tw_ready());
    TW_REQUIRE(pointer && size && size % GRANULE == 0 && !(alignment & (alignment - 1)) &&
               wanted % GRANULE == 0 && !flags);
    if (size > TW_WINDOW_BYTES || alignment > TW_WINDOW_BYTES)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUcontext home = NULL;
    TW_TRY(tw_context_on(tw_context_resolve(&home) ? 0 : home->device, &home));
    TW_ENTER(context, home);
    alignment = TW_MAX(alignment, GRANULE);
    reservation *range = calloc(1, sizeof *range);
    CUresult result = range ? ask(context, WISH(RESERVE, .size = size + alignment - GRANULE), &range->given)
                            : CUDA_ERROR_OUT_OF_MEMORY;
    if (result) {
        free(range);
        return result;
    }
    range->context = context;
    *pointer = range->start = tw_align_up(range->given, alignment);
    range->size = size;
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&reservations, range, link);
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

static CUresult enter_any(CUcontext owner, CUcontext *entered)
{
    return owner ? tw_enter(owner, entered) : tw_ready();
}

// Enters the context, unless it is NULL, and takes the lock, until the end of the block.
#define ENTER(context, owner)            \
    CUcontext context TW_ENTERED = NULL; \
    TW_TRY(enter_any(owner, &context));  \
    TW_LOCK(&lock)
#define ENTER_AROUND(context, pointer) ENTER(context, tw_context_around(pointer))

TW_CALL(cuMemAddressFree, CUdeviceptr pointer, size_t size)
{
    ENTER_AROUND(context, pointer);
    reservation *range = find(pointer, size);
    TW_REQUIRE(range && range->size == size && !range->mappings);
    TW_TRY(ask(context, WISH(UNRESERVE, .pointer = range->given), NULL));
    if (!context)
        munmap((void *)range->start, range->size);
    forget(range);
    return CUDA_SUCCESS;
}

static CUresult check_wishes(const CUmemAllocationProp *wishes)
{
    TW_REQUIRE(wishes && wishes->type == CU_MEM_ALLOCATION_TYPE_PINNED && wishes->location.type);
    if (wishes->location.type != CU_MEM_LOCATION_TYPE_DEVICE ||
        wishes->requestedHandleTypes > CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)
        return tw_unsupported("mappable memory on the host, or with such handles");
    return tw_device_ready(wishes->location.id);
}

TW_CALL(cuMemGetAllocationGranularity, size_t *granularity, const CUmemAllocationProp *wishes,
        CUmemAllocationGranularity_flags option)
{
    TW_TRY(check_wishes(wishes));
    TW_REQUIRE(granularity && option <= CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
    *granularity = GRANULE;
    return CUDA_SUCCESS;
}

// With a parcel, the memory is another process's.
static CUresult make_pages(const CUmemAllocationProp *wishes, uint64_t size, const tw_parcel *parcel,
                           CUmemGenericAllocationHandle *result)
{
    CUcontext home;
    TW_TRY(tw_context_on(wishes->location.id, &home));
    TW_ENTER(context, home);
    pthread_mutex_lock(&lock);
    end_shipments(context);
    pthread_mutex_unlock(&lock);
    pages *memory = tw_handle_new(TW_PAGES, sizeof *memory, NULL);
    if (!memory)
        return CUDA_ERROR_OUT_OF_MEMORY;
    // The other wishes, such as compression, are hints that the properties then show as not granted.
    memory->wishes = (CUmemAllocationProp){.type = wishes->type,
                                           .requestedHandleTypes = wishes->requestedHandleTypes,
                                           .location = wishes->location};
    memory->size = size;
    memory->references = 1;
    CUresult failure =
        parcel ? tw_parcel_accept(parcel, context, memory->handle.id, &(uint64_t){0}, &memory->size)
               : ask(context, WISH(CREATE, .pages = memory->handle.id, .size = size), NULL);
    if (failure) {
        tw_handle_free(memory);
        return failure;
    }
    TW_LOCK(&lock);
    memory->context = context;
    LIST_INSERT_HEAD(&all_pages, memory, link);
    *result = (uintptr_t)memory;
    return CUDA_SUCCESS;
}

TW_CALL(cuMemCreate, CUmemGenericAllocationHandle *result, size_t size, const CUmemAllocationProp *wishes,
        unsigned long long flags)
{
    TW_TRY(check_wishes(wishes));
    TW_REQUIRE(result && size && size % GRANULE == 0 && !flags);
    return make_pages(wishes, size, NULL, result);
}

TW_CALL(cuMemImportFromShareableHandle, CUmemGenericAllocationHandle *result, void *handle,
        CUmemAllocationHandleType type)
{
    tw_parcel parcel;
    CUmemAllocationProp wishes = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                  .requestedHandleTypes = type,
                                  .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    TW_REQUIRE(result);
    TW_TRY(tw_parcel_unwrap(handle, type, &parcel));
    TW_TRY(tw_parcel_check(&parcel, TW_PARCEL_PAGES, &wishes.location.id));
    return make_pages(&wishes, 0, &parcel, result);
}

static CUresult check_handle(CUmemGenericAllocationHandle handle, pages **memory)
{
    TW_TRY(tw_ready());
    *memory = (pages *)handle;
    return tw_handle_is(*memory, TW_PAGES) && (*memory)->references ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult free_if_unused(pages *memory)
{
    if (memory->references || memory->mappings || memory->descriptors)
        return CUDA_SUCCESS;
    CUresult result = ask(memory->context, WISH(FREE, .pages = memory->handle.id), NULL);
    LIST_REMOVE(memory, link);
    tw_handle_free(memory);
    return result;
}

TW_CALL(cuMemRelease, CUmemGenericAllocationHandle handle)
{
    pages *memory;
    TW_TRY(check_handle(handle, &memory));
    ENTER(context, memory->context);
    end_shipments(context);
    memory->references--;
    return free_if_unused(memory);
}

TW_CALL(cuMemExportToShareableHandle, void *result, CUmemGenericAllocationHandle handle,
        CUmemAllocationHandleType type, unsigned long long flags)
{
    pages *memory;
    TW_TRY(check_handle(handle, &memory));
    TW_TRY(memory->context ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED);
    TW_ENTER(context, memory->context);
    TW_REQUIRE(result && type && type == memory->wishes.requestedHandleTypes && !flags);
    tw_parcel parcel = tw_parcel_new(TW_PARCEL_PAGES, context->device);
    TW_TRY(tw_parcel_offer(&parcel, context, memory->handle.id));
    TW_LOCK(&lock);
    end_shipments(context);
    shipment *added = malloc(sizeof *added);
    CUresult failure = added ? tw_parcel_wrap(&parcel, result, &added->other_end) : CUDA_ERROR_OUT_OF_MEMORY;
    if (failure) {
        free(added);
        return failure;
    }
    added->memory = memory;
    memory->descriptors++;
    LIST_INSERT_HEAD(&shipments, added, link);
    return CUDA_SUCCESS;
}

TW_CALL(cuMemRetainAllocationHandle, CUmemGenericAllocationHandle *result, void *pointer)
{
    ENTER_AROUND(context, (uint64_t)pointer);
    const mapping *part = mapping_at((uint64_t)pointer);
    TW_REQUIRE(result && part);
    part->memory->references++;
    *result = (uintptr_t)part->memory;
    return CUDA_SUCCESS;
}

TW_CALL(cuMemGetAllocationPropertiesFromHandle, CUmemAllocationProp *result,
        CUmemGenericAllocationHandle handle)
{
    pages *memory;
    TW_TRY(check_handle(handle, &memory));
    TW_REQUIRE(result);
    *result = memory->wishes;
    return CUDA_SUCCESS;
}

TW_CALL(cuMemMap, CUdeviceptr pointer, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
        unsigned long long flags)
{
    pages *memory;
    TW_TRY(check_handle(handle, &memory));
    ENTER_AROUND(context, pointer);
    reservation *range = find(pointer, size);
    TW_REQUIRE(range && pointer % GRANULE == 0 && !flags);
    if (!context || !memory->context)
        return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    if (offset || size != memory->size || memory->context != context)
        return tw_unsupported("mapping a part of a handle's memory, or another context's");
    mapping **link = seek(range, pointer);
    TW_REQUIRE(!*link || (*link)->start >= pointer + size);
    mapping *added = malloc(sizeof *added);
    CUresult result = added ? ask(context, WISH(MAP, .pages = memory->handle.id, .pointer = pointer), NULL)
                            : CUDA_ERROR_OUT_OF_MEMORY;
    if (result) {
        free(added);
        return result;
    }
    *added = (mapping){pointer, tw_unique_number(), memory, CU_MEM_ACCESS_FLAGS_PROT_NONE, *link};
    *link = added;
    memory->mappings++;
    return CUDA_SUCCESS;
}

TW_CALL(cuMemUnmap, CUdeviceptr pointer, size_t size)
{
    CUcontext context TW_ENTERED = NULL;
    TW_TRY(enter_any(tw_context_around(pointer), &context));
    // The worker waits for the work that it has.
    TW_TRY(context ? tw_pass_backlog(context, NULL) : CUDA_SUCCESS);
    TW_LOCK(&lock);
    mapping **link = find_mappings(pointer, size);
    TW_REQUIRE(link);
    while (*link && (*link)->start < pointer + size) {
        mapping part = **link;
        TW_TRY(ask(context, WISH(UNMAP, .pointer = part.start), NULL));
        free(*link);
        *link = part.next;
        part.memory->mappings--;
        TW_TRY(free_if_unused(part.memory));
    }
    return CUDA_SUCCESS;
}

static CUresult check_location(const CUmemLocation *location)
{
    TW_REQUIRE(location && location->type == CU_MEM_LOCATION_TYPE_DEVICE);
    return tw_device_ready(location->id);
}

TW_CALL(cuMemSetAccess, CUdeviceptr pointer, size_t size, const CUmemAccessDesc *wishes, size_t count)
{
    ENTER_AROUND(context, pointer);
    mapping **first = find_mappings(pointer, size);
    TW_REQUIRE(first && wishes && count);
    if (!context)
        return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    for (size_t i = 0; i < count; i++) {
        TW_TRY(check_location(&wishes[i].location));
        TW_REQUIRE(wishes[i].flags <= CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
        bool is_own = wishes[i].location.id == context->device;
        if (!is_own && wishes[i].flags)
            return CUDA_ERROR_INVALID_DEVICE;
        for (mapping *part = *first; is_own && part && part->start < pointer + size; part = part->next)
            part->access = wishes[i].flags;
    }
    return CUDA_SUCCESS;
}

TW_CALL(cuMemGetAccess, unsigned long long *flags, const CUmemLocation *location, CUdeviceptr pointer)
{
    ENTER_AROUND(context, pointer);
    TW_TRY(check_location(location));
    const mapping *part = mapping_at(pointer);
    TW_REQUIRE(flags && part);
    *flags = context && location->id == context->device ? part->access : CU_MEM_ACCESS_FLAGS_PROT_NONE;
    return CUDA_SUCCESS;
}
