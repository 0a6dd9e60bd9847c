// The gate's relay processes, one for each authenticated session.
#ifndef TW_SERVER_NET_SESSIONS_H
#define TW_SERVER_NET_SESSIONS_H

#include <openssl/sha.h>
#include <poll.h>

#include "proto/net/tls.h"
#include "server/net/control.h"

enum {
    TW_MAX_SESSIONS = 1024
};

typedef struct tw_net_session {
    pid_t relay;
    int control;
    tw_net_caller caller;
    char name[TW_SESSION_NAME_BYTES + 1];
    uint8_t key_digest[SHA256_DIGEST_LENGTH];
    uint64_t dismissed; // when it was told to end, or 0
} tw_net_session;

// Set the first two; the rest starts as zeros.
typedef struct tw_sessions {
    const char *key_dir;
    uint64_t grace;
    size_t count;
    tw_net_session at[TW_MAX_SESSIONS];
} tw_sessions;

// Takes over a connection that has proved the key. The new process first calls `forget`, to drop the secrets
// of others.
void tw_sessions_start(tw_sessions *sessions, SSL *tls, const tw_psk *psk, const char *peer,
                       void (*forget)(void *), void *user);
// Hands a connection to the session with this name, which authenticates it. False when there is none.
bool tw_sessions_join(tw_sessions *sessions, const uint8_t name[TW_SESSION_NAME_BYTES], int socket);

// Fills in one watch for each session.
size_t tw_sessions_watch(const tw_sessions *sessions, struct pollfd *watches);
// Comes before any session is added.
void tw_sessions_attend(tw_sessions *sessions, const struct pollfd *watches);
// Ends those whose key is gone.
void tw_sessions_check(tw_sessions *sessions);
// Ends all, and waits for them.
void tw_sessions_close(tw_sessions *sessions);

#endif
