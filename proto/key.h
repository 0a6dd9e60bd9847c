// Tenants' keys. Each is a file NAME.key in the daemon's key folder, with the line "telewarp-key 1" and then
// the key in hexadecimal.
#ifndef TW_PROTO_KEY_H
#define TW_PROTO_KEY_H

#include <limits.h>
#include <stddef.h>

#include "common/error.h"

#define TW_KEY_SUFFIX ".key"
// In the key folder: where the daemon last listened, for the addresses that `telewarp token` prints.
#define TW_ADDRESS_FILE "address"

enum {
    TW_KEY_BYTES = 32
};

typedef struct tw_key_text {
    char text[2 * TW_KEY_BYTES + 1];
} tw_key_text;

bool tw_key_parse(const char *text, size_t length, uint8_t key[TW_KEY_BYTES]);
tw_key_text tw_key_format(const uint8_t key[TW_KEY_BYTES]);

// `state_dir` is NULL unless the user gave one.
bool tw_key_dir(const char *state_dir, char folder[PATH_MAX], tw_error *error);
// Makes the folder, and those above it, unless they exist.
bool tw_key_dir_make(const char *folder, tw_error *error);

// These take a valid name. TW_NOT_FOUND means that there is no such key, and TW_INVALID_IMAGE that its file
// is damaged.
bool tw_key_read(const char *folder, const char *tenant, uint8_t key[TW_KEY_BYTES], tw_error *error);
// Makes a random key, and never replaces one.
bool tw_key_create(const char *folder, const char *tenant, uint8_t key[TW_KEY_BYTES], tw_error *error);
bool tw_key_remove(const char *folder, const char *tenant, tw_error *error);

// Some editors begin a file with one.
const char *tw_skip_byte_order_mark(const char *text);

#endif
