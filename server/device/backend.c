// What both back ends need.
#include "server/device/backend.h"

#include <stdlib.h>
#include <string.h>

#include "common/setting.h"
#include "server/device/cache.h"

bool tw_validating(void)
{
    const char *value = tw_environment("TELEWARP_VALIDATE");
    return value && strcmp(value, "0") != 0;
}

void *tw_device_calloc(size_t size, tw_error *error)
{
    void *bytes = calloc(1, size);
    if (!bytes)
        tw_error_set(error, TW_OUT_OF_MEMORY, "the worker is out of memory (%zu bytes wanted)", size);
    return bytes;
}

void tw_ensure_uuid(tw_device_info *info, uint32_t index)
{
    static const uint8_t none[sizeof info->uuid];
    if (memcmp(info->uuid, none, sizeof none) != 0)
        return;
    tw_key key = {info->backend, index};
    tw_key_add(&key, info->name, strlen(info->name));
    memcpy(info->uuid, &key, sizeof info->uuid);
}

bool tw_same_device(const tw_device_info *a, const tw_device_info *b)
{
    return !memcmp(a->uuid, b->uuid, sizeof a->uuid) && !strcmp(a->driver, b->driver);
}
