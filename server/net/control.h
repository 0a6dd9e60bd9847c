// What the supervisor, the gate and the relays say to each other, one record to a packet.
#ifndef TW_SERVER_NET_CONTROL_H
#define TW_SERVER_NET_CONTROL_H

#include <netinet/in.h>

#include "common/tenant_name.h"

// What the gate is started with.
enum {
    TW_GATE_LISTENER = 3,
    TW_GATE_CONTROL = 4,
};

// From the gate to the supervisor, with a socket that a relay has sent to the gate.
typedef struct tw_net_caller {
    char tenant[TW_MAX_TENANT_NAME + 1];
    char peer[INET6_ADDRSTRLEN];
} tw_net_caller;

// From the gate to a relay: one byte.
enum {
    TW_JOINING, // with a TCP connection that names the relay's session
    TW_REVOKED,
};

#endif
