// A clock for timeouts.
#ifndef TW_COMMON_CLOCK_H
#define TW_COMMON_CLOCK_H

#include <stdint.h>
#include <time.h>

#define TW_MICROSECOND ((uint64_t)1000)
#define TW_MILLISECOND (1000 * TW_MICROSECOND)
#define TW_SECOND (1000 * TW_MILLISECOND)

// In nanoseconds. Makes no system call.
static inline uint64_t tw_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * TW_SECOND + (uint64_t)now.tv_nsec;
}

static inline struct timespec tw_timespec(uint64_t nanoseconds)
{
    return (struct timespec){(time_t)(nanoseconds / TW_SECOND), (long)(nanoseconds % TW_SECOND)};
}

#endif
