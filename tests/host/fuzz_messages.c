// Any bytes as a greeting, as a list of servers, and as the contents and counter of a command ring.
#include <stdlib.h>
#include <string.h>

#include "proto/address.h"
#include "proto/ring.h"
#include "tests/host/fuzz.h"

static tw_decoder decoder;
static tw_shared shared;
static tw_frame frame;

static void read_ring(const uint8_t *bytes, size_t size)
{
    uint32_t written;
    if (size < sizeof written || size > TW_RING_BYTES)
        return;
    memcpy(&written, bytes, sizeof written);
    size -= sizeof written;
    memcpy(shared.ring, bytes + sizeof written, size);
    shared.written = written;
    tw_ring ring = {.shared = &shared};
    tw_error error;
    while (ring.position < size && tw_ring_has_frame(&ring) && tw_ring_take(&ring, &frame, &error)) {
        const Tw__Command *command =
            tw_decode(&decoder, &tw__command__descriptor, frame.message, frame.header.message_bytes, &error);
        // The worker follows the pointer of the command's kind without looking.
        if (ring.position > written || (command && !protobuf_c_message_check(&command->base)) ||
            (command && command->kind_case == TW__COMMAND__KIND_LAUNCH && !command->launch))
            abort();
    }
    memset(shared.ring, 0, size);
}

static void read_addresses(const uint8_t *bytes, size_t size)
{
    char *list = strndup((const char *)bytes, size);
    tw_servers servers = {0};
    tw_error error;
    if (!strcasestr(list, "file:") && tw_servers_parse(list, &servers, &error))
        (void)tw_server_label(servers.urls[0]);
    tw_servers_free(&servers);
    free(list);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    tw_error error;
    (void)tw_decode(&decoder, &tw__greeting__descriptor, bytes, TW_MIN(size, TW_MAX_MESSAGE), &error);
    read_ring(bytes, size);
    read_addresses(bytes, size);
    return 0;
}
