#include "proto/net/landing.h"

#include <stdatomic.h>
#include <string.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

enum {
    LINE_WORDS = 8
};

// Each bit becomes a byte.
static uint64_t spread(uint8_t mask)
{
    uint64_t bits = mask * 0x0101010101010101U & 0x8040201008040201U;
    return ((bits + 0x7f7f7f7f7f7f7f7fU) >> 7 & 0x0101010101010101U) * 0xff;
}

static uint64_t blend(uint64_t old, uint64_t value, uint64_t mask)
{
    return old ^ ((old ^ value) & mask);
}

tw_landing tw_landing_prepare(const tw_region *region, const tw_patch *patch, bool is_polled)
{
    uint64_t offset = patch->pointer - region->pointer, *twin = (uint64_t *)(region->twin + offset),
             before[TW_GRANULE_WORDS];
    tw_landing landing = {.bytes = region->bytes + offset, .patch = patch};
    for (size_t i = 0; i < TW_GRANULE_WORDS; i++) {
        before[i] = twin[i];
        twin[i] = blend(twin[i], patch->words[i], spread(patch->masks[i]));
        landing.changes |= (uint64_t)(patch->masks[i] != 0) << i;
    }
    for (tw_signal signal = 0; is_polled && signal < TW_SIGNALS; signal++)
        landing.signals[signal] = tw_granule_signals(before, twin, signal);
    for (size_t i = 0; is_polled && i < TW_GRANULE_WORDS; i += LINE_WORDS) {
        // This takes the line and any page fault. Compilers would drop an atomic that adds nothing.
        _Atomic uint64_t *word = (_Atomic uint64_t *)landing.bytes + i;
        uint64_t old = atomic_load_explicit(word, memory_order_relaxed);
        if ((uint8_t)(landing.changes >> i))
            (void)atomic_compare_exchange_strong(word, &old, old);
    }
    return landing;
}

static void land_word(_Atomic uint64_t *word, uint64_t mask, uint64_t value)
{
    if (mask == UINT64_MAX) {
        atomic_store_explicit(word, value, memory_order_release);
        return;
    }
    uint64_t old = atomic_load_explicit(word, memory_order_relaxed);
    while (!atomic_compare_exchange_weak(word, &old, blend(old, value, mask))) {
    }
}

void tw_land_words(const tw_landing *landing, uint64_t words)
{
    for (; words; words &= words - 1) {
        int i = __builtin_ctzll(words);
        land_word((_Atomic uint64_t *)landing->bytes + i, spread(landing->patch->masks[i]),
                  landing->patch->words[i]);
    }
}

void tw_land_flag(const tw_region *region, const tw_flag *flag)
{
    uint64_t index = (flag->pointer - region->pointer) / sizeof(uint64_t), mask = spread((uint8_t)flag->mask);
    uint64_t *twin = (uint64_t *)region->twin + index;
    *twin = blend(*twin, flag->word, mask);
    land_word((_Atomic uint64_t *)region->bytes + index, mask, flag->word);
}

#ifdef __x86_64__
__attribute__((target("avx512bw"))) static void store_lines(const tw_landing *landing, uint64_t words)
{
    for (size_t i = 0; words; i += LINE_WORDS, words >>= LINE_WORDS) {
        uint64_t mask;
        memcpy(&mask, landing->patch->masks + i, sizeof mask);
        if ((uint8_t)words)
            _mm512_mask_storeu_epi8(landing->bytes + i * sizeof(uint64_t), mask & spread((uint8_t)words),
                                    _mm512_loadu_si512(landing->patch->words + i));
    }
}
#endif

tw_storer *tw_fastest_storer(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512bw"))
        return store_lines;
#endif
    return tw_land_words;
}

static uint64_t inner_words(uint64_t changes)
{
    return changes & changes << 1 & changes >> 1;
}

// When most words show a signal, they are data.
static uint64_t heed(const tw_landing *landings, size_t count, tw_signal signal)
{
    int majority = 0;
    for (size_t i = 0; i < count; i++)
        majority +=
            2 * __builtin_popcountll(landings[i].signals[signal]) - __builtin_popcountll(landings[i].changes);
    return majority > 0 ? 0 : UINT64_MAX;
}

void tw_land(const tw_landing *landings, size_t count, tw_storer *store)
{
    uint64_t heeds_toggled = heed(landings, count, TW_TOGGLED),
             heeds_counted = heed(landings, count, TW_COUNTED);
    for (int sweep = 0; sweep < 4; sweep++) {
        for (const tw_landing *each = landings; each < landings + count; each++) {
            uint64_t counted = each->signals[TW_COUNTED] & heeds_counted;
            uint64_t toggled = each->signals[TW_TOGGLED] & heeds_toggled & ~counted;
            uint64_t plain = each->changes & ~counted & ~toggled, inner = inner_words(each->changes);
            // A flag that shows no signal is likely to be at the end of a run.
            const uint64_t words[] = {plain & inner, plain & ~inner, toggled, counted};
            if (words[sweep])
                store(each, words[sweep]);
        }
    }
}
