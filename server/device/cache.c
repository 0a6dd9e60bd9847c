#include "server/device/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>
#include <xxhash.h>

#include "common/arena.h"
#include "common/file.h"
#include "common/log.h"
#include "server/device/backend.h"

// The parts follow it in the file.
typedef struct entry_header {
    tw_key checksum; // of the key, the sizes and the parts
    uint64_t sizes[TW_CACHE_MAX_PARTS];
} entry_header;

typedef struct file_name {
    char text[40];
} file_name;

typedef struct stored_file {
    const char *name;
    uint64_t size;
    int64_t used_ns;
} stored_file;

void tw_key_add(tw_key *key, const void *bytes, size_t size)
{
    XXH128_hash_t pair[2] = {{key->low, key->high}, XXH3_128bits(bytes, size)};
    XXH128_hash_t sum = XXH3_128bits(pair, sizeof pair);
    *key = (tw_key){sum.low64, sum.high64};
}

// The first object is the executable. Its notes hold the linker's hash of all its code.
static int add_build_id(struct dl_phdr_info *object, size_t size, void *key)
{
    (void)size;
    for (size_t i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_NOTE)
            tw_key_add(key, (void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr),
                       object->dlpi_phdr[i].p_memsz);
    return 1;
}

tw_key tw_device_key(const tw_device_info *device)
{
    tw_key key = {.low = tw_validating()};
    dl_iterate_phdr(add_build_id, &key);
    tw_key_add(&key, device->name, strlen(device->name));
    tw_key_add(&key, device->driver, strlen(device->driver));
    tw_key_add(&key, &device->caps, sizeof device->caps);
    return key;
}

void tw_cache_open(tw_cache *cache, const char *path, uint64_t limit)
{
    *cache = (tw_cache){0};
    if (!path || !*path || !limit)
        return;
    (void)tw_folder_make(path, NULL, &(tw_error){0});
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        tw_log("running without the cache in %s: %s", path, strerror(errno));
    else
        *cache = (tw_cache){.folder = folder, .limit = limit};
}

void tw_cache_close(tw_cache *cache)
{
    if (cache->limit)
        close(cache->folder);
    *cache = (tw_cache){0};
}

static file_name name_of(tw_key key)
{
    file_name name;
    (void)snprintf(name.text, sizeof name.text, "%016" PRIx64 "%016" PRIx64 TW_CACHE_SUFFIX, key.high,
                   key.low);
    return name;
}

static bool split_entry(const char *bytes, size_t size, tw_key key, tw_text *parts, size_t count)
{
    entry_header header;
    memcpy(&header, bytes, sizeof header);
    size_t offset = sizeof header;
    tw_key_add(&key, header.sizes, sizeof header.sizes);
    for (size_t i = 0; i < count; offset += header.sizes[i++]) {
        if (header.sizes[i] > size - offset)
            return false;
        tw_key_add(&key, bytes + offset, header.sizes[i]);
    }
    if (offset != size || memcmp(&key, &header.checksum, sizeof key) != 0)
        return false;
    offset = sizeof header;
    for (size_t i = 0; i < count; offset += header.sizes[i++])
        tw_text_add(&parts[i], bytes + offset, header.sizes[i]);
    return true;
}

bool tw_cache_get(const tw_cache *cache, tw_key key, tw_text *parts, size_t count)
{
    int file = cache->limit
                   ? openat(cache->folder, name_of(key).text, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)
                   : -1;
    if (file < 0)
        return false;
    struct stat status;
    size_t size = fstat(file, &status) ? 0 : (size_t)status.st_size;
    char *bytes = size >= sizeof(entry_header) && size <= cache->limit ? malloc(size) : NULL;
    bool found =
        bytes && read(file, bytes, size) == (ssize_t)size && split_entry(bytes, size, key, parts, count);
    if (found)
        (void)futimens(file, NULL);
    free(bytes);
    close(file);
    return found;
}

static int oldest_first(const void *left, const void *right)
{
    const stored_file *a = left, *b = right;
    return (a->used_ns > b->used_ns) - (a->used_ns < b->used_ns);
}

// Removes entries until at most `goal` bytes are left.
static void trim(const tw_cache *cache, uint64_t goal)
{
    struct dirent **names;
    int count = scandirat(cache->folder, ".", &names, NULL, NULL);
    if (count < 0)
        return;
    tw_arena arena = {0};
    stored_file *files = tw_new(&arena, stored_file, count);
    size_t file_count = 0;
    uint64_t total = 0;
    for (int i = 0; i < count; free(names[i++])) {
        const char *name = names[i]->d_name, *suffix = strrchr(name, '.');
        struct stat status;
        if (!suffix || strcmp(suffix, TW_CACHE_SUFFIX) != 0 ||
            fstatat(cache->folder, name, &status, AT_SYMLINK_NOFOLLOW))
            continue;
        files[file_count++] =
            (stored_file){tw_arena_string(&arena, name, strlen(name)), (uint64_t)status.st_size,
                          status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec};
        total += (uint64_t)status.st_size;
    }
    free(names);
    qsort(files, file_count, sizeof *files, oldest_first);
    for (size_t i = 0; total > goal; total -= files[i++].size)
        (void)unlinkat(cache->folder, files[i].name, 0);
    tw_arena_free(&arena);
}

// Measuring the folder before every write would take quadratic time, so this makes room for several.
static void make_room(tw_cache *cache, uint64_t size)
{
    if (size > cache->allowance) {
        cache->allowance = TW_MAX(cache->limit / 16, size);
        trim(cache, cache->limit - cache->allowance);
    }
    cache->allowance -= size;
}

void tw_cache_put(tw_cache *cache, tw_key key, const tw_text *parts, size_t count)
{
    entry_header header = {.checksum = key};
    struct iovec pieces[1 + TW_CACHE_MAX_PARTS] = {{&header, sizeof header}};
    size_t size = sizeof header;
    for (size_t i = 0; i < count; size += parts[i++].size) {
        header.sizes[i] = parts[i].size;
        pieces[1 + i] = (struct iovec){parts[i].bytes, parts[i].size};
    }
    tw_key_add(&header.checksum, header.sizes, sizeof header.sizes);
    for (size_t i = 0; i < count; i++)
        tw_key_add(&header.checksum, parts[i].bytes, parts[i].size);
    // The draft is named like an entry, so that one left by a killed worker is trimmed like one.
    tw_key random;
    if (size > cache->limit || getrandom(&random, sizeof random, 0) != sizeof random)
        return;
    make_room(cache, size);
    file_name draft = name_of(random);
    int file = openat(cache->folder, draft.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return;
    bool written = writev(file, pieces, (int)count + 1) == (ssize_t)size;
    if (close(file) || !written || renameat(cache->folder, draft.text, cache->folder, name_of(key).text))
        (void)unlinkat(cache->folder, draft.text, 0);
}
