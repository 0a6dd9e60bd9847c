#include "common/file.h"

#include <errno.h>
#include <fcntl.h>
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
