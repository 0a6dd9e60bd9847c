// The driver's allocations, the segments that clients see, and the way from a pointer to its bytes.
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "server/device/internal.h"

enum {
    MAX_STRAYS = 32,
    SMALLEST_STRAY = 2 << 20, // below this, a driver divides one large page among allocations
    LARGEST_STRAY = 32 << 20,
};

static bool allocate_pages(tw_context *context, tw_memory *memory, tw_error *error)
{
    memory->size = tw_align_up(memory->size, (uint64_t)getpagesize());
    memory->host = mmap(NULL, memory->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory->host == MAP_FAILED)
        return tw_fail(error, TW_OUT_OF_MEMORY, "cannot map %" PRIu64 " bytes: %s", memory->size,
                       strerror(errno));
    (void)madvise(memory->host, memory->size, MADV_HUGEPAGE);
    memory->owns_pages = true;
    if (context->backend->import(context->device, memory, error))
        return true;
    munmap(memory->host, memory->size);
    return false;
}

static bool allocate_kind(tw_context *context, tw_memory_kind kind, tw_memory *memory, tw_error *error)
{
    const tw_backend *backend = context->backend;
    const tw_caps *caps = &context->info.caps;
    if (kind == TW_DEVICE_MEMORY && !tw_has(caps, TW_HAS_ADDRESSES))
        return tw_pool_allocate(context, memory, error);
    // A CPU driver takes small allocations from the heap, too far from the others for one window. Fresh
    // pages also need no zeroing, and cost nothing until they are touched.
    bool wants_pages = context->info.is_cpu || kind == TW_HOST_MEMORY;
    if (wants_pages && (tw_has(caps, TW_HAS_HOST_IMPORT) || !backend->allocate_mapped))
        return allocate_pages(context, memory, error);
    if (kind == TW_DEVICE_MEMORY)
        return backend->allocate(context->device, memory, error);
    memory->is_readback = kind == TW_HOST_MEMORY;
    return backend->allocate_mapped ? backend->allocate_mapped(context->device, memory, error)
                                    : allocate_pages(context, memory, error);
}

bool tw_memory_allocate(tw_context *context, tw_memory_kind kind, uint64_t size, tw_memory *memory,
                        tw_error *error)
{
    tw_memory fresh = {.size = tw_align_up(size, TW_PAGE_BYTES)};
    if (!allocate_kind(context, kind, &fresh, error))
        return false;
    *memory = fresh;
    if (!memory->owns_pages)
        tw_fill_bytes(context, 0, TW_AFTER, (tw_place){memory, 0}, memory->size, 0);
    return true;
}

void tw_memory_release(tw_context *context, tw_memory *memory)
{
    if (!memory->size)
        return;
    tw_queue_finish(context);
    if (memory->is_claimed)
        tw_unclaim(context, memory);
    if (!memory->pool && !memory->is_foreign)
        context->backend->release(context->device, memory);
    if (memory->owns_pages)
        munmap(memory->host, memory->size);
    *memory = (tw_memory){0};
}

bool tw_scratch_reserve(tw_context *context, uint64_t size, tw_error *error)
{
    if (size <= context->scratch.size)
        return true;
    // Growing waits for the device, so it must be rare.
    uint64_t room = TW_MIB;
    while (room < size)
        room *= 2;
    tw_memory_release(context, &context->scratch);
    return tw_memory_allocate(context, TW_DEVICE_MEMORY, room, &context->scratch, error);
}

static uint64_t segment_address(const tw_segment *segment)
{
    return segment->memory.address + segment->offset;
}

// How many segments start at or below the address.
static uint32_t count_up_to(const tw_context *context, uint64_t address)
{
    uint32_t low = 0;
    for (uint32_t high = context->segments.count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (segment_address(context->segments.at[middle]) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint64_t tw_pointer_find(const tw_context *context, uint64_t pointer, tw_place *place)
{
    uint64_t address = pointer + context->bias;
    uint32_t count = count_up_to(context, address);
    if (!count)
        return 0;
    const tw_segment *segment = context->segments.at[count - 1];
    uint64_t offset = address - segment_address(segment);
    *place = (tw_place){&segment->memory, segment->offset + offset};
    return offset < segment->size ? segment->size - offset : 0;
}

static bool in_window(const tw_context *context, uint64_t address, uint64_t size)
{
    return address - context->lowest_address <= TW_WINDOW_BYTES - size;
}

static bool add_segment(tw_context *context, tw_segment *segment, tw_error *error)
{
    uint64_t address = segment_address(segment);
    if (!in_window(context, address, segment->size))
        return tw_fail(error, TW_OUT_OF_MEMORY,
                       "the device address %#" PRIx64 " lies outside the 1 TiB from %#" PRIx64
                       " that the context can point to",
                       address, context->lowest_address);
    uint32_t index = count_up_to(context, address + segment->size - 1);
    const tw_segment *below = index ? context->segments.at[index - 1] : NULL;
    if (below && segment_address(below) + below->size > address)
        return tw_fail(error, TW_INVALID_VALUE, "the pages overlap memory that the context already has");
    tw_push(&context->arena, context->segments, segment);
    tw_segment **at = context->segments.at + index;
    memmove(at + 1, at, (context->segments.count - 1 - index) * sizeof *at);
    *at = segment;
    context->allocated_bytes += segment->imported ? 0 : segment->size;
    return true;
}

// NVIDIA's OpenCL puts some small allocations in the gaps of a range of its own, far from all the others.
// Filling those gaps makes it go elsewhere.
static bool allocate_near(tw_context *context, uint64_t size, tw_memory *memory, tw_error *error)
{
    while (tw_memory_allocate(context, TW_DEVICE_MEMORY, size, memory, error)) {
        if (in_window(context, memory->address, size) || size > LARGEST_STRAY ||
            context->strays.count == MAX_STRAYS)
            return true;
        if (size < SMALLEST_STRAY)
            tw_memory_release(context, memory);
        else
            tw_push(&context->arena, context->strays, *memory);
        *memory = (tw_memory){0};
        size = TW_MAX(size, SMALLEST_STRAY);
    }
    return false;
}

static bool allocate_aligned(tw_context *context, tw_segment *segment, tw_error *error)
{
    tw_memory *memory = &segment->memory;
    if (!allocate_near(context, segment->size, memory, error))
        return false;
    if (memory->address % TW_PAGE_BYTES == 0)
        return true;
    // Padding at once would cost a whole large page for each allocation that is aligned anyway.
    tw_memory_release(context, memory);
    if (!allocate_near(context, segment->size + TW_PAGE_BYTES, memory, error))
        return false;
    segment->offset = -memory->address % TW_PAGE_BYTES;
    return true;
}

static bool import_aligned(tw_context *context, tw_segment *segment, void *pages, tw_error *error)
{
    const tw_caps *caps = &context->info.caps;
    tw_memory memory = {
        .size = segment->size, .host = pages, .is_foreign = !tw_has(caps, TW_HAS_HOST_IMPORT)};
    if (!memory.is_foreign && !context->backend->import(context->device, &memory, error))
        return false;
    segment->memory = memory;
    if (memory.is_foreign || !tw_has(caps, TW_HAS_ADDRESSES))
        return tw_claim_host_address(context, &segment->memory, error);
    return memory.address % TW_PAGE_BYTES == 0 ||
           tw_fail(error, TW_NOT_SUPPORTED, "the driver gave imported pages an unaligned address");
}

// Allocates when `pages` is NULL.
static tw_segment *new_segment(tw_context *context, void *pages, uint64_t size, tw_error *error)
{
    tw_segment *segment = tw_device_calloc(sizeof *segment, error);
    if (!segment)
        return NULL;
    *segment = (tw_segment){.size = size, .imported = pages != NULL};
    bool made =
        pages ? import_aligned(context, segment, pages, error) : allocate_aligned(context, segment, error);
    if (made && add_segment(context, segment, error))
        return segment;
    tw_memory_release(context, &segment->memory);
    free(segment);
    return NULL;
}

tw_segment *tw_segment_adopt(tw_context *context, tw_memory *memory, tw_error *error)
{
    tw_segment *segment = tw_device_calloc(sizeof *segment, error);
    if (segment)
        *segment = (tw_segment){.memory = *memory, .size = memory->size, .imported = true};
    if (segment && add_segment(context, segment, error))
        return segment;
    tw_memory_release(context, memory);
    free(segment);
    return NULL;
}

tw_segment *tw_context_allocate(tw_context *context, uint64_t size, tw_error *error)
{
    uint64_t left = context->info.memory_bytes - context->allocated_bytes;
    if (!tw_context_usable(context, error))
        return NULL;
    if (!size)
        tw_error_set(error, TW_INVALID_VALUE, "cannot allocate 0 bytes");
    else if (size > context->info.largest_allocation)
        tw_error_set(error, TW_OUT_OF_MEMORY,
                     "cannot allocate %" PRIu64 " bytes: the device gives at most %" PRIu64 " at once", size,
                     context->info.largest_allocation);
    else if (size > left)
        tw_error_set(error, TW_OUT_OF_MEMORY, "cannot allocate %" PRIu64 " bytes: %" PRIu64 " are left", size,
                     left);
    else
        return new_segment(context, NULL, size, error);
    return NULL;
}

tw_segment *tw_context_import(tw_context *context, void *pages, uint64_t size, tw_error *error)
{
    if (pages && size && size <= TW_WINDOW_BYTES && ((uintptr_t)pages | size) % (uint64_t)getpagesize() == 0)
        return new_segment(context, pages, size, error);
    tw_error_set(error, TW_INVALID_VALUE, "cannot import %" PRIu64 " bytes: only whole pages, up to 1 TiB",
                 size);
    return NULL;
}

uint64_t tw_segment_pointer(const tw_context *context, const tw_segment *segment)
{
    return segment_address(segment) - context->bias;
}

void tw_context_release(tw_context *context, tw_segment *segment)
{
    if (!segment)
        return;
    // Output that is still in the log may point to text in the segment.
    tw_queue_finish(context);
    uint32_t count = count_up_to(context, segment_address(segment));
    tw_segment **at = context->segments.at + count;
    memmove(at - 1, at, (context->segments.count-- - count) * sizeof *at);
    context->allocated_bytes -= segment->imported ? 0 : segment->size;
    tw_memory_release(context, &segment->memory);
    free(segment);
}

// Unlike sysconf's figure, this one counts the caches that the kernel would give up.
static uint64_t available_host_memory(void)
{
    static const char label[] = "MemAvailable:";
    uint64_t bytes = UINT64_MAX;
    char line[128];
    FILE *file = fopen("/proc/meminfo", "re");
    while (file && bytes == UINT64_MAX && fgets(line, sizeof line, file))
        if (!strncmp(line, label, strlen(label)))
            bytes = strtoull(line + strlen(label), NULL, 10) * TW_KIB;
    if (file)
        (void)fclose(file);
    return bytes;
}

uint64_t tw_context_free_memory(const tw_context *context)
{
    uint64_t left = context->info.memory_bytes - context->allocated_bytes, unused = UINT64_MAX;
    if (context->info.is_cpu)
        unused = available_host_memory();
    else if (context->backend->free_memory)
        unused = context->backend->free_memory(context->device);
    return TW_MIN(left, unused);
}
