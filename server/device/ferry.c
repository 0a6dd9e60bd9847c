// Takes device memory to the host and back, a piece at a time.
#include <string.h>

#include "server/device/internal.h"

bool tw_is_zero(const char *bytes, size_t size)
{
    return !bytes[0] && !memcmp(bytes, bytes + 1, size - 1);
}

static bool provide_bounce(tw_context *context, tw_error *error)
{
    if (!context->bounce.size &&
        !tw_memory_allocate(context, TW_HOST_MEMORY, TW_BOUNCE_BYTES, &context->bounce, error))
        return false;
    tw_queue_finish(context);
    return tw_context_usable(context, error);
}

static bool copy_now(tw_context *context, tw_place to, tw_place from, uint64_t size, tw_error *error)
{
    if (tw_queue_step(context, 0))
        context->backend->copy(context->device, to, from, size);
    tw_queue_finish(context);
    return tw_context_usable(context, error);
}

bool tw_ferry_out(tw_context *context, tw_place from, uint64_t size, const tw_porter *porter, tw_error *error)
{
    if (!provide_bounce(context, error))
        return false;
    char *bytes = context->bounce.host;
    for (uint64_t done = 0; done < size; done += TW_BOUNCE_BYTES) {
        uint64_t piece = TW_MIN(size - done, TW_BOUNCE_BYTES);
        if (!copy_now(context, (tw_place){&context->bounce, 0}, tw_place_add(from, done), piece, error))
            return false;
        bool is_zero = tw_is_zero(bytes, piece);
        if (!porter->carry(porter->data, bytes, piece, &is_zero, error))
            return false;
    }
    return true;
}

bool tw_ferry_in(tw_context *context, tw_place to, uint64_t size, const tw_porter *porter, tw_error *error)
{
    if (!provide_bounce(context, error))
        return false;
    for (uint64_t done = 0; done < size; done += TW_BOUNCE_BYTES) {
        uint64_t piece = TW_MIN(size - done, TW_BOUNCE_BYTES);
        bool is_zero = false;
        if (!porter->carry(porter->data, context->bounce.host, piece, &is_zero, error))
            return false;
        if (!is_zero &&
            !copy_now(context, tw_place_add(to, done), (tw_place){&context->bounce, 0}, piece, error))
            return false;
    }
    return true;
}

bool tw_store_piece(void *cursor, void *piece, size_t size, bool *is_zero, tw_error *error)
{
    (void)error;
    char **at = cursor;
    if (!*is_zero)
        memcpy(*at, piece, size);
    *at += size;
    return true;
}
