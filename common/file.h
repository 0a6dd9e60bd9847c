// Whole files in memory, and folders.
#ifndef TW_COMMON_FILE_H
#define TW_COMMON_FILE_H

#include "common/elf_file.h"

// Maps a regular file for reading. Fails with TW_NOT_FOUND when it cannot be opened.
bool tw_file_map(const char *path, tw_span *file, tw_error *error);
void tw_file_unmap(tw_span file);

// Makes the folder and those above it that are missing, with mode 0700. `on_made` may be NULL.
bool tw_folder_make(const char *path, void (*on_made)(const char *path), tw_error *error);

#endif
