// Host functions, which run as tasks of the backlog.
#ifndef TW_CLIENT_LIBCUDA_CALLBACK_H
#define TW_CLIENT_LIBCUDA_CALLBACK_H

#include "client_libcuda/driver.h"

// One of the two functions is set.
typedef struct tw_callback {
    CUhostFn function;
    CUstreamCallback with_status;
    CUstream given_stream; // as the program named it
    void *user;
} tw_callback;

CUresult tw_callback_add(CUstream stream, tw_callback callback);
bool tw_in_callback(void);

#endif
