// Looks at the files that a cache leaves.
#ifndef TW_TESTS_DEVICE_FILES_H
#define TW_TESTS_DEVICE_FILES_H

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

typedef struct files {
    size_t count;
    uint64_t bytes;
    uint64_t inodes; // their sum, which changes when a file is replaced
    char first[PATH_MAX];
} files;

files find_files(const char *folder_path, const char *pattern);
// Inverts one byte.
void damage(const char *path, uint64_t offset);

// Make and remove a fresh folder in the current one. They return 0 on success.
int make_folder(char path[PATH_MAX]);
int remove_folder(const char *path);

#endif
