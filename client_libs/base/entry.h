// How the stand-ins' entry points are written.
#ifndef TW_CLIENT_LIBS_BASE_ENTRY_H
#define TW_CLIENT_LIBS_BASE_ENTRY_H

#include <stdatomic.h>
#include <stdbool.h>

#include "client_libs/base/driver.h"

// Begins an exported function.
#define TW_ENTRY(type, name, ...)                                  \
    __attribute__((visibility("default"))) type name(__VA_ARGS__); \
    type name(__VA_ARGS__)

#define TW_ENTRY_ALIAS(name, target) \
    __attribute__((visibility("default"), alias(#target))) __typeof__(target) name

// An export that only gives a status, after passing its name to `tell` the first time.
#define TW_REFUSAL_BY(tell, name, status)                  \
    __attribute__((visibility("default"))) int name(void); \
    int name(void)                                         \
    {                                                      \
        static atomic_flag said = ATOMIC_FLAG_INIT;        \
        if (!atomic_flag_test_and_set(&said))              \
            tell(#name);                                   \
        return status;                                     \
    }
#define TW_SAY_MISSING(name) tw_say("%s is not implemented", name)
#define TW_REFUSAL(name, status) TW_REFUSAL_BY(TW_SAY_MISSING, name, status)

// Returns a status unless it is 0, which is success in all of these libraries.
#define TW_PASS(call)                     \
    do {                                  \
        __typeof__(call) passed = (call); \
        if (passed)                       \
            return passed;                \
    } while (0)

// NVIDIA's libraryPropertyType numbers the parts of a version in this order.
static inline bool tw_version_part(int version, int major_unit, unsigned which, int *part)
{
    const int parts[] = {version / major_unit, version % major_unit / 100, version % 100};
    if (!part || which >= TW_COUNT(parts))
        return false;
    *part = parts[which];
    return true;
}

#endif
