// The daemon's way in from the network, as the supervisor sees it. A process of its own, telewarp-gate,
// authenticates each peer and forks a relay for it, which is then an ordinary local client. So neither the
// supervisor nor a worker reads from the network or holds a key.
#ifndef TW_SERVER_NET_GATE_H
#define TW_SERVER_NET_GATE_H

#include <uv.h>

#include "common/error.h"

typedef struct tw_gate tw_gate;

// The socket is the callee's, does not block, and brings a greeting. Its credentials mean nothing.
typedef void tw_gate_callback(void *user, int socket, const char *tenant, const char *peer);

// `address` is HOST:PORT. No host means all of this machine's addresses, and port 0 any free one.
tw_gate *tw_gate_open(uv_loop_t *loop, const char *address, const char *key_dir, tw_gate_callback *admit,
                      void *user, tw_error *error);
// Ends all sessions. The loop runs until they are gone. Takes NULL too.
void tw_gate_close(tw_gate *gate);

#endif
