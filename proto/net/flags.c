#include "proto/net/flags.h"

#include <stdatomic.h>
#include <stdlib.h>

enum {
    HALF_BYTES = 4,
    // The stamps that a shedding spares. Each is for at most four halves.
    RECENT_STAMPS = TW_MAX_FLAGS / 16,
};

typedef struct stamp {
    uint32_t number;
    bool exists, is_wide, is_released;
} stamp;

// Stamps wrap round.
static bool is_later(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b) > 0;
}

// The latest of those on the board, and the one that was found already.
static stamp stamp_of(const tw_board *board, uint64_t pointer, stamp found)
{
    for (tw_stamp_kind kind = 0; kind < TW_STAMP_KINDS; kind++) {
        uint64_t entry =
            atomic_load_explicit(&board->stamps[kind][tw_stamp_slot(pointer)], memory_order_relaxed);
        uint32_t tag = (uint32_t)entry, number = (uint32_t)(entry >> 32);
        bool is_wide = tag == tw_stamp_tag(pointer, sizeof(uint64_t));
        if ((is_wide || tag == tw_stamp_tag(pointer, HALF_BYTES)) &&
            (!found.exists || is_later(number, found.number)))
            found = (stamp){number, true, is_wide, kind == TW_RELEASED};
    }
    return found;
}

static tw_waiting_flag *add(tw_flags *flags, tw_waiting_flag flag)
{
    uint32_t *slot = &flags->slots[tw_stamp_slot(flag.pointer)];
    flag.next = *slot;
    flags->waiting[flags->count] = flag;
    *slot = ++flags->count;
    return &flags->waiting[*slot - 1];
}

static tw_waiting_flag *find(tw_flags *flags, uint64_t pointer)
{
    uint32_t at = flags->slots[tw_stamp_slot(pointer)];
    while (at && flags->waiting[at - 1].pointer != pointer)
        at = flags->waiting[at - 1].next;
    return at ? &flags->waiting[at - 1] : NULL;
}

// One that is waiting takes every change, stamped or not, since it will land after them.
static bool take_half(tw_flags *flags, uint64_t pointer, stamp given, tw_reading reading)
{
    tw_waiting_flag *flag = find(flags, pointer);
    if (!flag && !given.exists)
        return false;
    if (!flag)
        flag = add(flags, (tw_waiting_flag){.pointer = pointer, .latest.stamp = given.number});
    bool is_newer = given.exists && is_later(given.number, flag->latest.stamp);
    reading.stamp = is_newer ? given.number : flag->latest.stamp;
    reading.mask |= flag->latest.mask;
    flag->latest = reading;
    flag->is_released |= given.is_released;
    if (!flags->has_seen || is_later(reading.stamp, flags->newest))
        flags->newest = reading.stamp;
    flags->has_seen = true;
    return true;
}

void tw_flags_divert(tw_flags *flags, tw_patch *patch, uint64_t words)
{
    if (!flags->board->is_used)
        return;
    atomic_thread_fence(memory_order_acquire);
    for (; words; words &= words - 1) {
        size_t i = (size_t)__builtin_ctzll(words);
        stamp given = {0};
        for (unsigned half = 0; half < 2; half++) {
            uint64_t pointer = patch->pointer + i * sizeof(uint64_t) + half * HALF_BYTES;
            // The halves of a wide one stay together, whichever has changed.
            given = stamp_of(flags->board, pointer, given.is_wide ? given : (stamp){0});
            tw_reading reading = {.value = (uint32_t)(patch->words[i] >> half * 32),
                                  .mask = patch->masks[i] >> half * HALF_BYTES & 0xf,
                                  .exists = true};
            if ((reading.mask || given.is_wide) && take_half(flags, pointer, given, reading))
                patch->masks[i] &= (uint8_t) ~(0xf << half * HALF_BYTES);
        }
    }
}

void tw_flags_begin_round(tw_flags *flags)
{
    flags->horizon = flags->newest;
    for (uint32_t i = 0; i < flags->count; i++)
        flags->waiting[i].ripe = flags->waiting[i].latest;
}

static void make_ready(tw_flags *flags, uint64_t pointer, tw_reading reading)
{
    unsigned shift = pointer % sizeof(uint64_t);
    flags->ready[flags->ready_count++] = (tw_flag){.pointer = pointer - shift,
                                                   .word = (uint64_t)reading.value << shift * 8,
                                                   .mask = (uint32_t)reading.mask << shift,
                                                   .age = flags->newest - reading.stamp};
}

// Of a vector, the first word goes last.
static int oldest_first(const void *left, const void *right)
{
    const tw_flag *a = left, *b = right;
    return a->age != b->age ? (a->age < b->age) - (a->age > b->age)
                            : (a->pointer < b->pointer) - (a->pointer > b->pointer);
}

static void sort_ready(tw_flags *flags)
{
    qsort(flags->ready, flags->ready_count, sizeof *flags->ready, oldest_first);
    size_t count = 0;
    for (const tw_flag *each = flags->ready; each < flags->ready + flags->ready_count; each++) {
        if (!count || oldest_first(&flags->ready[count - 1], each)) {
            flags->ready[count++] = *each;
            continue;
        }
        flags->ready[count - 1].word |= each->word;
        flags->ready[count - 1].mask |= each->mask;
    }
    flags->ready_count = count;
}

// Empties the list, and gives how many it had. They stay in place until they are added again.
static uint32_t unlist(tw_flags *flags)
{
    uint32_t count = flags->count;
    for (uint32_t i = 0; i < count; i++)
        flags->slots[tw_stamp_slot(flags->waiting[i].pointer)] = 0;
    flags->count = 0;
    return count;
}

void tw_flags_release(tw_flags *flags, bool is_steady)
{
    for (uint32_t i = 0, count = unlist(flags); i < count; i++) {
        tw_waiting_flag flag = flags->waiting[i];
        if (is_steady || !is_later(flag.latest.stamp, flags->horizon)) {
            make_ready(flags, flag.pointer, flag.latest);
            continue;
        }
        if (flag.ripe.exists)
            make_ready(flags, flag.pointer, flag.ripe);
        add(flags, flag);
    }
    sort_ready(flags);
}

void tw_flags_shed(tw_flags *flags)
{
    enum {
        OLD_AND_SHOWN,
        OLD,
        ALL // since a kernel can forge stamps
    };
    for (int victims = OLD_AND_SHOWN; flags->count > TW_MAX_FLAGS / 4; victims++) {
        for (uint32_t i = 0, count = unlist(flags); i < count; i++) {
            tw_waiting_flag flag = flags->waiting[i];
            bool is_old = flags->newest - flag.latest.stamp >= RECENT_STAMPS;
            if (victims == ALL || (is_old && (victims == OLD || !flag.is_released)))
                make_ready(flags, flag.pointer, flag.latest);
            else
                add(flags, flag);
        }
    }
    sort_ready(flags);
}
