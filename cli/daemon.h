// Finds the daemon to use: a named one, or else the system's, or else a private one that this starts.
#ifndef TW_CLI_DAEMON_H
#define TW_CLI_DAEMON_H

#include <limits.h>
#include <sys/types.h>

#include "proto/greeting.h"

typedef struct tw_daemon {
    // As the user gave them, or NULL. The environment supplies what is missing.
    const char *url, *backend_name, *devices;

    tw_servers servers; // those that `url` names
    Tw__Backend backend;
    pid_t child; // of a private daemon, or 0
    char private_url[64];
} tw_daemon;

// A private daemon `for_program` readies a worker and skips probing that the program has no use for.
bool tw_daemon_find(tw_daemon *daemon, bool for_program, tw_error *error);
// Ends a private daemon, and waits for it.
void tw_daemon_leave(const tw_daemon *daemon);
// The first half of tw_daemon_find, which reads the settings and reaches nobody.
bool tw_daemon_name(tw_daemon *daemon, bool *is_named, tw_error *error);

// A file of this installation, by its path from the folder of the running program.
bool tw_installed_path(const char *relative, char path[PATH_MAX], tw_error *error);
#define TW_DRIVER_PATH "../lib/telewarp/libcuda.so.1"
// Like fork, but the child gets `signal` when this process ends.
pid_t tw_fork_tied(int signal);

#endif
