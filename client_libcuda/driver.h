// What cuInit learns: the settings and the visible devices. None of it changes afterwards.
#ifndef TW_CLIENT_LIBCUDA_DRIVER_H
#define TW_CLIENT_LIBCUDA_DRIVER_H

#include <pthread.h>

#include "client_libcuda/call.h"
#include "proto/address.h"
#include "proto/frame.h"

enum {
    TW_MAX_VISIBLE_DEVICES = 64
};

typedef struct tw_driver_state {
    uint32_t capability;  // 80 for 8.0
    uint32_t most_shared; // what programs are told that a block can have; it can always have TW_MAX_SHARED
    bool launch_blocking;
    tw_servers named;
    Tw__Reply *lists[TW_MAX_SERVERS]; // one from each; they hold the devices
    int device_count;
    const Tw__Device *devices[TW_MAX_VISIBLE_DEVICES];
} tw_driver_state;

extern tw_driver_state tw_driver;

// Success once cuInit has succeeded, except in a forked child.
CUresult tw_ready(void);
// The same, for a device ordinal that must exist.
CUresult tw_device_ready(CUdevice device);
// The address of the daemon that has a visible device. It may hold a key.
const char *tw_server_of(const tw_driver_state *state, const Tw__Device *device);
// Fills a state that is all zeros, with no regard to CUDA_VISIBLE_DEVICES. This and the next need no cuInit.
CUresult tw_find_devices(tw_driver_state *state);
int tw_driver_version(void);

static inline void tw_unlock(pthread_mutex_t **locked)
{
    pthread_mutex_unlock(*locked);
}

// Holds the mutex until the end of the block.
#define TW_LOCK(mutex)         \
    pthread_mutex_lock(mutex); \
    pthread_mutex_t *locked __attribute__((cleanup(tw_unlock), unused)) = (mutex)

// Logs the error and gives its CUresult.
CUresult tw_report(const tw_error *error);
// Starts a thread that takes none of the program's signals.
bool tw_thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

#endif
