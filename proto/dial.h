// Reaches a daemon on another machine. A relay process holds the TLS session, and plays the daemon and the
// worker on the other end of a local socket. So OpenSSL is never loaded into the program, and the connection
// is kept up while the program is stopped, and is closed properly when it is killed.
#ifndef TW_PROTO_DIAL_H
#define TW_PROTO_DIAL_H

#include "proto/address.h"

enum {
    TW_RELAY_DESCRIPTOR = 3
};

// The first thing that a relay reads from its socket. It answers with a Reply, whose `target` is a step.
typedef struct tw_dial_order {
    tw_remote remote;
    uint64_t grace;
} tw_dial_order;

typedef enum tw_dial_step {
    TW_STEP_START,
    TW_STEP_NAME,
    TW_STEP_CONNECTION,
    TW_STEP_KEY,
    TW_STEP_DONE,
} tw_dial_step;

// A socket that is ready for a greeting, or -1 and the step that failed.
int tw_dial(const char *url, tw_dial_step *step, tw_error *error);

// For how many nanoseconds a session outlives its connection.
bool tw_grace_period(uint64_t *grace, tw_error *error);
// Finds one of the programs that are installed beside libcuda.so.1.
bool tw_helper_path(const char *name, char path[PATH_MAX], tw_error *error);

#endif
