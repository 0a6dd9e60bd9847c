// How messages travel on every transport: a header, a protobuf message, and bulk bytes beside it.
#ifndef TW_PROTO_FRAME_H
#define TW_PROTO_FRAME_H

#include <stdalign.h>

#include "common/error.h"
#include "proto/telewarp.pb-c.h"

enum {
    TW_PROTOCOL_VERSION = 5,
    TW_MAX_MESSAGE = 256, // from a client
    TW_MAX_BULK = 64 << 10,
    TW_MAX_REPLY = 256 << 20,
    TW_MAX_ID = 1 << 22, // of each kind of object in one context
};

// Little-endian.
typedef struct tw_frame_header {
    uint32_t message_bytes;
    uint32_t bulk_bytes;
} tw_frame_header;

// A client's frame in private memory, where the client can no longer change it.
typedef struct tw_frame {
    tw_frame_header header;
    uint8_t message[TW_MAX_MESSAGE];
    alignas(16) uint8_t bulk[TW_MAX_BULK + 1]; // a NUL follows
} tw_frame;

bool tw_frame_check(const tw_frame_header *header, tw_error *error);

// Holds one decoded message, so that decoding needs no malloc and has a bound.
typedef struct tw_decoder {
    size_t used;
    alignas(16) uint8_t space[4096];
} tw_decoder;

// NULL when the message is malformed. The result lasts until the decoder's next use.
void *tw_decode(tw_decoder *decoder, const ProtobufCMessageDescriptor *type, const uint8_t *bytes,
                size_t size, tw_error *error);

// Whether it may use any memory that kernels can reach. Its bulk then has the pointers that it starts from.
static inline bool tw_runs_kernels(Tw__Command__KindCase kind)
{
    return kind == TW__COMMAND__KIND_LAUNCH || kind == TW__COMMAND__KIND_TRANSFORM ||
           kind == TW__COMMAND__KIND_REPLAY;
}

// A command of work, with the message that it points to. It must not be moved.
typedef struct tw_kept_command {
    Tw__Command command;
    union {
        Tw__Launch launch;
        Tw__Copy copy;
        Tw__Fill fill;
    };
} tw_kept_command;

void tw_command_keep(tw_kept_command *kept, const Tw__Command *command);

// Points into `error`.
Tw__Reply tw_reply_of(const tw_error *error);

#endif
