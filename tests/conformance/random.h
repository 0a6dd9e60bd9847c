// SplitMix64: the same numbers from the same seed on every machine.
//
// C leaves the order of a call's arguments and of most operands open, so draw at most once in an expression.
#ifndef TW_TESTS_CONFORMANCE_RANDOM_H
#define TW_TESTS_CONFORMANCE_RANDOM_H

#include <stdbool.h>
#include <stdint.h>

static inline uint64_t random_next(uint64_t *state)
{
    uint64_t z = *state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

static inline uint32_t random_below(uint64_t *state, uint64_t limit)
{
    return (uint32_t)(random_next(state) % limit);
}

static inline bool one_in(uint64_t *state, uint32_t count)
{
    return random_below(state, count) == 0;
}

static inline uint64_t low_bits(uint64_t value, unsigned count)
{
    return count >= 64 ? value : value & (((uint64_t)1 << count) - 1);
}

#endif
