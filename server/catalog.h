// The devices of this machine, and which of them programs get to see.
#ifndef TW_SERVER_CATALOG_H
#define TW_SERVER_CATALOG_H

#include "proto/socket.h"
#include "server/device/context.h"

// A device's index is its id in the protocol. Vulkan's devices come first.
typedef struct tw_catalog {
    tw_device_info devices[2 * TW_MAX_DEVICES];
    size_t count;
} tw_catalog;

// Probes in child processes. With `hurry`, OpenCL is left alone when Vulkan has a usable GPU.
void tw_catalog_probe(tw_catalog *catalog, Tw__Backend backend, bool hurry, const char *state_dir);

// The rest are the rules for a client that asks for `backend`.

// False for the other back end's devices, and for a second sight of one card.
bool tw_catalog_lists(const tw_catalog *catalog, size_t index, Tw__Backend backend);
// Why a listed device is not used, or an empty text.
const char *tw_catalog_unused_because(const tw_catalog *catalog, size_t index, Tw__Backend backend);
bool tw_catalog_uses(const tw_catalog *catalog, size_t index, Tw__Backend backend);

// Replies with the list.
void tw_catalog_send(const tw_catalog *catalog, Tw__Backend backend, int socket);

#endif
