// Moves a session to a worker on another device, with every id and pointer intact.
#ifndef TW_SERVER_MOVE_H
#define TW_SERVER_MOVE_H

#include "server/session.h"

// Waits for the device, sends everything and waits for the verdict. After a failure the session goes on as it
// was, and the error says why. `staging` is the segment of the client's staging space.
bool tw_session_send(tw_session *session, const tw_segment *staging, int socket, tw_error *error);

// For a fresh session whose context is bound to the same window and has no segments. Gives the segment of the
// staging space, whose TW_STAGING_BYTES the caller has mapped. After a failure the session can only be
// closed.
tw_segment *tw_session_receive(tw_session *session, void *staging_pages, int socket, tw_error *error);

#endif
