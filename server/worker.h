// The process that serves one context. The supervisor starts it as `telewarpd --worker`.
#ifndef TW_SERVER_WORKER_H
#define TW_SERVER_WORKER_H

#include <limits.h>
#include <stdint.h>

#define TW_WORKER_OPTION "--worker"

enum {
    // A socket on which the supervisor sends a tw_device_info at once, and later a tw_assignment together
    // with the client's connection.
    TW_CONTROL_DESCRIPTOR = 3
};

typedef struct tw_assignment {
    uint64_t window;
    uint64_t cache_limit;
    char cache_dir[PATH_MAX];
} tw_assignment;

// Gives the exit status.
int tw_worker_main(void);

#endif
