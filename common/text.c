#include "common/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/log.h"

// Where `size` more bytes and a NUL can be written.
static char *reserve(tw_text *text, size_t size)
{
    if (text->room - text->size <= size) {
        text->room = 2 * text->room + size + 256;
        char *grown = realloc(text->bytes, text->room);
        if (!grown) {
            tw_log("out of memory (%zu bytes wanted)", text->room);
            abort();
        }
        text->bytes = grown;
    }
    return text->bytes + text->size;
}

void tw_text_add(tw_text *text, const void *bytes, size_t size)
{
    char *end = reserve(text, size);
    if (size)
        memcpy(end, bytes, size);
    end[size] = '\0';
    text->size += size;
}

void tw_text_puts(tw_text *text, const char *string)
{
    tw_text_add(text, string, strlen(string));
}

void tw_text_printf(tw_text *text, const char *format, ...)
{
    for (size_t wanted = 64;;) {
        char *end = reserve(text, wanted);
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf(end, text->room - text->size, format, arguments);
        va_end(arguments);
        wanted = length > 0 ? (size_t)length : 0;
        if (wanted < text->room - text->size) {
            text->size += wanted;
            text->bytes[text->size] = '\0';
            return;
        }
    }
}
