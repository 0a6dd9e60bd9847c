// The sections of a 64-bit little-endian ELF file: a cubin, or a program that carries fatbins.
#ifndef TW_COMMON_ELF_FILE_H
#define TW_COMMON_ELF_FILE_H

#include <stddef.h>

#include "common/error.h"

typedef struct tw_span {
    const uint8_t *bytes;
    size_t size;
} tw_span;

typedef struct tw_elf {
    tw_span file; // ends with the last byte that a section or a section header uses
    tw_span names;
    size_t headers; // offset
    size_t section_count;
} tw_elf;

bool tw_is_elf(tw_span file);
// Checks that every section lies within the file.
bool tw_elf_open(tw_elf *elf, tw_span file, tw_error *error);
// Finds the next section whose name starts with `prefix`. `*cursor` starts at 0.
bool tw_elf_next(const tw_elf *elf, const char *prefix, size_t *cursor, tw_span *section);

#endif
