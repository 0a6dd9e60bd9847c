// Accepts connections, reads one greeting from each, and answers it or hands it to a worker.
#ifndef TW_SERVER_SUPERVISOR_H
#define TW_SERVER_SUPERVISOR_H

#include "server/catalog.h"

typedef struct tw_settings {
    int listener;
    bool is_private; // serves one `telewarp run`, and only its own user
    unsigned spares; // warm workers for each device
    uint64_t cache_limit;
    const char *socket_path; // for the log
    const char *state_dir;
} tw_settings;

// Runs until SIGTERM or SIGINT, and then until the workers have ended.
bool tw_supervise(const tw_settings *settings, const tw_catalog *catalog, tw_error *error);

#endif
