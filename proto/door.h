// Where a tenant's own socket lies, given the daemon's.
#ifndef TW_PROTO_DOOR_H
#define TW_PROTO_DOOR_H

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "proto/greeting.h"

typedef struct tw_door_paths {
    char hall[PATH_MAX], folder[PATH_MAX], socket[PATH_MAX];
} tw_door_paths;

// The socket has the usual name, so its folder can be mounted in the usual place.
static inline tw_door_paths tw_door_paths_of(const char *daemon_socket, const char *tenant)
{
    tw_door_paths paths;
    snprintf(paths.hall, PATH_MAX, "%.1000s.d", daemon_socket);
    snprintf(paths.folder, PATH_MAX, "%.2000s/%.100s", paths.hall, tenant);
    snprintf(paths.socket, PATH_MAX, "%.3000s%s", paths.folder, strrchr(TW_SYSTEM_SOCKET, '/'));
    return paths;
}

#endif
