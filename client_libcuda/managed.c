#include "client_libcuda/managed.h"

#include <stdlib.h>

#include "client_libcuda/context.h"

enum {
    PAGE_BYTES = 4096,
    // A place is a bit's number: none, the host, and then the devices.
    NOWHERE = 0,
    HOST = 1,
    FIRST_DEVICE = 2,
    PLACES = FIRST_DEVICE + TW_MAX_VISIBLE_DEVICES,
    PREFETCH = CU_MEM_ADVISE_UNSET_ACCESSED_BY + 1,
};

typedef struct advice {
    uint8_t read_mostly, preferred, prefetched;
    uint8_t accessed_by[PLACES / 8 + 1];
} advice;

TW_CALL(cuMemAllocManaged, CUdeviceptr *pointer, size_t size, unsigned flags)
{
    TW_ENTER(context, NULL);
    TW_REQUIRE(pointer && size && (flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST));
    return tw_allocate(TW_MANAGED, size, 0, pointer);
}

CUmemLocation tw_location_of(CUdevice device)
{
    return (CUmemLocation){device == CU_DEVICE_CPU ? CU_MEM_LOCATION_TYPE_HOST : CU_MEM_LOCATION_TYPE_DEVICE,
                           device};
}

static CUresult place_of(CUmemLocation location, uint8_t *place)
{
    TW_REQUIRE(location.type && location.type <= CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT);
    *place = location.type == CU_MEM_LOCATION_TYPE_DEVICE ? (uint8_t)(FIRST_DEVICE + location.id) : HOST;
    return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? tw_device_ready(location.id) : CUDA_SUCCESS;
}

static CUdevice ordinal_of(unsigned place)
{
    return place == NOWHERE ? CU_DEVICE_INVALID : place == HOST ? CU_DEVICE_CPU : (int)place - FIRST_DEVICE;
}

typedef void page_visitor(advice *page, void *argument);

static void **notes_of(const tw_range *range)
{
    if (!range->context)
        return tw_kept_notes(range->start);
    tw_block *block = tw_heap_find(&range->context->memory.supplies[TW_MANAGED].heap, range->start);
    return block && block->serial == range->serial ? &block->notes : NULL;
}

static CUresult visit_pages(uint64_t pointer, uint64_t size, page_visitor *visit, void *argument)
{
    TW_TRY(tw_ready());
    tw_range range = tw_locate(pointer);
    TW_REQUIRE(range.place == TW_MANAGED && size && size <= range.start + range.size - pointer);
    static pthread_mutex_t kept_lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_t *lock = range.context ? &range.context->memory.lock : &kept_lock;
    TW_LOCK(lock);
    void **notes = notes_of(&range);
    TW_REQUIRE(notes);
    if (!*notes && !(*notes = calloc(range.size / PAGE_BYTES + 2, sizeof(advice))))
        return CUDA_ERROR_OUT_OF_MEMORY;
    advice *pages = *notes;
    for (uint64_t i = pointer / PAGE_BYTES; i <= (pointer + size - 1) / PAGE_BYTES; i++)
        visit(&pages[i - range.start / PAGE_BYTES], argument);
    return CUDA_SUCCESS;
}

typedef struct change {
    unsigned kind;
    uint8_t place;
} change;

static void change_page(advice *page, void *argument)
{
    const change *wanted = argument;
    uint8_t *byte = &page->accessed_by[wanted->place / 8], bit = (uint8_t)(1 << wanted->place % 8);
    if (wanted->kind == PREFETCH)
        page->prefetched = wanted->place;
    else if (wanted->kind <= CU_MEM_ADVISE_UNSET_READ_MOSTLY)
        page->read_mostly = wanted->kind == CU_MEM_ADVISE_SET_READ_MOSTLY;
    else if (wanted->kind <= CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION)
        page->preferred = wanted->place;
    else
        *byte = (uint8_t)(wanted->kind == CU_MEM_ADVISE_SET_ACCESSED_BY ? *byte | bit : *byte & ~bit);
}

TW_CALL(cuMemAdvise_v2, CUdeviceptr pointer, size_t size, CUmem_advise kind, CUmemLocation location)
{
    TW_REQUIRE(kind && kind <= CU_MEM_ADVISE_UNSET_ACCESSED_BY);
    change wanted = {kind, NOWHERE};
    if (kind == CU_MEM_ADVISE_SET_PREFERRED_LOCATION || kind >= CU_MEM_ADVISE_SET_ACCESSED_BY)
        TW_TRY(place_of(location, &wanted.place));
    return visit_pages(pointer, size, change_page, &wanted);
}

TW_CALL(cuMemAdvise, CUdeviceptr pointer, size_t size, CUmem_advise kind, CUdevice device)
{
    return cuMemAdvise_v2(pointer, size, kind, tw_location_of(device));
}

CUresult tw_prefetch(CUdeviceptr pointer, size_t size, CUmemLocation location, CUstream stream)
{
    TW_ENTER_STREAM(context, stream);
    change wanted = {.kind = PREFETCH};
    TW_TRY(place_of(location, &wanted.place));
    return visit_pages(pointer, size, change_page, &wanted);
}

// The host may use all managed memory at any time, so attaching has nothing to arrange.
CUresult tw_attach(CUstream stream, CUdeviceptr pointer, size_t size, unsigned flags)
{
    TW_ENTER_STREAM(context, stream);
    tw_range range = tw_locate(pointer);
    TW_REQUIRE(range.place == TW_MANAGED && (!size || size <= range.start + range.size - pointer));
    TW_REQUIRE(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST ||
               (flags == CU_MEM_ATTACH_SINGLE && !tw_is_legacy(stream)));
    return CUDA_SUCCESS;
}

// What all pages of a range have in common.
typedef struct agreement {
    bool begun;
    advice common;
} agreement;

static void agree(advice *page, void *argument)
{
    agreement *so_far = argument;
    advice *common = &so_far->common;
    if (!so_far->begun)
        *so_far = (agreement){true, *page};
    common->read_mostly &= page->read_mostly;
    common->preferred = common->preferred == page->preferred ? page->preferred : NOWHERE;
    common->prefetched = common->prefetched == page->prefetched ? page->prefetched : NOWHERE;
    for (size_t i = 0; i < sizeof page->accessed_by; i++)
        common->accessed_by[i] &= page->accessed_by[i];
}

static void list_users(const advice *common, int *devices, size_t room)
{
    size_t count = 0;
    for (unsigned place = HOST; place < PLACES && count < room; place++) {
        if (common->accessed_by[place / 8] >> place % 8 & 1)
            devices[count++] = ordinal_of(place);
    }
    while (count < room)
        devices[count++] = CU_DEVICE_INVALID;
}

static int type_of(unsigned place)
{
    return place == NOWHERE ? CU_MEM_LOCATION_TYPE_INVALID
           : place == HOST  ? CU_MEM_LOCATION_TYPE_HOST
                            : CU_MEM_LOCATION_TYPE_DEVICE;
}

TW_CALL(cuMemRangeGetAttribute, void *data, size_t data_size, CUmem_range_attribute attribute,
        CUdeviceptr pointer, size_t size)
{
    agreement all = {0};
    TW_TRY(visit_pages(pointer, size, agree, &all));
    const int values[] = {
        [CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY] = all.common.read_mostly,
        [CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION] = ordinal_of(all.common.preferred),
        [CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_TYPE] = type_of(all.common.preferred),
        [CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_ID] = ordinal_of(all.common.preferred),
        [CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION] = ordinal_of(all.common.prefetched),
        [CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_TYPE] = type_of(all.common.prefetched),
        [CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_ID] = ordinal_of(all.common.prefetched),
    };
    bool is_list = attribute == CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY;
    TW_REQUIRE(data && attribute && attribute < TW_COUNT(values) &&
               (is_list ? data_size && data_size % sizeof(int) == 0 : data_size == sizeof(int)));
    if (is_list)
        list_users(&all.common, data, data_size / sizeof(int));
    else
        *(int *)data = values[attribute];
    return CUDA_SUCCESS;
}

TW_CALL(cuMemRangeGetAttributes, void **data, size_t *data_sizes, CUmem_range_attribute *attributes,
        size_t count, CUdeviceptr pointer, size_t size)
{
    TW_REQUIRE(data && data_sizes && attributes && count);
    for (size_t i = 0; i < count; i++)
        TW_TRY(cuMemRangeGetAttribute(data[i], data_sizes[i], attributes[i], pointer, size));
    return CUDA_SUCCESS;
}
