// Connections that have not proved a key yet. Each may stay for a few seconds, and has no memory of its own
// until its first TLS record is whole.
#ifndef TW_SERVER_NET_LOBBY_H
#define TW_SERVER_NET_LOBBY_H

#include "server/net/sessions.h"

enum {
    TW_MAX_STRANGERS = 256
};

typedef struct tw_stranger {
    int socket; // -1 in a free place
    SSL *tls;   // NULL until it has said hello
    tw_psk psk;
    uint64_t arrival;
    uint8_t network[16]; // its IPv4 address, or the prefix of its IPv6 one
    char peer[INET6_ADDRSTRLEN];
} tw_stranger;

typedef struct tw_lobby {
    tw_sessions *sessions;
    uint64_t pause_end, next_complaint;
    tw_stranger at[TW_MAX_STRANGERS];
} tw_lobby;

void tw_lobby_open(tw_lobby *lobby, tw_sessions *sessions);
// Closes the listener too.
void tw_lobby_close(void *lobby);
// One for each place, and then one for the listener.
void tw_lobby_watch(const tw_lobby *lobby, struct pollfd watches[TW_MAX_STRANGERS + 1]);
void tw_lobby_attend(tw_lobby *lobby, const struct pollfd watches[TW_MAX_STRANGERS + 1]);

#endif
