// The tables behind cuGetExportTable. NVIDIA does not document them and may change them, but its runtime
// does not start without these seven. What is known of them comes from the ZLUDA project's public description
// and from the calls that this library receives.
#include <nettle/hmac.h>
#include <nettle/md2.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client_libcuda/context.h"
#include "client_libcuda/device.h"
#include "client_libcuda/extras.h"
#include "client_libcuda/module.h"

// In most tables the first slot holds the table's size.
typedef union slot {
    size_t table_bytes;
    void (*function)(void);
} slot;

#define SIZE(slots)                           \
    {                                         \
        .table_bytes = (slots) * sizeof(slot) \
    }
#define CALL(name)                       \
    {                                    \
        .function = (void (*)(void))name \
    }
#define UNKNOWN CALL(unknown)

static CUresult unknown(void)
{
    return tw_unsupported("an undocumented call");
}

// For calls whose purpose is not known, and whose callers want only a 0.
static CUresult accept_call(void)
{
    return CUDA_SUCCESS;
}

// Does not activate the context.
static CUresult get_primary_context(CUcontext *context, CUdevice device)
{
    TW_TRY(tw_device_ready(device));
    *context = tw_primary_context(device);
    return CUDA_SUCCESS;
}

static CUresult load_fatbin(const void *fatbin, CUmodule *module)
{
    return tw_module_load(module, fatbin);
}

static const slot runtime_table[] = {
    SIZE(13),
    CALL(tw_module_load),
    CALL(get_primary_context),
    UNKNOWN,
    UNKNOWN,
    UNKNOWN,
    CALL(tw_module_load),
    CALL(accept_call),
    CALL(load_fatbin),
    UNKNOWN,
    UNKNOWN,
    UNKNOWN,
    CALL(accept_call),
};

// Words that a profiler would set to be told of the runtime's calls.
static void get_call_hooks(void **words, size_t *count)
{
    static uint32_t hooks[1024];
    *words = hooks;
    *count = TW_COUNT(hooks);
}

static void get_other_hooks(void **words, size_t *count)
{
    static uint32_t hooks[14];
    *words = hooks;
    *count = TW_COUNT(hooks);
}

static const slot hooks_table[] = {
    SIZE(7), UNKNOWN, CALL(get_call_hooks), UNKNOWN, UNKNOWN, UNKNOWN, CALL(get_other_hooks),
};

static const slot tools_table[] = {SIZE(4), UNKNOWN, UNKNOWN, UNKNOWN};

// Runtime 13.5 wants this table to exist, and was not seen to call it.
#define TEN_TIMES(...)                                                                                      \
    __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, \
        __VA_ARGS__, __VA_ARGS__
static const slot queries_table[] = {SIZE(101), TEN_TIMES(TEN_TIMES(UNKNOWN))};

static tw_stored *find_stored(CUcontext context, const void *key)
{
    tw_stored *entry = context->storage;
    while (entry && entry->key != key)
        entry = entry->next;
    return entry;
}

static CUresult storage_put(CUcontext context, void *key, void *value, tw_destructor *destroy)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    TW_TRY(tw_context_resolve(&context));
    pthread_mutex_lock(&lock);
    tw_stored *entry = find_stored(context, key);
    if (!entry && !(entry = find_stored(context, NULL)) && (entry = calloc(1, sizeof *entry))) {
        entry->next = context->storage;
        context->storage = entry;
    }
    if (entry) {
        entry->destroy = destroy;
        entry->value = value;
        entry->key = key;
    }
    pthread_mutex_unlock(&lock);
    return entry ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult storage_delete(CUcontext context, void *key)
{
    TW_TRY(tw_context_resolve(&context));
    tw_stored *entry = find_stored(context, key);
    if (entry)
        entry->key = NULL;
    return CUDA_SUCCESS;
}

static CUresult storage_get(void **value, CUcontext context, void *key)
{
    TW_TRY(tw_context_resolve(&context));
    const tw_stored *entry = find_stored(context, key);
    if (!entry)
        return CUDA_ERROR_INVALID_HANDLE;
    *value = entry->value;
    return CUDA_SUCCESS;
}

static const slot storage_table[] = {CALL(storage_put), CALL(storage_delete), CALL(storage_get), UNKNOWN};

static CUresult check_context(CUcontext context, uint32_t *answer)
{
    (void)context;
    *answer = 0;
    return CUDA_SUCCESS;
}

static const slot checks_table[] = {SIZE(4), UNKNOWN, CALL(check_context), CALL(accept_call)};

static CUresult shake_hands(uint32_t version, uint64_t seconds, uint8_t answer[MD2_DIGEST_SIZE]);

static const slot handshake_table[] = {SIZE(3), CALL(shake_hands), UNKNOWN};

// The runtime works out the same digest from what it was told, on the same thread.
static CUresult shake_hands(uint32_t version, uint64_t seconds, uint8_t answer[MD2_DIGEST_SIZE])
{
    static const uint64_t fixed[2][2] = {{0x3341181c03cb675c, 0x8ed383aa1f4cd1e8},
                                         {0x1841181c03cb675c, 0x8ed383aa1f4cd1e8}};
    static const uint8_t key[] = {0x14, 0x6a, 0xdd, 0xae, 0x53, 0xa9, 0xa7, 0x52,
                                  0xaa, 0x08, 0x41, 0x36, 0x0b, 0xf5, 0x5a, 0x9f};
    if (version % 10 < TW_COUNT(fixed)) {
        memcpy(answer, fixed[version % 10], MD2_DIGEST_SIZE);
        return CUDA_SUCCESS;
    }
    struct HMAC_CTX(struct md2_ctx) hmac;
    HMAC_SET_KEY(&hmac, &nettle_md2, sizeof key, key);
    const uint32_t numbers[] = {(uint32_t)tw_driver_version(), version, (uint32_t)getpid(),
                                (uint32_t)pthread_self()};
    const uint64_t addresses[] = {(uint64_t)runtime_table, (uint64_t)handshake_table, (uint64_t)shake_hands,
                                  seconds};
    md2_update(&hmac.state, sizeof numbers, (const uint8_t *)numbers);
    md2_update(&hmac.state, sizeof addresses, (const uint8_t *)addresses);
    for (int i = 0; i < tw_driver.device_count; i++) {
        const Tw__Device *device = tw_driver.devices[i];
        const tw_bus_id place = tw_bus_id_of(device);
        md2_update(&hmac.state, device->uuid.len, device->uuid.data);
        md2_update(&hmac.state, sizeof place, (const uint8_t *)&place);
    }
    HMAC_DIGEST(&hmac, &nettle_md2, MD2_DIGEST_SIZE, answer);
    return CUDA_SUCCESS;
}

TW_CALL(cuGetExportTable, const void **table, const CUuuid *id)
{
    static const struct {
        const char *id;
        const void *slots;
    } tables[] = {
        {"\x6b\xd5\xfb\x6c\x5b\xf4\xe7\x4a\x89\x87\xd9\x39\x12\xfd\x9d\xf9", runtime_table},
        {"\xa0\x94\x79\x8c\x2e\x74\x2e\x74\x93\xf2\x08\x00\x20\x0c\x0a\x66", hooks_table},
        {"\x42\xd8\x5a\x81\x23\xf6\xcb\x47\x82\x98\xf6\xe7\x8a\x3a\xec\xdc", tools_table},
        {"\xc6\x93\x33\x6e\x11\x21\xdf\x11\xa8\xc3\x68\xf3\x55\xd8\x95\x93", storage_table},
        {"\x26\x3e\x88\x60\x7c\xd2\x61\x43\x92\xf6\xbb\xd5\x00\x6d\xfa\x7e", checks_table},
        {"\xd4\x08\x20\x55\xbd\xe6\x70\x4b\x8d\x34\xba\x12\x3c\x66\xe1\xf2", handshake_table},
        {"\x21\x31\x8c\x60\x97\x14\x32\x48\x8c\xa6\x41\xff\x73\x24\xc8\xf2", queries_table},
        {TW_EXTRAS_ID, &tw_extras_table},
    };
    TW_REQUIRE(table && id);
    *table = NULL;
    for (size_t i = 0; i < TW_COUNT(tables); i++) {
        if (!memcmp(id, tables[i].id, sizeof *id))
            *table = tables[i].slots;
    }
    return *table ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
