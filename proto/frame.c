#include "proto/frame.h"

#include <string.h>

bool tw_frame_check(const tw_frame_header *header, tw_error *error)
{
    return (header->message_bytes <= TW_MAX_MESSAGE && header->bulk_bytes <= TW_MAX_BULK) ||
           tw_fail(error, TW_INVALID_VALUE, "a frame of %u + %u bytes is over the limit of %d + %d",
                   header->message_bytes, header->bulk_bytes, TW_MAX_MESSAGE, TW_MAX_BULK);
}

static void *take(void *user, size_t size)
{
    tw_decoder *decoder = user;
    if (size > sizeof decoder->space - decoder->used)
        return NULL;
    void *bytes = decoder->space + decoder->used;
    decoder->used += tw_align_up(size, 16);
    return bytes;
}

static void keep(void *user, void *bytes)
{
    (void)user;
    (void)bytes;
}

void *tw_decode(tw_decoder *decoder, const ProtobufCMessageDescriptor *type, const uint8_t *bytes,
                size_t size, tw_error *error)
{
    decoder->used = 0;
    ProtobufCAllocator allocator = {take, keep, decoder};
    void *message = protobuf_c_message_unpack(type, &allocator, size, bytes);
    if (!message)
        tw_error_set(error, TW_INVALID_VALUE, "a malformed %s message", type->short_name);
    return message;
}

void tw_command_keep(tw_kept_command *kept, const Tw__Command *command)
{
    kept->command = *command;
    if (command->kind_case == TW__COMMAND__KIND_LAUNCH)
        kept->command.launch = memcpy(&kept->launch, command->launch, sizeof kept->launch);
    else if (command->kind_case == TW__COMMAND__KIND_COPY)
        kept->command.copy = memcpy(&kept->copy, command->copy, sizeof kept->copy);
    else if (command->kind_case == TW__COMMAND__KIND_FILL)
        kept->command.fill = memcpy(&kept->fill, command->fill, sizeof kept->fill);
}

Tw__Reply tw_reply_of(const tw_error *error)
{
    Tw__Reply reply = TW__REPLY__INIT;
    reply.status = error->status;
    reply.message = (char *)error->message;
    return reply;
}
