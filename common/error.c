#include "common/error.h"

#include <stdarg.h>
#include <stdio.h>

void tw_error_set(tw_error *error, tw_status status, const char *format, ...)
{
    // Built aside, so that the new message may quote the old one.
    tw_error fresh = {.status = status};
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(fresh.message, sizeof fresh.message, format, arguments);
    va_end(arguments);
    *error = fresh;
}
