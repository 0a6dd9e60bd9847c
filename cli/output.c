// How all verbs report failures and print JSON.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/verbs.h"
#include "common/log.h"
#include "common/options.h"

int tw_failed(const tw_error *error)
{
    tw_log("%s", error->message);
    return error->status == TW_INVALID_VALUE ? TW_EXIT_USAGE : 1;
}

void tw_print_json(json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    putchar('\n');
    json_decref(value);
}

json_t *tw_json_text(const char *text)
{
    json_t *value = json_string(text);
    char *ascii = value ? NULL : strdup(text);
    for (char *at = ascii; at && *at; at++)
        *at = (char)(*at & 0x80 ? '?' : *at);
    value = value ? value : json_string(ascii);
    free(ascii);
    return value;
}
