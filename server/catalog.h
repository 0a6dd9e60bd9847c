// The devices of this machine, and which of them programs get to see.
#ifndef TW_SERVER_CATALOG_H
#define TW_SERVER_CATALOG_H

#include "proto/socket.h"
#include "server/device/context.h"

// Between the words of a list.
#define TW_SEPARATORS ", \t"

enum {
    TW_CATALOG_ROOM = 2 * TW_MAX_DEVICES,
    TW_LABEL_BYTES = sizeof "vulkan4294967295",
};

// A device's index is its id in the protocol. Vulkan's devices come first.
typedef struct tw_catalog {
    tw_device_info devices[TW_CATALOG_ROOM];
    size_t count;
} tw_catalog;

typedef struct tw_device_set {
    bool has[TW_CATALOG_ROOM];
} tw_device_set;

// How one client sees the catalog. With only `catalog` set, it is the plain list of `telewarp devices`.
typedef struct tw_view {
    const tw_catalog *catalog;
    Tw__Backend backend;
    tw_device_set hidden, drained;
} tw_view;

// Probes in child processes. With `hurry`, OpenCL is left alone when Vulkan has a usable GPU.
void tw_catalog_probe(tw_catalog *catalog, Tw__Backend backend, bool hurry, const char *state_dir);

// A device's name for people: "vulkan0" is the first that Vulkan lists.
const char *tw_catalog_label(const tw_catalog *catalog, size_t index, char label[TW_LABEL_BYTES]);
// Whether both are one piece of hardware, seen through two drivers or as two parts of the CPU.
bool tw_catalog_same_card(const tw_catalog *catalog, size_t a, size_t b);
// True for a CPU beside a GPU of the same back end. Only someone who names it in a setting gets to use it.
bool tw_catalog_is_outclassed(const tw_catalog *catalog, size_t index);

// False for hidden devices, the other back end's, and a second sight of one card.
bool tw_view_lists(const tw_view *view, size_t index);
// Why a listed device is not used, or an empty text.
const char *tw_view_unused_because(const tw_view *view, size_t index);
bool tw_view_uses(const tw_view *view, size_t index);

// Adds to `chosen` the devices that a list names. Each word is an ordinal of the view, a label, a back end,
// the start of a UUID, or "all". A word that names no usable device is an error.
bool tw_view_select(const tw_view *view, const char *list, tw_device_set *chosen, tw_error *error);

// Replies with the list, in which no device has more than `memory_limit` bytes.
void tw_view_send(const tw_view *view, uint64_t memory_limit, int socket);

#endif
