// The supervisor's worker processes: those that wait with an open device, and those that serve.
#ifndef TW_SERVER_POOL_H
#define TW_SERVER_POOL_H

#include <sys/queue.h>
#include <uv.h>

#include "server/catalog.h"
#include "server/worker.h"

typedef struct tw_worker tw_worker;

typedef struct tw_pool {
    const tw_catalog *catalog;
    unsigned spares; // kept warm for each device in use
    uv_timer_t refill;
    TAILQ_HEAD(, tw_worker) workers; // oldest first
    unsigned serving;
} tw_pool;

void tw_pool_open(tw_pool *pool, uv_loop_t *loop, const tw_catalog *catalog, unsigned spares);
// Starts one worker ahead of need.
bool tw_pool_warm(tw_pool *pool, size_t device, tw_error *error);
// Hands a connection to a worker. On success the pool owns it, and ends the worker when the client leaves.
bool tw_pool_assign(tw_pool *pool, size_t device, const tw_assignment *job, int client, tw_error *error);
// Ends all workers. The loop runs until they are gone.
void tw_pool_close(tw_pool *pool);

#endif
