#include "client_libcuda/net/reach.h"

#include <string.h>

enum {
    // Code that counts from 1 points to an element before its array.
    LARGEST_ELEMENT = 16,
    BLOCK_BYTES = 512,
};

bool tw_reach_note(tw_mirror *mirror, const tw_host_block *block)
{
    static const tw_granule_state states[] = {
        [TW_HOST_FREE] = TW_UNUSED, [TW_HOST_FOR_COPIES] = TW_HIDDEN, [TW_HOST_FOR_KERNELS] = TW_WANTED};
    tw_region *region = tw_mirror_find_granules(mirror, block->pointer, block->size);
    if (!region || !block->size || block->use >= TW_COUNT(states))
        return false;
    uint64_t offset = block->pointer - region->pointer, exposed = region->exposed;
    tw_region_set(region, offset, block->size, states[block->use]);
    memset(region->starts + offset / TW_GRANULE, false, block->size / TW_GRANULE);
    region->starts[offset / TW_GRANULE] = true;
    return region->exposed != exposed;
}

static void want(tw_mirror *mirror, uint64_t pointer)
{
    tw_region *region = tw_mirror_find(mirror, pointer, 1);
    if (!region || !region->twin)
        return;
    uint64_t first = (pointer - region->pointer) / TW_GRANULE, end = first + 1;
    if (region->states[first] != TW_HIDDEN)
        return;
    while (first && !region->starts[first])
        first--;
    while (end < region->size / TW_GRANULE && region->states[end] == TW_HIDDEN && !region->starts[end])
        end++;
    tw_region_set(region, first * TW_GRANULE, (end - first) * TW_GRANULE, TW_WANTED);
}

// Whether any half of a word is the upper half of a pointer in the range. Unlike the search itself, this loop
// is vectorised, which keeps it from slowing uploads.
static bool may_point(const uint8_t bytes[BLOCK_BYTES], uint64_t low, uint64_t high)
{
    uint32_t first = (uint32_t)(low >> 32), span = (uint32_t)(high >> 32) - first, found = 0;
    for (size_t at = 0; at < BLOCK_BYTES; at += sizeof found) {
        uint32_t half;
        memcpy(&half, bytes + at, sizeof half);
        found |= half - first <= span ? UINT32_MAX : 0;
    }
    return found;
}

void tw_reach_search(tw_mirror *mirror, const uint8_t *bytes, size_t size, size_t step)
{
    if (!mirror->count)
        return;
    const tw_region *last = &mirror->regions[mirror->count - 1];
    uint64_t low = mirror->regions[0].pointer - LARGEST_ELEMENT, high = last->pointer + last->size;
    for (size_t at = 0; at + sizeof(uint64_t) <= size;) {
        if (step == sizeof(uint64_t) && at % BLOCK_BYTES == 0 && size - at >= BLOCK_BYTES &&
            !may_point(bytes + at, low, high)) {
            at += BLOCK_BYTES;
            continue;
        }
        uint64_t word;
        memcpy(&word, bytes + at, sizeof word);
        at += step;
        if (word - low <= high - low) {
            want(mirror, word - 1); // it may be an array's end
            want(mirror, word);
            want(mirror, word + LARGEST_ELEMENT);
        }
    }
}

void tw_reach_search_command(tw_mirror *mirror, const Tw__Command *command, const tw_frame *frame)
{
    Tw__Command__KindCase kind = command->kind_case;
    // Packed structures have pointers anywhere, and these are short enough to try each byte.
    if (kind == TW__COMMAND__KIND_LAUNCH)
        tw_reach_search(mirror, frame->bulk, frame->header.bulk_bytes, 1);
    size_t phase = kind == TW__COMMAND__KIND_WRITE ? -command->write % sizeof(uint64_t) : SIZE_MAX;
    if (phase < frame->header.bulk_bytes)
        tw_reach_search(mirror, frame->bulk + phase, frame->header.bulk_bytes - phase, sizeof(uint64_t));
    // A replay names no memory, and so is treated like a kernel.
    if (command->recording && kind == TW__COMMAND__KIND_COPY) {
        want(mirror, command->copy->to);
        want(mirror, command->copy->from);
    } else if (command->recording && kind == TW__COMMAND__KIND_FILL) {
        want(mirror, command->fill->to);
    }
}
