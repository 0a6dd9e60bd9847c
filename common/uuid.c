#include "common/uuid.h"

#include <stdbool.h>
#include <stdio.h>

void tw_uuid_text(const uint8_t *bytes, size_t count, char text[TW_UUID_TEXT])
{
    size_t at = (size_t)snprintf(text, TW_UUID_TEXT, "GPU");
    for (size_t i = 0; i < count && i < 16; i++) {
        bool dash = i == 0 || (i >= 4 && i <= 10 && i % 2 == 0);
        at += (size_t)snprintf(text + at, TW_UUID_TEXT - at, "%s%02x", dash ? "-" : "", bytes[i]);
    }
}
