// Host functions. The worker holds later work back while a thread of ours runs each one in turn.
#ifndef TW_CLIENT_LIBCUDA_CALLBACK_H
#define TW_CLIENT_LIBCUDA_CALLBACK_H

#include <sys/queue.h>

#include "client_libcuda/driver.h"

// One of the two functions is set.
typedef struct tw_callback {
    CUhostFn function;
    CUstreamCallback with_status;
    CUstream given_stream; // as the program named it
    void *user;
    uint64_t hold; // the command
    STAILQ_ENTRY(tw_callback) link;
} tw_callback;

typedef struct tw_callbacks {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    STAILQ_HEAD(, tw_callback) waiting;
    pthread_t thread;
    bool started, stopping;
    _Atomic uint64_t last_hold;
} tw_callbacks;

void tw_callbacks_init(tw_callbacks *callbacks);
// Comes after the link was broken.
void tw_callbacks_stop(tw_callbacks *callbacks);
CUresult tw_callback_add(CUstream stream, tw_callback callback);
bool tw_in_callback(void);

#endif
