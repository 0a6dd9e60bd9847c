// A device's UUID, written as CUDA_VISIBLE_DEVICES takes it.
#ifndef TW_COMMON_UUID_H
#define TW_COMMON_UUID_H

#include <stddef.h>
#include <stdint.h>

enum {
    TW_UUID_TEXT = sizeof "GPU-01234567-0123-0123-0123-0123456789ab"
};

// Uses at most 16 of the bytes.
void tw_uuid_text(const uint8_t *bytes, size_t count, char text[TW_UUID_TEXT]);

#endif
