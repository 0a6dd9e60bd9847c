// Opens, binds and closes a context.
#include <inttypes.h>
#include <stdlib.h>

#include "server/device/fourier.h"
#include "server/device/internal.h"

// NVIDIA's Vulkan driver uses both ends of the first 2^40 addresses. Other drivers, and mmap, hand out
// addresses near each other, upwards or downwards.
static uint64_t lowest_address(uint64_t first)
{
    return first < TW_WINDOW_BYTES ? 0 : (first & ~(TW_WINDOW_ALIGNMENT - 1)) - TW_WINDOW_BYTES / 2;
}

// `first` is an address that the driver gave, or 0 for the pool.
static void place_window(tw_context *context, uint64_t first)
{
    context->lowest_address = lowest_address(first);
    // Three eighths of the window further on, where a driver would get only after hundreds of GiB.
    uint64_t eighth = TW_WINDOW_BYTES / 8;
    context->spare_positions = ((first - context->lowest_address) / eighth + 3) % 8 * eighth;
}

static bool allocate_own_memory(tw_context *context, tw_error *error)
{
    // Kernels' parameters and their atomics on the log should not cross a bus.
    bool direct =
        context->info.maps_host_memory && (context->info.is_cpu || context->backend->allocate_mapped);
    bool imports = tw_has(&context->info.caps, TW_HAS_HOST_IMPORT);
    uint64_t log_bytes = sizeof(tw_log_header) + TW_LOG_RECORDS * sizeof(tw_log_record);
    const struct {
        tw_memory *memory;
        tw_memory_kind kind;
        uint64_t size;
    } wanted[] = {
        {&context->staging, TW_MAPPED_MEMORY, TW_BATCHES * TW_BATCH_STAGING_BYTES},
        {&context->log, direct ? TW_MAPPED_MEMORY : TW_DEVICE_MEMORY, log_bytes},
        {&context->log_headers, TW_HOST_MEMORY, direct ? 0 : TW_BATCHES * sizeof(tw_log_header)},
        {&context->read_pages, TW_HOST_MEMORY, TW_READ_PAGES * TW_READ_PAGE_BYTES},
        {&context->parameters, TW_DEVICE_MEMORY, direct ? 0 : TW_MAX_PARAMETER_BYTES},
        {&context->bounce, TW_HOST_MEMORY, imports ? 0 : TW_BOUNCE_BYTES},
    };
    for (size_t i = 0; i < TW_COUNT(wanted); i++)
        if (wanted[i].size &&
            !tw_memory_allocate(context, wanted[i].kind, wanted[i].size, wanted[i].memory, error))
            return false;
    const tw_memory *anchor = imports ? &context->read_pages : &context->log;
    place_window(context, context->pool.size ? 0 : anchor->address);
    tw_queue_finish(context);
    if (context->progress.fault.status)
        *error = context->progress.fault;
    return !context->progress.fault.status;
}

tw_context *tw_context_open(const tw_device_info *device, tw_error *error)
{
    if (device->refusal[0]) {
        tw_error_set(error, TW_NO_DEVICE, "%s cannot be used: %s", device->name, device->refusal);
        return NULL;
    }
    tw_arena arena = {0};
    tw_context *context = tw_new(&arena, tw_context, 1);
    context->arena = arena;
    context->info = *device;
    context->epoch = 1;
    context->is_relocated = context->table_is_stale = !tw_has(&device->caps, TW_HAS_DIRECT_POINTERS);
    tw_pace_open(&context->queue);
    context->backend = tw_backend_of(device->backend);
    context->device = context->backend->open(device, &context->progress.fault, error);
    if (context->device && allocate_own_memory(context, error))
        return context;
    tw_context_close(context);
    return NULL;
}

void tw_context_close(tw_context *context)
{
    if (!context)
        return;
    if (context->device) {
        // Nothing here is worth a turn.
        context->warden.allowance = NULL;
        context->queue.allowance = TW_FULL_ALLOWANCE;
        tw_queue_finish(context);
        tw_tapes_collect(context, true);
        tw_fourier_release(context);
        while (!LIST_EMPTY(&context->programs))
            tw_context_unload(context, LIST_FIRST(&context->programs));
        tw_virtual_close(context);
        while (context->segments.count)
            tw_context_release(context, context->segments.at[context->segments.count - 1]);
        tw_spares_release(context, UINT64_MAX);
        tw_each (i, context->strays)
            tw_memory_release(context, &context->strays.at[i]);
        tw_scratch_release(context);
        tw_memory *own[] = {&context->table,          &context->parameters, &context->read_pages,
                            &context->log_headers,    &context->log,        &context->staging,
                            &context->bounce,         &context->pool,       &context->signals.imported,
                            &context->signals.watched};
        for (size_t i = 0; i < TW_COUNT(own); i++)
            tw_memory_release(context, own[i]);
        context->backend->close(context->device);
    }
    tw_cache_close(&context->cache);
    free(context->progress.out.bytes);
    free(context->progress.err.bytes);
    tw_arena arena = context->arena;
    tw_arena_free(&arena);
}

bool tw_context_bind(tw_context *context, uint64_t window, const char *cache_dir, uint64_t cache_limit,
                     tw_error *error)
{
    if (context->bound)
        return tw_fail(error, TW_INVALID_VALUE, "the context already has an address window");
    if (!window || window % TW_WINDOW_ALIGNMENT || window > UINT64_MAX - TW_WINDOW_BYTES)
        return tw_fail(error, TW_INVALID_VALUE,
                       "an address window cannot start at %#" PRIx64 ": it must be aligned to 2 MiB, "
                       "above 0 and have room for 1 TiB",
                       window);
    context->window = window;
    context->bound = true;
    tw_cache_open(&context->cache, cache_dir, cache_limit);
    return true;
}

bool tw_context_usable(const tw_context *context, tw_error *error)
{
    if (context->progress.fault.status) {
        *error = context->progress.fault;
        return false;
    }
    return context->bound || tw_fail(error, TW_INVALID_VALUE, "the context has no address window yet");
}

void tw_context_set_warden(tw_context *context, const tw_warden *warden)
{
    context->warden = *warden;
    tw_each (i, context->segments)
        context->segments.at[i]->charge = TW_FREE_OF_CHARGE;
}

bool tw_context_charge(tw_context *context, tw_charge charge, uint64_t bytes, tw_error *error)
{
    if (charge == TW_DEVICE_CHARGE)
        tw_spares_release(context, UINT64_MAX);
    const tw_warden *warden = &context->warden;
    uint64_t left = context->info.memory_bytes - context->allocated_bytes;
    if (charge == TW_DEVICE_CHARGE && bytes > left)
        return tw_fail(error, TW_OUT_OF_MEMORY, "cannot allocate %" PRIu64 " bytes: %" PRIu64 " are left",
                       bytes, left);
    if (charge && warden->charge && !warden->charge(warden->data, charge == TW_HOST_CHARGE, bytes, error))
        return false;
    context->allocated_bytes += charge == TW_DEVICE_CHARGE ? bytes : 0;
    return true;
}

void tw_context_refund(tw_context *context, tw_charge charge, uint64_t bytes)
{
    const tw_warden *warden = &context->warden;
    if (charge && bytes && warden->refund)
        warden->refund(warden->data, charge == TW_HOST_CHARGE, bytes);
    context->allocated_bytes -= charge == TW_DEVICE_CHARGE ? bytes : 0;
}

tw_cache *tw_context_cache(tw_context *context)
{
    return &context->cache;
}
