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

void tw_ensure_uuid(tw_device_info *devices, size_t index)
{
    tw_device_info *info = &devices[index];
    static const uint8_t none[sizeof info->uuid];
    if (memcmp(info->uuid, none, sizeof none) != 0)
        return;
    // Other drivers' devices do not count, since a worker's sandbox may hide them.
    tw_key key = {info->backend, 0};
    for (size_t i = 0; i < index; i++)
        key.high += !strcmp(devices[i].driver, info->driver);
    tw_key_add(&key, info->name, strlen(info->name));
    memcpy(info->uuid, &key, sizeof info->uuid);
}

size_t tw_find_device(const tw_device_info *devices, size_t count, const tw_device_info *wanted)
{
    size_t index = 0;
    while (index < count && (memcmp(devices[index].uuid, wanted->uuid, sizeof wanted->uuid) != 0 ||
                             strcmp(devices[index].driver, wanted->driver) != 0))
        index++;
    return index;
}

#ifdef __SANITIZE_ADDRESS__
// For every program that loads a driver. PoCL never frees its compiler. And LeakSanitizer guesses the size of
// a loaded library's thread-local storage, now and then so wrongly that it crashes.
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:libpocl\nleak:libLLVM\nleak:libclang\n";
}

__attribute__((visibility("default"))) const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "intercept_tls_get_addr=0";
}
#endif
