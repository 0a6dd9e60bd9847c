// Answers a greeting: finds out who is asking, and whether they may.
#ifndef TW_SERVER_REQUESTS_H
#define TW_SERVER_REQUESTS_H

#include "server/host.h"

// What the gate or a tenant's own socket says of a connection. All zeros is a local one, whose credentials
// speak for it.
typedef struct tw_peer {
    bool is_remote;
    char tenant[TW_MAX_TENANT_NAME + 1];
    char address[64];
} tw_peer;

// Both take the socket.
void tw_request_answer(tw_host *host, const tw_peer *peer, int socket, const uint8_t *greeting, size_t size);
void tw_request_refuse(tw_host *host, const tw_peer *peer, int socket, const tw_error *error);
// Logs the outcome.
bool tw_request_reload(tw_host *host, tw_error *error);

#endif
