#include "tests/device/files.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

files find_files(const char *folder_path, const char *pattern)
{
    files found = {0};
    glob_t matches;
    (void)snprintf(found.first, sizeof found.first, "%s/%s", folder_path, pattern);
    if (glob(found.first, 0, NULL, &matches))
        return found;
    for (struct stat status; found.count < matches.gl_pathc && !stat(matches.gl_pathv[found.count], &status);
         found.count++) {
        found.bytes += (uint64_t)status.st_size;
        found.inodes += status.st_ino;
    }
    (void)snprintf(found.first, sizeof found.first, "%s", matches.gl_pathv[0]);
    globfree(&matches);
    return found;
}

void damage(const char *path, uint64_t offset)
{
    int file = open(path, O_RDWR | O_CLOEXEC);
    uint8_t byte;
    if (pread(file, &byte, 1, (off_t)offset) != 1 ||
        pwrite(file, &(uint8_t){(uint8_t)~byte}, 1, (off_t)offset) != 1)
        abort();
    close(file);
}

int make_folder(char path[PATH_MAX])
{
    (void)snprintf(path, PATH_MAX, "device-test-XXXXXX");
    return !mkdtemp(path);
}

static int remove_file(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

int remove_folder(const char *path)
{
    return nftw(path, remove_file, 8, FTW_DEPTH | FTW_PHYS);
}
