#include "common/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool map(int descriptor, const char *path, tw_span *file, tw_error *error)
{
    struct stat status;
    if (fstat(descriptor, &status) || !S_ISREG(status.st_mode))
        return tw_fail(error, TW_INVALID_IMAGE, "%s is not a regular file", path);
    if (!status.st_size)
        return tw_fail(error, TW_INVALID_IMAGE, "%s is empty", path);
    file->size = (size_t)status.st_size;
    file->bytes = mmap(NULL, file->size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    return file->bytes != MAP_FAILED ||
           tw_fail(error, TW_OUT_OF_MEMORY, "cannot map %s: %s", path, strerror(errno));
}

bool tw_file_map(const char *path, tw_span *file, tw_error *error)
{
    // Without O_NONBLOCK, opening a FIFO would wait for a writer.
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return tw_fail(error, TW_NOT_FOUND, "cannot open %s: %s", path, strerror(errno));
    bool mapped = map(descriptor, path, file, error);
    close(descriptor);
    return mapped;
}

void tw_file_unmap(tw_span file)
{
    munmap((void *)file.bytes, file.size);
}

bool tw_folder_make(const char *path, void (*on_made)(const char *path), tw_error *error)
{
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        char part[PATH_MAX + 1]; // one that was cut is too long for mkdir
        snprintf(part, sizeof part, "%.*s", (int)(end - path), path);
        bool is_new = !mkdir(part, 0700);
        if (!is_new && errno != EEXIST)
            return tw_fail(error, TW_UNKNOWN, "cannot make %.900s: %s", part, strerror(errno));
        if (is_new && on_made)
            on_made(part);
    }
    return true;
}
