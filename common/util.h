// Small arithmetic helpers.
#ifndef TW_COMMON_UTIL_H
#define TW_COMMON_UTIL_H

#include <stdint.h>

#define TW_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define TW_MIN(a, b) ((a) < (b) ? (a) : (b))
#define TW_MAX(a, b) ((a) > (b) ? (a) : (b))
#define TW_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

#define TW_KIB ((uint64_t)1 << 10)
#define TW_MIB ((uint64_t)1 << 20)
#define TW_GIB ((uint64_t)1 << 30)

// `alignment` is a power of two.
static inline uint64_t tw_align_up(uint64_t value, uint64_t alignment)
{
    return (value + alignment - 1) & ~(alignment - 1);
}

#endif
