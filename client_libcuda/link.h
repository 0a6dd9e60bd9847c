// One context's connection to its worker. Any thread may use it, and a thread that waits holds no lock.
#ifndef TW_CLIENT_LIBCUDA_LINK_H
#define TW_CLIENT_LIBCUDA_LINK_H

#include "client_libcuda/driver.h"
#include "proto/ring.h"
#include "proto/spin.h"

typedef struct tw_link {
    const char *server; // may hold a key
    bool is_remote;     // a relay stands for the worker, so descriptors mean nothing there
    _Atomic bool has_hidden_memory;
    int socket;
    tw_ring ring;
    tw_spin spin;
    const _Atomic unsigned *context_flags; // may ask for sleeping in place of spinning
    uint64_t staging;                      // the worker's pointer to the staging space
    pthread_mutex_t send_lock, call_lock, collect_lock;
    _Atomic uint64_t sent;       // the number of the last command
    _Atomic CUresult fault;      // sticky
    _Atomic uint32_t noticed;    // how many of the worker's notices were dealt with
    _Atomic uint64_t next_check; // when to look whether the worker still lives
} tw_link;

// A command with no reply: `Tw__Command command = TW_COMMAND(RELEASE, .release = id);`
#define TW_COMMAND(kind, ...)                                                                             \
    {                                                                                                     \
        .base = PROTOBUF_C_MESSAGE_INIT(&tw__command__descriptor), .kind_case = TW__COMMAND__KIND_##kind, \
        __VA_ARGS__                                                                                       \
    }
// Any other message: `Tw__Load load = TW_MESSAGE(load, .program = id);`
#define TW_MESSAGE(type, ...)                                                   \
    {                                                                           \
        .base = PROTOBUF_C_MESSAGE_INIT(&tw__##type##__descriptor), __VA_ARGS__ \
    }
extern Tw__Nothing tw_nothing;

bool tw_link_open(tw_link *link, const Tw__Device *device, uint64_t window,
                  const _Atomic unsigned *context_flags, tw_error *error);
// Makes every present and later use fail.
void tw_link_break(tw_link *link);
// The same with another error, which the message explains unless there was an earlier one.
void tw_link_fail(tw_link *link, CUresult fault, const char *message);
// Closes the descriptors only, which is all that a forked child may do.
void tw_link_abandon(tw_link *link);
void tw_link_close(tw_link *link);

// `number`, if not NULL, receives the command's number.
CUresult tw_link_send(tw_link *link, const Tw__Command *command, const void *bulk, size_t size,
                      uint64_t *number);
// Each allocation and freeing of host memory that the worker shares must be told.
void tw_link_note_host_block(tw_link *link, uint64_t pointer, uint64_t size, bool is_used);

typedef struct tw_request {
    Tw__Command command;
    const char *name; // sent as bulk; may be NULL
    int *descriptor;  // sent over the socket; may be NULL
    const void *bulk; // in place of a name
    size_t bulk_bytes;
} tw_request;

// Waits for the reply, which tw_reply_free releases. NULL after a failure.
Tw__Reply *tw_link_call(tw_link *link, tw_request request, tw_error *error);

static inline bool tw_link_is_done(const tw_link *link, uint64_t number)
{
    return link->ring.shared->done >= number;
}

// These print the kernels' output, and give the context's fault if it has one.

// CUDA_ERROR_NOT_READY unless the commands up to `number` are done.
CUresult tw_link_query(tw_link *link, uint64_t number);
CUresult tw_link_wait(tw_link *link, uint64_t number);
// Gives up with CUDA_ERROR_NOT_READY at the time `deadline`.
CUresult tw_link_wait_until(tw_link *link, uint64_t number, uint64_t deadline);

#endif
