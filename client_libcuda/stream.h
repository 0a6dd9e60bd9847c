// Streams and events. Each is little more than the number of the last command that it waits for.
#ifndef TW_CLIENT_LIBCUDA_STREAM_H
#define TW_CLIENT_LIBCUDA_STREAM_H

#include "client_libcuda/handle.h"
#include "proto/frame.h"

struct CUstream_st {
    tw_handle handle;
    uint32_t number; // for the worker; 0 is the legacy stream
    unsigned flags;
    uint64_t serial;
    _Atomic uint64_t last;
};

struct CUevent_st {
    tw_handle handle;
    unsigned flags;
    _Atomic bool recorded;
    _Atomic uint64_t last;
    _Atomic uint64_t stream_serial;
};

// For TW_ENTER_STREAM.
CUresult tw_enter_stream(CUstream *stream, CUcontext *entered);

// These take a real stream whose context was entered.

// Sends work. `number` may be NULL.
CUresult tw_submit(CUstream stream, Tw__Command *command, const void *bulk, size_t size, uint64_t *number);
// The command that must be done for the stream to be idle.
uint64_t tw_stream_end(CUstream stream);
CUresult tw_stream_finish(CUstream stream);

// These take any stream handle but NULL.
CUresult tw_event_record(CUevent event, CUstream stream);
CUresult tw_stream_wait_event(CUstream stream, CUevent event);

#endif
