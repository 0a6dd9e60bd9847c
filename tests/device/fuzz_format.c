// A libFuzzer target for the formatter. The input is a record's fields, then the memory that it points to.
#include <stdlib.h>
#include <string.h>

#include "server/device/format.h"

enum {
    MEMORY_START = 1
};

static size_t read_input(void *user, uint64_t pointer, void *bytes, size_t size)
{
    const tw_text *memory = user;
    uint64_t offset = pointer - MEMORY_START;
    if (offset >= memory->size)
        return 0;
    size = TW_MIN(size, memory->size - offset);
    memcpy(bytes, memory->bytes + offset, size);
    return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    // The first byte says how many bytes of arguments follow.
    tw_log_record record = {.size = data[0] == UINT8_MAX ? UINT32_MAX : data[0], .text = MEMORY_START};
    size_t argument_bytes = TW_MIN(data[0], size - 1);
    memcpy(record.arguments, data + 1, argument_bytes);
    tw_text memory = {.bytes = (char *)data + 1 + argument_bytes, .size = size - 1 - argument_bytes},
            out = {0};
    tw_format_printf(&record, read_input, &memory, &out);
    tw_format_assertion(&record, read_input, &memory, &out);
    // At worst each argument gives a widest field with a double's digits before it.
    if (out.size > (TW_LOG_ARGUMENT_BYTES / 4 + 5) * (TW_MAX_FORMAT_FIELD + 400))
        abort();
    free(out.bytes);
    return 0;
}
