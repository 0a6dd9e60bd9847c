// A growable run of bytes on the heap. Like an arena, it aborts when the system has no memory left.
#ifndef TW_COMMON_TEXT_H
#define TW_COMMON_TEXT_H

#include <stddef.h>

#include "common/util.h"

// All zeros is empty. Once anything was added, a NUL follows the last byte. free(bytes) releases it.
typedef struct tw_text {
    char *bytes;
    size_t size;
    size_t room;
} tw_text;

void tw_text_add(tw_text *text, const void *bytes, size_t size);
void tw_text_puts(tw_text *text, const char *string);
void tw_text_printf(tw_text *text, const char *format, ...) TW_PRINTF(2);

#endif
