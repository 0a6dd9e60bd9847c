// Addresses and memory that a program pairs by itself. On a GPU a reservation is one sparse buffer. A CPU
// device uses the worker's own addresses, so there it is a range of those, and each run of mappings is
// imported.
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "server/device/internal.h"

enum {
    GRANULE = TW_WINDOW_ALIGNMENT,
    INACCESSIBLE = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
};

struct tw_pages {
    LIST_ENTRY(tw_pages) link;
    uint64_t size;
    tw_memory memory; // on a GPU
    int descriptor;   // on a CPU, else -1
    uint32_t mappings;
    bool is_zeroed;
};

typedef struct granule {
    tw_pages *pages; // or NULL
    bool is_first;   // of its mapping
    tw_segment *run; // on a CPU, the one that starts here
} granule;

typedef struct tw_reservation {
    LIST_ENTRY(tw_reservation) link;
    uint64_t pointer, count; // of the granules
    tw_segment *sparse;      // on a GPU
    char *host;              // on a CPU: one granule more than that
    granule granules[];
} reservation;

static bool check_size(const tw_context *context, uint64_t size, tw_error *error)
{
    if (!tw_context_usable(context, error))
        return false;
    if (!tw_has_virtual_memory(&context->info))
        return tw_fail(error, TW_NOT_SUPPORTED, "%s has no virtual memory management", context->info.name);
    if (!size || size % GRANULE)
        return tw_fail(error, TW_INVALID_VALUE, "%" PRIu64 " bytes are no positive multiple of 2 MiB", size);
    return size <= TW_WINDOW_BYTES / 4 ||
           tw_fail(error, TW_OUT_OF_MEMORY, "a reservation or a mapping has at most 256 GiB");
}

static bool reserve_host(tw_context *context, reservation *range, uint64_t size, tw_error *error)
{
    char *host = mmap(NULL, size, PROT_NONE, INACCESSIBLE, -1, 0);
    if (host != MAP_FAILED && (uintptr_t)host - context->lowest_address <= TW_WINDOW_BYTES - size) {
        range->host = host;
        range->pointer = (uintptr_t)host - context->bias;
        return true;
    }
    if (host != MAP_FAILED)
        munmap(host, size);
    return tw_fail(error, TW_OUT_OF_MEMORY, "the context has no room for %" PRIu64 " more addresses", size);
}

static bool reserve_sparse(tw_context *context, reservation *range, uint64_t size, tw_error *error)
{
    tw_memory memory = {.size = size};
    if (!context->backend->allocate_sparse(context->device, &memory, false, error) ||
        !(range->sparse = tw_segment_adopt(context, &memory, error)))
        return false;
    range->pointer = tw_segment_pointer(context, range->sparse);
    return true;
}

bool tw_context_reserve(tw_context *context, uint64_t size, uint64_t *pointer, tw_error *error)
{
    reservation *range = check_size(context, size, error)
                             ? tw_device_calloc(sizeof *range + size / GRANULE * sizeof(granule), error)
                             : NULL;
    if (!range ||
        !(context->info.is_cpu ? reserve_host : reserve_sparse)(context, range, size + GRANULE, error)) {
        free(range);
        return false;
    }
    *pointer = range->pointer = tw_align_up(range->pointer, GRANULE);
    range->count = size / GRANULE;
    LIST_INSERT_HEAD(&context->reservations, range, link);
    return true;
}

// The reservation that holds these whole granules, and the index of the first.
static reservation *find(tw_context *context, uint64_t pointer, uint64_t size, uint64_t *first,
                         tw_error *error)
{
    reservation *range = LIST_FIRST(&context->reservations);
    for (; range; range = LIST_NEXT(range, link)) {
        *first = (pointer - range->pointer) / GRANULE;
        if (pointer % GRANULE == 0 && *first < range->count && size / GRANULE <= range->count - *first)
            return range;
    }
    tw_error_set(error, TW_INVALID_VALUE, "%" PRIu64 " bytes at %#" PRIx64 " are not reserved", size,
                 pointer);
    return NULL;
}

static bool is_unmapped(const granule *granules, uint64_t count, tw_error *error)
{
    for (uint64_t i = 0; i < count; i++)
        if (granules[i].pages)
            return tw_fail(error, TW_INVALID_VALUE, "a part of the range is mapped");
    return true;
}

static void free_reservation(tw_context *context, reservation *range)
{
    for (uint64_t i = 0; i < range->count; i++)
        tw_context_release(context, range->granules[i].run);
    tw_context_release(context, range->sparse);
    if (range->host)
        munmap(range->host, (range->count + 1) * GRANULE);
    LIST_REMOVE(range, link);
    free(range);
}

bool tw_context_unreserve(tw_context *context, uint64_t pointer, tw_error *error)
{
    uint64_t first;
    reservation *range = find(context, pointer, 0, &first, error);
    if (!range || !is_unmapped(range->granules, range->count, error))
        return false;
    free_reservation(context, range);
    return true;
}

static void free_pages(tw_context *context, tw_pages *pages)
{
    tw_memory_release(context, &pages->memory);
    if (pages->descriptor >= 0)
        close(pages->descriptor);
    context->allocated_bytes -= pages->size;
    LIST_REMOVE(pages, link);
    free(pages);
}

static bool supply(tw_context *context, tw_pages *pages, tw_error *error)
{
    if (context->allocated_bytes > context->info.memory_bytes)
        return tw_fail(error, TW_OUT_OF_MEMORY, "cannot allocate %" PRIu64 " bytes", pages->size);
    if (!context->info.is_cpu) {
        tw_memory memory = {.size = pages->size};
        if (!context->backend->allocate_sparse(context->device, &memory, true, error))
            return false;
        pages->memory = memory;
        return true;
    }
    pages->is_zeroed = true;
    pages->descriptor = memfd_create("telewarp-pages", MFD_CLOEXEC);
    return (pages->descriptor >= 0 && !ftruncate(pages->descriptor, (off_t)pages->size)) ||
           tw_fail(error, TW_OUT_OF_MEMORY, "cannot make memory to map: %s", strerror(errno));
}

tw_pages *tw_context_create_pages(tw_context *context, uint64_t size, tw_error *error)
{
    tw_pages *pages = check_size(context, size, error) ? tw_device_calloc(sizeof *pages, error) : NULL;
    if (!pages)
        return NULL;
    *pages = (tw_pages){.size = size, .descriptor = -1};
    LIST_INSERT_HEAD(&context->pages, pages, link);
    context->allocated_bytes += size;
    if (supply(context, pages, error))
        return pages;
    free_pages(context, pages);
    return NULL;
}

bool tw_context_free_pages(tw_context *context, tw_pages *pages, tw_error *error)
{
    if (pages->mappings)
        return tw_fail(error, TW_INVALID_VALUE, "the memory is still mapped");
    free_pages(context, pages);
    return true;
}

// A copy may cross from one mapping into the next, so neighbours must be one segment.
static bool import_runs(tw_context *context, reservation *range, tw_error *error)
{
    for (uint64_t start = 0, end; start < range->count; start = end + 1) {
        for (end = start; end < range->count && range->granules[end].pages;)
            end++;
        if (end == start)
            continue;
        uint64_t pointer = range->pointer + start * GRANULE;
        tw_segment *run = range->granules[start].run =
            tw_context_import(context, (void *)(pointer + context->bias), (end - start) * GRANULE, error);
        if (!run)
            return false;
        if (tw_segment_pointer(context, run) != pointer)
            return tw_fail(error, TW_NOT_SUPPORTED, "the driver's addresses are not the host's");
    }
    return true;
}

static bool bind_host(tw_context *context, reservation *range, uint64_t pointer, uint64_t size,
                      const tw_pages *pages, tw_error *error)
{
    for (uint64_t i = 0; i < range->count; i++) {
        tw_context_release(context, range->granules[i].run);
        range->granules[i].run = NULL;
    }
    void *host = (void *)(pointer + context->bias);
    if ((pages ? mmap(host, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, pages->descriptor, 0)
               : mmap(host, size, PROT_NONE, INACCESSIBLE | MAP_FIXED, -1, 0)) == MAP_FAILED)
        return tw_fail(error, TW_OUT_OF_MEMORY, "cannot map %" PRIu64 " bytes: %s", size, strerror(errno));
    return import_runs(context, range, error);
}

// With NULL, unbinds.
static bool bind(tw_context *context, reservation *range, uint64_t first, uint64_t size, tw_pages *pages,
                 tw_error *error)
{
    uint64_t pointer = range->pointer + first * GRANULE;
    for (uint64_t i = 0; i < size / GRANULE; i++) {
        range->granules[first + i].pages = pages;
        range->granules[first + i].is_first = pages && !i;
    }
    tw_queue_finish(context);
    if (range->host)
        return bind_host(context, range, pointer, size, pages, error);
    tw_place place;
    tw_pointer_find(context, pointer, &place);
    if (!context->backend->bind_sparse(context->device, place, size, pages ? &pages->memory : NULL, error))
        return false;
    if (pages && !pages->is_zeroed) {
        tw_fill_bytes(context, 0, TW_AFTER, place, size, 0);
        pages->is_zeroed = true;
    }
    return true;
}

bool tw_context_map(tw_context *context, uint64_t pointer, tw_pages *pages, tw_error *error)
{
    uint64_t first;
    reservation *range = find(context, pointer, pages->size, &first, error);
    if (!range || !is_unmapped(range->granules + first, pages->size / GRANULE, error))
        return false;
    if (!bind(context, range, first, pages->size, pages, error)) {
        (void)bind(context, range, first, pages->size, NULL, &(tw_error){0});
        return false;
    }
    pages->mappings++;
    return true;
}

bool tw_context_unmap(tw_context *context, uint64_t pointer, tw_error *error)
{
    uint64_t first;
    reservation *range = find(context, pointer, 0, &first, error);
    if (!range)
        return false;
    if (!range->granules[first].is_first)
        return tw_fail(error, TW_INVALID_VALUE, "no mapping starts at %#" PRIx64, pointer);
    tw_pages *pages = range->granules[first].pages;
    pages->mappings--;
    return bind(context, range, first, pages->size, NULL, error);
}

void tw_virtual_close(tw_context *context)
{
    for (reservation *range = LIST_FIRST(&context->reservations), *next; range; range = next) {
        next = LIST_NEXT(range, link);
        free_reservation(context, range);
    }
    for (tw_pages *pages = LIST_FIRST(&context->pages), *next; pages; pages = next) {
        next = LIST_NEXT(pages, link);
        free_pages(context, pages);
    }
}
