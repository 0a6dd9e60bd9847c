// A tenant's name is also a folder's name, and stands in logs and metrics as it is.
#ifndef TW_COMMON_TENANT_NAME_H
#define TW_COMMON_TENANT_NAME_H

#include <stdbool.h>
#include <string.h>

enum {
    TW_MAX_TENANT_NAME = 32
};

#define TW_TENANT_NAME_RULE \
    "1 to 32 of a-z, 0-9, '_', '@', '.' and '-', and starts with neither of the last two"

static inline bool tw_tenant_name_is_valid(const char *name)
{
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_@.-");
    return length && length <= TW_MAX_TENANT_NAME && !name[length] && *name != '.' && *name != '-';
}

#endif
