#include "common/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void tw_make_printable(char *text)
{
    for (; *text; text++) {
        unsigned char byte = (unsigned char)*text;
        // UTF-8 spells the C1 controls as 0xc2 followed by 0x80 to 0x9f.
        if (byte == 0xc2 && ((unsigned char)text[1] & 0xe0) == 0x80)
            text[0] = text[1] = '?';
        else if (byte < ' ' || byte == 0x7f)
            *text = '?';
    }
}

void tw_log(const char *format, ...)
{
    int saved_errno = errno;
    char line[2048] = "telewarp: ";
    size_t length = strlen(line);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line + length, sizeof line - length, format, arguments);
    va_end(arguments);

    tw_make_printable(line);
    length = strlen(line);
    line[length++] = '\n';
    while (write(STDERR_FILENO, line, length) < 0 && errno == EINTR) {
    }
    errno = saved_errno;
}
