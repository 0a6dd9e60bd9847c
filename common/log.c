#include "common/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void tw_log(const char *format, ...)
{
    int saved_errno = errno;
    char line[2048] = "telewarp: ";
    size_t length = strlen(line);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line + length, sizeof line - length, format, arguments);
    va_end(arguments);

    for (; line[length]; length++) {
        unsigned char byte = (unsigned char)line[length];
        // UTF-8 spells the C1 controls as 0xc2 followed by 0x80 to 0x9f.
        if (byte == 0xc2 && ((unsigned char)line[length + 1] & 0xe0) == 0x80)
            line[length] = line[length + 1] = '?';
        else if (byte < ' ' || byte == 0x7f)
            line[length] = '?';
    }
    line[length++] = '\n';
    while (write(STDERR_FILENO, line, length) < 0 && errno == EINTR) {
    }
    errno = saved_errno;
}
