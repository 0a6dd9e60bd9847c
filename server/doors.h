// The sockets that the supervisor listens on: the daemon's, and those that tenants have to themselves.
//
// Whoever reaches a tenant's socket is that tenant, whatever its user id. Each lies in a folder of its own,
// which a container runtime mounts, inside one that only the daemon's user may enter.
#ifndef TW_SERVER_DOORS_H
#define TW_SERVER_DOORS_H

#include "server/host.h"

// Makes a socket, in place of one that a dead daemon left.
bool tw_doors_listen(const char *path, bool is_for_all, int *listener, tw_error *error);

bool tw_doors_open_main(tw_host *host, tw_error *error);
// Opens those that `config` asks for and that are missing.
bool tw_doors_open_for(tw_host *host, const tw_config *config, tw_error *error);
// Closes those that the host's settings do not ask for, and removes their folders.
void tw_doors_close_unwanted(tw_host *host);
// The folders stay, so that running containers find the next daemon.
void tw_doors_close(tw_host *host);

#endif
