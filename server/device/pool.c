// Where kernels cannot follow addresses, all device memory lies in one buffer, the pool, and an address is an
// offset into it. So the pool can move to a larger buffer, and every pointer stays valid.
#include <inttypes.h>
#include <string.h>

#include "server/device/internal.h"

// Takes the first gap from `low` to `high` that is large enough.
static bool claim(tw_context *context, uint64_t low, uint64_t high, tw_memory *memory)
{
    uint32_t index = 0;
    for (; index < context->claims.count && context->claims.at[index].start < low + memory->size; index++)
        low = TW_MAX(low, context->claims.at[index].end);
    if (low + memory->size > high)
        return false;
    tw_claim fresh = {low, low + memory->size};
    tw_push(&context->arena, context->claims, fresh);
    tw_claim *at = context->claims.at + index;
    memmove(at + 1, at, (context->claims.count - 1 - index) * sizeof *at);
    *at = fresh;
    memory->address = low;
    return true;
}

void tw_pool_release(tw_context *context, const tw_memory *memory)
{
    uint32_t index = 0;
    while (context->claims.at[index].start != memory->address)
        index++;
    tw_claim *at = context->claims.at + index;
    memmove(at, at + 1, (--context->claims.count - index) * sizeof *at);
}

// Doubling keeps the bytes copied within the pool's final size. A device that is short of memory gets less.
static bool grow(tw_context *context, uint64_t least, tw_error *error)
{
    tw_memory *pool = &context->pool;
    uint64_t ample = TW_MAX(TW_MAX(2 * pool->size, 2 * (uint64_t)TW_POOL_OWN_BYTES), least);
    tw_memory larger = {.size = TW_MIN(ample, context->info.largest_pool)};
    if (!context->backend->allocate(context->device, &larger, error)) {
        larger = (tw_memory){.size = least};
        if (!context->backend->allocate(context->device, &larger, error))
            return false;
    }
    // Reading the log writes to the pool, so that must be over before the copy.
    tw_queue_finish(context);
    if (pool->size && tw_queue_step(context, 0))
        context->backend->copy(context->device, (tw_place){&larger, 0}, (tw_place){pool, 0}, pool->size);
    tw_memory_release(context, pool);
    *pool = larger;
    context->backend->use_pool(context->device, pool);
    return true;
}

bool tw_pool_allocate(tw_context *context, tw_memory *memory, tw_error *error)
{
    // Kernels take the address 0 for none.
    if (!claim(context, TW_PAGE_BYTES, context->info.largest_pool, memory))
        return tw_fail(error, TW_OUT_OF_MEMORY,
                       "cannot allocate %" PRIu64 " bytes: the device's one buffer of %" PRIu64
                       " has no such gap",
                       memory->size, context->info.largest_pool);
    uint64_t end = memory->address + memory->size;
    if (end > context->pool.size && !grow(context, end, error)) {
        tw_pool_release(context, memory);
        return false;
    }
    memory->pool = &context->pool;
    return memory->fillable = true;
}
