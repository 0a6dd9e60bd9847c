// Work on text for the auditing library, which has no C library.
#ifndef TW_CLIENT_LIBS_BARE_TEXT_H
#define TW_CLIENT_LIBS_BARE_TEXT_H

#include <stdbool.h>
#include <stddef.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define EXPORT __attribute__((visibility("default")))

// Gives what follows the prefix, or NULL.
static inline const char *after(const char *text, const char *prefix)
{
    for (; *prefix; prefix++, text++) {
        if (*text != *prefix)
            return NULL;
    }
    return text;
}

static inline bool contains(const char *text, const char *part)
{
    while (*text && !after(text, part))
        text++;
    return *text;
}

static inline char *append(char *end, const char *text)
{
    while ((*end = *text++))
        end++;
    return end;
}

#endif
