// Turns a log record into the text that CUDA would print. Nothing in a record or in memory is trusted.
#ifndef TW_SERVER_DEVICE_FORMAT_H
#define TW_SERVER_DEVICE_FORMAT_H

#include "common/text.h"
#include "translate/abi.h"

enum {
    // A longer format, string, width or precision is cut to this.
    TW_MAX_FORMAT_FIELD = 16 << 10
};

// Copies up to `size` bytes from a program's pointer, and says how many there were.
typedef size_t tw_pointer_reader(void *user, uint64_t pointer, void *bytes, size_t size);

void tw_format_printf(const tw_log_record *record, tw_pointer_reader *read, void *user, tw_text *out);
void tw_format_assertion(const tw_log_record *record, tw_pointer_reader *read, void *user, tw_text *out);

#endif
