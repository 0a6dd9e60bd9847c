// Which devices a client sees, and on which one its context runs.
#ifndef TW_SERVER_PLACES_H
#define TW_SERVER_PLACES_H

#include "server/host.h"

// Replies to a greeting that asks for the list.
bool tw_places_list(tw_host *host, const tw_caller *caller, const Tw__Greeting *greeting, int socket,
                    tw_error *error);
// The device that was asked for, or another in its stead if that has been drained since.
bool tw_place_context(tw_host *host, const tw_caller *caller, uint32_t asked, size_t *device,
                      tw_error *error);
// The best device to take over from `from`, among `targets` unless that is NULL.
bool tw_place_elsewhere(tw_host *host, const tw_caller *caller, size_t from, uint64_t bytes,
                        const tw_device_set *targets, size_t *device, tw_error *error);

#endif
