// Whole files in memory.
#ifndef TW_COMMON_FILE_H
#define TW_COMMON_FILE_H

#include "common/elf_file.h"

// Maps a regular file for reading. Fails with TW_NOT_FOUND when it cannot be opened.
bool tw_file_map(const char *path, tw_span *file, tw_error *error);
void tw_file_unmap(tw_span file);

#endif
