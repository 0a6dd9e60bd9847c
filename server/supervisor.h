// Accepts connections, reads one greeting from each, and answers it or hands it to a worker.
#ifndef TW_SERVER_SUPERVISOR_H
#define TW_SERVER_SUPERVISOR_H

#include "server/host.h"

// Runs until SIGTERM or SIGINT, and then until the workers have ended. SIGHUP reloads the settings.
bool tw_supervise(const tw_settings *settings, const tw_catalog *catalog, tw_error *error);

#endif
