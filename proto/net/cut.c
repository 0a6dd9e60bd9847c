#include "proto/net/cut.h"

#include <stdlib.h>
#include <string.h>

#include "proto/window.h"

enum {
    GRANULES_AT_ONCE = 8192,
    SETTLING_READINGS = 16,
    // In a granule that is amid other changes, such as the head of a slot in a queue.
    MOST_FLAGS = 4,
};

// What a reading of the held granules finds, if not the pointer of the one word that has changed.
#define NO_WORD 0
#define SEVERAL_WORDS UINT64_MAX

// Gives the bits of the words that have changed.
static uint64_t add_changes(tw_cut *cut, tw_change *change, tw_region *region, uint64_t offset)
{
    uint64_t before[TW_GRANULE_WORDS];
    memcpy(before, region->twin + offset, sizeof before);
    uint64_t changes = tw_region_diff(region, offset, &change->patch);
    int counted = __builtin_popcountll(tw_granule_signals(before, change->patch.words, TW_COUNTED));
    change->counts |= counted && counted <= MOST_FLAGS;
    if (cut->flags)
        tw_flags_divert(cut->flags, &change->patch, changes);
    return changes;
}

static uint64_t read_held(tw_cut *cut, tw_mirror *mirror, bool takes)
{
    uint64_t found = NO_WORD;
    atomic_thread_fence(memory_order_acquire);
    for (size_t i = 0; i < cut->count; i++) {
        tw_patch *patch = &cut->held[i].patch;
        tw_region *region = tw_mirror_find_exposed(mirror, patch->pointer);
        uint64_t changes = region ? tw_region_changes(region, patch->pointer - region->pointer) : 0;
        if (changes && takes)
            changes = add_changes(cut, &cut->held[i], region, patch->pointer - region->pointer);
        if (changes)
            found = found || changes & (changes - 1)
                        ? SEVERAL_WORDS
                        : patch->pointer + (uint64_t)__builtin_ctzll(changes) * sizeof(uint64_t);
    }
    return found;
}

bool tw_cut_settle(tw_cut *cut, tw_mirror *mirror)
{
    if (cut->flags)
        tw_flags_begin_round(cut->flags);
    for (int reading = 0; reading < SETTLING_READINGS; reading++) {
        uint64_t taken = read_held(cut, mirror, true);
        // One word may go on changing: it was taken at a moment when the others were steady.
        if (taken == NO_WORD || (taken != SEVERAL_WORDS && read_held(cut, mirror, false) == taken))
            return true;
    }
    return false;
}

static int falling(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a < b) - (a > b);
}

// The higher, the likelier that it holds a flag.
static uint64_t rank_of(const tw_change *change)
{
    return (uint64_t)change->counts << 63 | change->loneliness;
}

static void find_lowest(tw_cut *cut)
{
    for (size_t i = 0; cut->count == TW_MAX_PATCHES && i < cut->count; i++) {
        if (rank_of(&cut->held[i]) <= rank_of(&cut->held[cut->lowest]))
            cut->lowest = i;
    }
}

void tw_cut_begin_pass(tw_cut *cut)
{
    atomic_thread_fence(memory_order_acquire);
    cut->cursor = 0;
    cut->has_news = false;
    for (cut->skip_count = 0; cut->skip_count < cut->count; cut->skip_count++)
        cut->skipped[cut->skip_count] = cut->held[cut->skip_count].patch.pointer;
    qsort(cut->skipped, cut->skip_count, sizeof *cut->skipped, falling);
    find_lowest(cut);
}

static bool is_skipped(tw_cut *cut, uint64_t pointer)
{
    while (cut->skip_count && cut->skipped[cut->skip_count - 1] < pointer)
        cut->skip_count--;
    return cut->skip_count && cut->skipped[cut->skip_count - 1] == pointer;
}

// `gap` follows it.
static void hold_latest(tw_cut *cut, uint64_t gap)
{
    tw_change *latest = &cut->latest, *held = cut->held;
    latest->loneliness = TW_MAX(latest->loneliness, gap);
    for (size_t i = 0; i < TW_GRANULE_WORDS; i++)
        latest->loneliness += (uint64_t)__builtin_popcount((uint8_t)~latest->patch.masks[i]);
    if (cut->count < TW_MAX_PATCHES) {
        held[cut->count++] = *latest;
    } else if (rank_of(latest) > rank_of(&held[cut->lowest])) {
        cut->ready[cut->ready_count++] = held[cut->lowest].patch;
        held[cut->lowest] = *latest;
    } else {
        cut->ready[cut->ready_count++] = latest->patch;
        return;
    }
    find_lowest(cut);
}

static void take(tw_cut *cut, tw_region *region, uint64_t offset)
{
    uint64_t gap =
        cut->has_news ? region->pointer + offset - cut->latest.patch.pointer - TW_GRANULE : TW_WINDOW_BYTES;
    if (cut->has_news)
        hold_latest(cut, gap);
    cut->has_news = true;
    cut->latest = (tw_change){.loneliness = gap};
    (void)add_changes(cut, &cut->latest, region, offset);
}

static bool has_room(const tw_cut *cut)
{
    return cut->ready_count < TW_MAX_PATCHES && !(cut->flags && tw_flags_are_crowded(cut->flags));
}

bool tw_cut_step(tw_cut *cut, tw_mirror *mirror)
{
    tw_region *region = tw_mirror_next_exposed(mirror, cut->cursor);
    if (!region) {
        if (cut->has_news)
            hold_latest(cut, TW_WINDOW_BYTES);
        return false;
    }
    uint64_t offset = cut->cursor > region->pointer ? cut->cursor - region->pointer : 0;
    for (size_t seen = 0; seen < GRANULES_AT_ONCE && has_room(cut) &&
                          (offset = tw_region_find(region, offset, TW_EXPOSED)) < region->size;
         seen++, offset += TW_GRANULE) {
        if (tw_region_changes(region, offset) && !is_skipped(cut, region->pointer + offset))
            take(cut, region, offset);
    }
    cut->cursor = region->pointer + offset;
    return true;
}

static int by_rank(const void *left, const void *right)
{
    const tw_change *a = left, *b = right;
    uint64_t ranks[] = {rank_of(a), rank_of(b)};
    return ranks[0] == ranks[1] ? falling(&b->patch.pointer, &a->patch.pointer)
                                : falling(&ranks[1], &ranks[0]);
}

void tw_cut_close(tw_cut *cut)
{
    qsort(cut->held, cut->count, sizeof *cut->held, by_rank);
    for (size_t i = 0; i < cut->count; i++)
        cut->ready[cut->ready_count++] = cut->held[i].patch;
    cut->count = 0;
}
