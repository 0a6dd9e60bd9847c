// Sends a context's things to a context on any other device, where they keep their pointers.
//
// Both ends are the same executable, so records are plain structures. The receiver checks them all the same,
// since a kernel may have taken over the sender. It is bound to the same window, and starts out empty.
#ifndef TW_SERVER_DEVICE_SNAPSHOT_H
#define TW_SERVER_DEVICE_SNAPSHOT_H

#include "server/device/context.h"

// One end of a socket.
typedef struct tw_wire {
    tw_context *context;
    int socket;
    tw_error *error;
} tw_wire;

bool tw_wire_send(const tw_wire *wire, const void *bytes, size_t size);
bool tw_wire_receive(const tw_wire *wire, void *bytes, size_t size);
#define TW_SEND(wire, object) tw_wire_send(wire, &(object), sizeof(object))
#define TW_RECEIVE(wire, object) tw_wire_receive(wire, &(object), sizeof(object))
bool tw_wire_send_text(const tw_wire *wire, const char *bytes, size_t size);
// The caller frees the bytes, which a NUL follows, also after a failure.
bool tw_wire_receive_text(const tw_wire *wire, tw_text *text);

// Comes first. It waits for all work, and refuses a context that shares memory with another.
bool tw_snapshot_begin(const tw_wire *wire);

// The bytes of imported pages are not sent: the receiver maps the same, and gives them as `pages`. Kernels
// must be able to reach those as before, unless they are only for copies.
bool tw_segment_send(const tw_wire *wire, const tw_segment *segment);
tw_segment *tw_segment_receive(const tw_wire *wire, void *pages, uint64_t size, bool is_for_copies);
// With its variables.
bool tw_program_send(const tw_wire *wire, const tw_program *program);
tw_program *tw_program_receive(const tw_wire *wire);
// These come after all else that has a pointer, since their bytes pass through addresses that seem free:
// first all reservations, and then the pages, each with its mappings.
bool tw_reservations_send(const tw_wire *wire);
bool tw_reservations_receive(const tw_wire *wire);
bool tw_pages_send(const tw_wire *wire, tw_pages *pages);
tw_pages *tw_pages_receive(const tw_wire *wire);
// The heap and the clock.
bool tw_remainder_send(const tw_wire *wire);
bool tw_remainder_receive(const tw_wire *wire);
// With the shapes in which it has run, which the receiver compiles. Kernels come after all memory.
bool tw_kernel_send(const tw_wire *wire, const tw_kernel *kernel);
tw_kernel *tw_kernel_receive(const tw_wire *wire, tw_program *program);

#endif
