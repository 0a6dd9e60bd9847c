// Device memory that several of a tenant's contexts use. A GPU's driver gives a descriptor of it. On a CPU it
// is moved into a memfd at the same address.
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include "proto/ring.h"
#include "server/device/internal.h"

bool tw_sharing_begin(tw_context *context, tw_error *error)
{
    context->has_exposed_memory = true;
    return tw_context_usable(context, error) &&
           ((tw_shares_memory(&context->info) && context->warden.offer) ||
            tw_fail(error, TW_NOT_SUPPORTED, "%s cannot share memory between processes", context->info.name));
}

bool tw_sharing_offer(tw_context *context, tw_sharing *sharing, int descriptor, uint64_t bytes,
                      tw_error *error)
{
    if (descriptor < 0)
        return false;
    if (getrandom(&sharing->name, sizeof sharing->name, 0) != sizeof sharing->name)
        tw_error_set(error, TW_UNKNOWN, "cannot get random bytes: %s", strerror(errno));
    else if (context->warden.offer(context->warden.data, &sharing->name, descriptor, bytes, error))
        sharing->is_shared = sharing->is_offered = true;
    close(descriptor);
    return sharing->is_offered;
}

int tw_sharing_accept(tw_context *context, const tw_offer *name, uint64_t *bytes, tw_error *error)
{
    return tw_sharing_begin(context, error) ? context->warden.accept(context->warden.data, name, bytes, error)
                                            : -1;
}

void tw_sharing_end(tw_context *context, const tw_sharing *sharing)
{
    if (sharing->is_offered)
        context->warden.withdraw(context->warden.data, &sharing->name);
}

static int share_own_pages(tw_context *context, const tw_memory *memory, tw_error *error)
{
    int file = tw_memory_create("telewarp-shared", memory->size);
    char *copy = tw_memory_map(file, memory->size, NULL, error), *at = copy;
    bool shared = copy &&
                  tw_ferry_out(context, (tw_place){memory, 0}, memory->size,
                               &(tw_porter){tw_store_piece, (void *)&at}, error) &&
                  tw_memory_map(file, memory->size, memory->host, error);
    if (copy)
        munmap(copy, memory->size);
    if (!shared && file >= 0)
        close(file);
    return shared ? file : -1;
}

bool tw_context_offer(tw_context *context, tw_segment *segment, tw_offer *name, tw_error *error)
{
    const tw_memory *memory = &segment->memory;
    if (!tw_sharing_begin(context, error))
        return false;
    if (segment->is_imported || segment->offset || segment->sharing.is_shared != segment->sharing.is_offered)
        return tw_fail(error, TW_INVALID_VALUE, "only device memory of the context's own can be shared");
    if (!segment->sharing.is_offered) {
        // Another context must not see it before it is zeroed.
        tw_queue_finish(context);
        int descriptor = memory->owns_pages ? share_own_pages(context, memory, error)
                                            : context->backend->share(context->device, memory, error);
        if (!tw_sharing_offer(context, &segment->sharing, descriptor, memory->size, error))
            return false;
    }
    *name = segment->sharing.name;
    return true;
}

static bool join(tw_context *context, int descriptor, tw_memory *memory, tw_error *error)
{
    uint64_t size = memory->size;
    if (!context->info.is_cpu)
        return context->backend->join(context->device, memory, false, descriptor, error);
    void *pages = tw_memory_map(descriptor, size, NULL, error);
    if (pages && tw_memory_import(context, pages, size, memory, error))
        return memory->owns_pages = true;
    if (pages)
        munmap(pages, size);
    return false;
}

// It counts against the quota once more, since it may outlast the context that offered it.
tw_segment *tw_context_accept(tw_context *context, const tw_offer *name, uint64_t *size, tw_error *error)
{
    int descriptor = tw_sharing_accept(context, name, size, error);
    if (descriptor < 0)
        return NULL;
    tw_segment model = {.memory.size = *size,
                        .size = *size,
                        .position = TW_ANY_POSITION,
                        .charge = TW_DEVICE_CHARGE,
                        .sharing.is_shared = true};
    bool joined = join(context, descriptor, &model.memory, error);
    close(descriptor);
    return joined ? tw_segment_add(context, model, error) : NULL;
}
