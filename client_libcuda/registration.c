#include "client_libcuda/registration.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client_libcuda/context.h"
#include "client_libcuda/edge.h"
#include "client_libcuda/maps.h"
#include "proto/socket.h"

enum {
    // A forked child gets its own copy of smaller ranges at once. For larger ones it is worth one of the
    // program's descriptors to let it copy on write.
    LARGE_BYTES = 16 << 20
};

typedef struct registration {
    tw_range range;
    int pages; // the memfd of a large range that is shared, or -1
    bool is_private;
    tw_edge *edges[2]; // once a kernel may use them
    LIST_ENTRY(registration) link;
} registration;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *tree;
static LIST_HEAD(, registration) all;
static _Atomic size_t count;

// Ranges that overlap are equal.
static int compare(const void *left, const void *right)
{
    const tw_range *a = left, *b = right;
    return (a->start >= b->start + b->size) - (b->start >= a->start + a->size);
}

static registration *find(uint64_t start, uint64_t size)
{
    registration **node = tfind(&(tw_range){.start = start, .size = size}, &tree, compare);
    return node ? *node : NULL;
}

tw_range tw_locate_registered(uint64_t pointer)
{
    tw_range range = {.place = TW_PAGEABLE};
    if (!count)
        return range;
    pthread_mutex_lock(&lock);
    const registration *found = find(pointer, 1);
    range = found ? found->range : range;
    pthread_mutex_unlock(&lock);
    return range;
}

tw_interior tw_interior_of(const tw_range *range)
{
    uint64_t page = (uint64_t)getpagesize(), end = range->start + range->size;
    uint64_t start = TW_MIN(tw_align_up(range->start, page), end);
    return (tw_interior){start, TW_MAX(end - end % page, start)};
}

// The memfd holds every page that the range touches.
static uint64_t offset_in_pages(const tw_range *range, uint64_t pointer)
{
    return pointer - range->start + range->start % (uint64_t)getpagesize();
}

static uint64_t alias_of(const tw_range *range, uint64_t pointer)
{
    return range->alias + (pointer - range->start);
}

// Copies the whole pages between `bytes` and the memfd. Through a mapping, each page would cost a fault,
// which takes longer than its copy.
static bool copy_interior(const tw_range *range, char *bytes, int pages, bool to_pages)
{
    tw_interior inner = tw_interior_of(range);
    for (uint64_t at = inner.start; at < inner.end;) {
        off_t offset = (off_t)offset_in_pages(range, at);
        char *rest = bytes + (at - inner.start);
        ssize_t copied = TEMP_FAILURE_RETRY(to_pages ? pwrite(pages, rest, inner.end - at, offset)
                                                     : pread(pages, rest, inner.end - at, offset));
        if (copied <= 0)
            return false;
        at += (uint64_t)copied;
    }
    return true;
}

static void unshare_pages(registration *entry)
{
    tw_interior inner = tw_interior_of(&entry->range);
    size_t size = inner.end - inner.start;
    if (!entry->range.alias || !size)
        return;
    // If this fails the program keeps the shared pages, which hold the same.
    void *own = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    bool is_private;
    if (own != MAP_FAILED) {
        // A program that has unmapped them may have something else there by now.
        bool is_ours = tw_is_writable(inner.start, inner.end, &is_private) && !is_private;
        if (is_ours && (entry->pages < 0 || !copy_interior(&entry->range, own, entry->pages, false)))
            memcpy(own, (void *)alias_of(&entry->range, inner.start), size);
        if (!is_ours ||
            mremap(own, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)inner.start) == MAP_FAILED)
            munmap(own, size);
    }
    tw_close_all(&entry->pages, 1);
}

static void give_alias(tw_range *range)
{
    if (range->alias)
        tw_give(range->context, TW_ALIAS_PAGES, range->alias - offset_in_pages(range, range->start));
    range->alias = 0;
}

static void forget(registration *entry)
{
    for (size_t i = 0; i < TW_COUNT(entry->edges); i++)
        tw_edge_free(entry->edges[i]);
    unshare_pages(entry);
    give_alias(&entry->range);
    tdelete(entry, &tree, compare);
    LIST_REMOVE(entry, link);
    count--;
    free(entry);
}

static bool map_interior(const tw_range *range, int pages, int flags)
{
    tw_interior inner = tw_interior_of(range);
    return inner.start == inner.end ||
           mmap((void *)inner.start, inner.end - inner.start, PROT_READ | PROT_WRITE, flags | MAP_FIXED,
                pages, (off_t)offset_in_pages(range, inner.start)) != MAP_FAILED;
}

// Memory that cannot be shared is still registered.
static void share_pages(registration *entry)
{
    tw_range *range = &entry->range;
    uint64_t size = tw_align_up(offset_in_pages(range, range->start + range->size), (uint64_t)getpagesize());
    int pages = tw_memory_create("telewarp-registered", size);
    uint64_t first = pages >= 0 && copy_interior(range, (char *)tw_interior_of(range).start, pages, true)
                         ? tw_share_pages(range->context, TW_ALIAS_PAGES, pages, size, range->flags)
                         : 0;
    if (first) {
        range->alias = first + offset_in_pages(range, range->start);
        if (!map_interior(range, pages, MAP_SHARED)) {
            give_alias(range);
        } else if (range->size >= LARGE_BYTES) {
            entry->pages = pages;
            return;
        }
    }
    tw_close_all(&pages, 1);
}

static CUresult watch_edge(registration *entry, size_t side, uint64_t start, uint64_t end)
{
    if (start < end && !entry->edges[side] &&
        !(entry->edges[side] = tw_edge_new(start, alias_of(&entry->range, start), end - start)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return CUDA_SUCCESS;
}

CUresult tw_registered_alias(uint64_t *pointer)
{
    tw_range range = tw_locate_registered(*pointer);
    TW_ENTER(context, range.context);
    TW_LOCK(&lock);
    registration *entry = find(*pointer, 1);
    TW_REQUIRE(entry && entry->range.serial == range.serial);
    if (!entry->is_private)
        return CUDA_ERROR_NOT_SUPPORTED;
    tw_interior inner = tw_interior_of(&range);
    if (!entry->range.alias && inner.start == inner.end)
        share_pages(entry);
    if (!entry->range.alias)
        return CUDA_ERROR_OUT_OF_MEMORY;
    TW_TRY(watch_edge(entry, 0, range.start, inner.start));
    TW_TRY(watch_edge(entry, 1, inner.end, range.start + range.size));
    *pointer = alias_of(&entry->range, *pointer);
    return CUDA_SUCCESS;
}

static CUresult add(tw_range range)
{
    if (find(range.start, range.size))
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    bool is_private;
    TW_REQUIRE(tw_is_writable(range.start, range.start + range.size, &is_private));
    registration *entry = malloc(sizeof *entry);
    if (entry)
        *entry = (registration){.range = range, .pages = -1, .is_private = is_private};
    if (!entry || !tsearch(entry, &tree, compare)) {
        free(entry);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    LIST_INSERT_HEAD(&all, entry, link);
    count++;
    // Only now can the program be expected to leave the pages alone. Edges can wait until they are wanted.
    tw_interior inner = tw_interior_of(&range);
    if (is_private && inner.start < inner.end)
        share_pages(entry);
    return CUDA_SUCCESS;
}

TW_CALL(cuMemHostRegister_v2, void *host, size_t size, unsigned flags)
{
    TW_ENTER(context, NULL);
    uint64_t start = (uint64_t)host;
    TW_REQUIRE(host && size && start + size > start && flags < 2 * CU_MEMHOSTREGISTER_READ_ONLY &&
               !tw_context_around(start));
    if (flags & (CU_MEMHOSTREGISTER_IOMEMORY | CU_MEMHOSTREGISTER_READ_ONLY))
        return tw_unsupported("registering I/O memory or read-only memory");
    pthread_mutex_lock(&lock);
    CUresult result = add((tw_range){.place = TW_REGISTERED,
                                     .context = context,
                                     .start = start,
                                     .size = size,
                                     .serial = tw_unique_number(),
                                     .flags = flags});
    pthread_mutex_unlock(&lock);
    return result;
}
TW_ALIAS(cuMemHostRegister, cuMemHostRegister_v2);

TW_CALL(cuMemHostUnregister, void *host)
{
    TW_TRY(tw_ready());
    TW_REQUIRE(host);
    tw_range range = tw_locate_registered((uint64_t)host);
    if (range.place != TW_REGISTERED)
        return CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
    TW_REQUIRE(range.start == (uint64_t)host);
    TW_ENTER(context, range.context);
    TW_TRY(tw_finish_users(context, range.alias));
    pthread_mutex_lock(&lock);
    registration *entry = find(range.start, 1);
    if (entry)
        forget(entry);
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

void tw_registrations_drop(CUcontext context)
{
    pthread_mutex_lock(&lock);
    for (registration *entry = LIST_FIRST(&all), *next; entry; entry = next) {
        next = LIST_NEXT(entry, link);
        if (entry->range.context == context)
            forget(entry);
    }
    pthread_mutex_unlock(&lock);
}

void tw_registrations_abandon(void)
{
    for (registration *entry = LIST_FIRST(&all); entry; entry = LIST_NEXT(entry, link)) {
        if (entry->pages < 0)
            unshare_pages(entry);
        else
            (void)map_interior(&entry->range, entry->pages, MAP_PRIVATE);
        tw_close_all(&entry->pages, 1);
        entry->range.alias = 0;
    }
}
