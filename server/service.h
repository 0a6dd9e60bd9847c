// What the daemon and systemd tell each other. Without systemd, all of this does nothing.
#ifndef TW_SERVER_SERVICE_H
#define TW_SERVER_SERVICE_H

#include <uv.h>

#include "common/error.h"

// Gives the socket at `path` that systemd already listens on, or -1 when it passed none.
bool tw_service_socket(const char *path, int *listener, tw_error *error);
// Says that the daemon serves. From then on, the timer tells the watchdog that its loop still turns.
void tw_service_ready(uv_timer_t *heartbeat);
void tw_service_stopping(unsigned contexts);

#endif
