// Serves /metrics in Prometheus's text format, and /health, over HTTP.
#ifndef TW_SERVER_METRICS_H
#define TW_SERVER_METRICS_H

#include "server/host.h"

typedef struct tw_metrics tw_metrics;

// The address is PORT, on loopback, or IP:PORT. After a failure, `*metrics` must still be closed.
bool tw_metrics_open(tw_metrics **metrics, tw_host *host, const char *address, tw_error *error);
// NULL is fine.
void tw_metrics_close(tw_metrics *metrics);

#endif
