// Sequences of requests from a client that has a key, through the server's relay and a worker's session to a
// hollow device.
//
// Each input begins where a program would be after its first module. Its bytes then choose commands and notes
// from the schema and values for their fields, or go into the stream as they are.
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "proto/socket.h"
#include "server/net/far.h"
#include "server/session.h"
#include "tests/host/fuzz.h"
#include "tests/net/hollow.h"

#define MESSAGE(name, ...)                                                      \
    {                                                                           \
        .base = PROTOBUF_C_MESSAGE_INIT(&tw__##name##__descriptor), __VA_ARGS__ \
    }
#define COMMAND(kind, ...) \
    (&(Tw__Command)MESSAGE(command, .wants_reply = true, .kind_case = TW__COMMAND__KIND_##kind, __VA_ARGS__))

enum {
    SEGMENT_BYTES = 64 << 10,
    MAX_POINTERS = 16
};

static const char code[] =
    ".version 7.0\n.target sm_75\n.address_size 64\n.global .u32 v = 1;\n"
    ".entry k(.param .u32 p) { .reg .b32 r; ld.param.u32 r, [p]; st.global.u32 [v], r; }";

static tw_far far;
static tw_session session;
static tw_ring ring; // the worker's end
static tw_frame frame;
static tw_span input;
// Those that replies have given.
static uint64_t pointers[MAX_POINTERS];
static size_t pointer_count;

static tw_span next_bytes(size_t wanted)
{
    tw_span taken = {input.bytes, TW_MIN(wanted, input.size)};
    input = (tw_span){input.bytes + taken.size, input.size - taken.size};
    return taken;
}

static uint8_t next_byte(void)
{
    return *(input.size ? next_bytes(1).bytes : &(const uint8_t){0});
}

static uint64_t next_value(void)
{
    uint8_t choice = next_byte();
    uint64_t value = 0;
    if (choice < 0x20)
        return choice;
    if (choice < 0xa0)
        return ((uint64_t)1 << choice % 64) - (choice >= 0x60);
    if (choice < 0xf0)
        return pointers[choice % MAX_POINTERS] + (choice < 0xc0 ? 0 : (uint64_t)next_byte() << choice % 10);
    for (int i = 0; i <= choice % 8; i++)
        value = value << 8 | next_byte();
    return value;
}

static uint8_t *put_number(uint8_t *at, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *at++ = (uint8_t)(number | 0x80);
    *at = (uint8_t)number;
    return at + 1;
}

static uint8_t *put_fields(uint8_t *at, const ProtobufCMessageDescriptor *type);

// No message of a client's has more than 127 bytes inside a field.
static uint8_t *put_field(uint8_t *at, const ProtobufCFieldDescriptor *field)
{
    bool is_nested = field->type == PROTOBUF_C_TYPE_MESSAGE, is_bytes = field->type == PROTOBUF_C_TYPE_BYTES;
    at = put_number(at, field->id << 3 | (is_nested || is_bytes ? PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED : 0));
    if (!is_nested && !is_bytes)
        return put_number(at, field->type == PROTOBUF_C_TYPE_UINT64 ? next_value() : (uint32_t)next_value());
    tw_span bytes = next_bytes(is_bytes ? next_byte() % 3 * 8U : 0);
    uint8_t *end =
        is_nested ? put_fields(at + 1, field->descriptor) : mempcpy(at + 1, bytes.bytes, bytes.size);
    *at = (uint8_t)(end - at - 1);
    return end;
}

static uint8_t *put_fields(uint8_t *at, const ProtobufCMessageDescriptor *type)
{
    for (unsigned i = 0; i < type->n_fields; i++) {
        if (!(type->fields[i].flags & PROTOBUF_C_FIELD_FLAG_ONEOF))
            at = put_field(at, &type->fields[i]);
    }
    return at;
}

static void arrive(const void *bytes, size_t size)
{
    tw_duplex *duplex = &far.relay.channel.duplex;
    if (size && duplex->received + size <= TW_DUPLEX_BYTES)
        duplex->received =
            (uint64_t)((uint8_t *)mempcpy(duplex->in + duplex->received, bytes, size) - duplex->in);
}

static void arrive_framed(const uint8_t *message, size_t size, uint32_t flag, tw_span bulk)
{
    arrive(&(tw_frame_header){(uint32_t)size | flag, (uint32_t)bulk.size}, sizeof(tw_frame_header));
    arrive(message, size);
    arrive(bulk.bytes, bulk.size);
}

static void learn_pointer(const uint8_t *bytes, size_t size)
{
    Tw__Reply *reply = tw__reply__unpack(NULL, size, bytes);
    if (reply && reply->pointer)
        pointers[pointer_count++ % MAX_POINTERS] = reply->pointer;
    tw_reply_free(reply);
}

// Lets the relay and the worker do all that they can. False when either has dropped the client.
static bool settle(void)
{
    tw_error error;
    while (tw_relay_take(&far.relay) && !far.relay.channel.is_over) {
    }
    while (ring.shared && tw_ring_has_frame(&ring)) {
        if (!tw_ring_take(&ring, &frame, &error) || !tw_session_take(&session, &frame, &error))
            return false;
    }
    if (ring.shared) {
        tw_session_advance(&session, 0);
        tw_ring_report(&ring, session.done);
    }
    for (uint64_t answered = far.answered; !far.relay.channel.is_over && tw_far_listen(&far, false);
         answered = far.answered) {
        tw_frame_header header;
        memcpy(&header, far.reply, sizeof header);
        if (far.answered > answered && header.message_bytes < TW_MAX_MESSAGE)
            learn_pointer(far.reply + sizeof header, header.message_bytes);
    }
    tw_duplex *duplex = &far.relay.channel.duplex;
    duplex->acknowledged = duplex->claimed = duplex->written = 0;
    return !far.relay.channel.is_over;
}

static void demand(bool condition)
{
    if (!condition)
        abort();
}

static void send_command(const Tw__Command *command, const char *bulk)
{
    uint8_t message[TW_MAX_MESSAGE];
    arrive_framed(message, tw__command__pack(command, message), 0,
                  (tw_span){(const uint8_t *)bulk, strlen(bulk)});
    demand(settle() && !session.fault.status);
}

// Plays the gate, the supervisor, and a worker's start.
static void open_worker(const int control[2], unsigned features)
{
    tw_error error;
    uint8_t message[TW_MAX_MESSAGE];
    arrive_framed(message, tw__note__pack(TW_NOTE(GREETING, .size = 0), message), TW_IS_NOTE, (tw_span){0});
    tw_device_info device = hollow_device(features);
    int descriptors[] = {tw_memory_create("ring", TW_SHARED_BYTES), eventfd(0, EFD_NONBLOCK)};
    demand(settle() && tw_socket_receive(control[1], message, 1, &session.socket, 1) &&
           !fcntl(session.socket, F_SETFL, O_NONBLOCK) &&
           (session.context = tw_context_open(&device, &error)) &&
           (ring.shared = tw_memory_map(descriptors[0], TW_SHARED_BYTES, NULL, &error)));
    session.times = tw_ring_times(&ring);
    const tw_segment *staging =
        tw_context_import(session.context, (char *)ring.shared + TW_STAGING_OFFSET, TW_STAGING_BYTES, &error);
    demand(staging && tw_context_bind(session.context, TW_WINDOW_BYTES, NULL, 0, &error));
    Tw__Reply reply = MESSAGE(reply, .pointer = tw_segment_pointer(session.context, staging));
    demand(tw_message_send(session.socket, &reply.base, descriptors, 2) && settle());
    tw_close_all(descriptors, 2);

    for (uint32_t id = 0; id < 2; id++)
        send_command(COMMAND(ALLOCATE, .allocate = &(Tw__Allocate)MESSAGE(allocate, id, SEGMENT_BYTES,
                                                                          id == 1, features / 64)),
                     "");
    send_command(COMMAND(CODE_BYTES, .code_bytes = &(Tw__Nothing)TW__NOTHING__INIT), code);
    send_command(COMMAND(CODE, .code = &(Tw__Code)TW__CODE__INIT), "");
    send_command(COMMAND(LOAD, .load = &(Tw__Load)TW__LOAD__INIT), "");
    send_command(COMMAND(FIND_KERNEL, .find_kernel = &(Tw__Find)TW__FIND__INIT), "k");
    demand(far.relay.mirror.count == 1 && pointer_count == 4);
}

static tw_span next_bulk(void)
{
    static tw_patch patch;
    uint8_t choice = next_byte();
    if (choice == 0xff)
        return (tw_span){(const uint8_t *)code, sizeof code - 1};
    if (choice < 0xf0)
        return next_bytes(choice % 64);
    memset(&patch, choice, sizeof patch);
    patch.pointer = next_value();
    return (tw_span){(const uint8_t *)&patch, sizeof patch};
}

// Changes some of the numbers in a message, or none.
static void spoil(ProtobufCMessage *message)
{
    for (uint8_t choice; (choice = next_byte()) >= 0x80;) {
        const ProtobufCFieldDescriptor *field =
            &message->descriptor->fields[choice % message->descriptor->n_fields];
        uint64_t value = next_value();
        size_t size = field->type == PROTOBUF_C_TYPE_UINT64 ? sizeof value : sizeof(uint32_t);
        if (!(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF))
            memcpy((char *)message + field->offset, &value, size);
    }
}

// Chance alone would seldom get all the fields of one of these right.
static void send_example(void)
{
    uint64_t device = pointers[1], pinned = pointers[2],
             newest = pointers[(pointer_count - 1) % MAX_POINTERS];
    uint8_t message[TW_MAX_MESSAGE], choice = next_byte(), variant = choice / 8;
    Tw__Launch launch = MESSAGE(launch, 0, 2, 1, 1, 32, 1, 1);
    Tw__Copy copy =
        MESSAGE(copy, variant & 1 ? pinned : device, 64, variant & 2 ? pinned + 512 : newest, 32, 24, 4);
    Tw__Fill fill = MESSAGE(fill, variant & 1 ? pinned : newest, 64, 3, 4, 7, 4);
    Tw__Mapping mapping = MESSAGE(mapping, (Tw__Mapping__Action)(variant % 6), 0, newest, 2 << 20);
    Tw__Reveal reveal = MESSAGE(reveal, 1, (Tw__Exposure)(variant % 4));
    Tw__Command *commands[] = {COMMAND(LAUNCH, .launch = &launch),
                               COMMAND(COPY, .copy = &copy),
                               COMMAND(FILL, .fill = &fill),
                               COMMAND(MAPPING, .mapping = &mapping),
                               COMMAND(REVEAL, .reveal = &reveal),
                               COMMAND(REPLAY, .replay = 0),
                               COMMAND(WRITE, .write = variant & 1 ? pinned : newest)};
    ProtobufCMessage *parts[] = {&launch.base, &copy.base, &fill.base, &mapping.base, &reveal.base};
    size_t index = choice % 8;
    if (index >= TW_COUNT(commands)) {
        Tw__Note *note = TW_NOTE(EXPOSE, .pointer = pinned, .size = SEGMENT_BYTES >> variant % 8);
        spoil(&note->base);
        arrive_framed(message, tw__note__pack(note, message), TW_IS_NOTE, next_bulk());
        return;
    }
    commands[index]->recording = variant >= 24;
    spoil(&commands[index]->base);
    if (index < TW_COUNT(parts))
        spoil(parts[index]);
    arrive_framed(message, tw__command__pack(commands[index], message), 0,
                  (tw_span){(const uint8_t *)code, sizeof(uint32_t)});
}

static void send_any(void)
{
    const ProtobufCMessageDescriptor *commands = &tw__command__descriptor;
    uint8_t message[2 * TW_MAX_MESSAGE], *end = message, choice = next_byte();
    if (choice == 0xff) {
        tw_span raw = next_bytes(next_byte());
        arrive(raw.bytes, raw.size);
        return;
    }
    bool is_note = choice >= 0xe0;
    if (is_note)
        end = put_fields(end, &tw__note__descriptor);
    else
        end = put_field(put_fields(end, commands), &commands->fields[choice % commands->n_fields]);
    arrive_framed(message, (size_t)(end - message), is_note ? TW_IS_NOTE : 0, next_bulk());
}

static void reset(void)
{
    static tw_duplex duplex;
    tw_error error;
    demand(duplex.in || tw_duplex_open(&duplex, &error));
    memset(&far, 0, offsetof(tw_far, flags)); // nothing here stamps any
    // With no connection and no grace period, a relay that must wait for its client gives up.
    far.relay.channel.duplex = duplex;
    session = (tw_session){0};
    ring = (tw_ring){0};
    memset(pointers, 0, sizeof pointers);
    pointer_count = 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    int control[2];
    reset();
    demand(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, control));
    tw_far_start(&far, control[0]);
    input = (tw_span){bytes, size};
    open_worker(control, next_byte());
    do
        next_byte() % 2 ? send_any() : send_example();
    while (settle() && input.size);
    tw_session_close(&session);
    tw_mirror_close(&far.relay.mirror);
    munmap(ring.shared, TW_SHARED_BYTES);
    munmap(far.relay.ring.shared, TW_SHARED_BYTES);
    tw_close_all((int[]){control[0], control[1], session.socket, far.relay.socket, far.relay.ring.doorbell},
                 5);
    return 0;
}
