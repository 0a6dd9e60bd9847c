// One client's commands, in order, whichever transport brought them.
#ifndef TW_SERVER_SESSION_H
#define TW_SERVER_SESSION_H

#include "server/objects.h"
#include "server/recording.h"

// Set the first three; the rest starts as zeros.
typedef struct tw_session {
    tw_context *context;
    int socket;      // for replies, and for the descriptors of pinned memory
    uint64_t *times; // TW_MAX_ID of them, where the client reads them
    tw_objects objects;
    tw_recordings recordings;
    tw_decoder decoder;

    // Command numbers.
    uint64_t received;
    uint64_t marked;
    uint64_t done;
    bool busy;
    tw_progress *progress; // the context's

    // What the client has yet to collect.
    uint32_t notices; // grows with each addition
    tw_text out, err;
    tw_error fault; // stays, and no more work runs
} tw_session;

// Fails only when the client broke the protocol or cannot be answered.
bool tw_session_take(tw_session *session, const tw_frame *frame, tw_error *error);
// Submits new work, and updates `done`, `busy` and `notices`. May sleep for `wait_ns` on a busy device.
void tw_session_advance(tw_session *session, uint64_t wait_ns);
// Updates those three without calling the context, so a warden may use it.
void tw_session_publish(tw_session *session);
// Closes the context too.
void tw_session_close(tw_session *session);

#endif
