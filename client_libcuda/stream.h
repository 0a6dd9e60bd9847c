// Streams and events. Each is little more than the ticket of the last work that it waits for.
#ifndef TW_CLIENT_LIBCUDA_STREAM_H
#define TW_CLIENT_LIBCUDA_STREAM_H

#include "client_libcuda/attribute.h"
#include "client_libcuda/backlog.h"
#include "client_libcuda/capture.h"
#include "client_libcuda/handle.h"

struct CUstream_st {
    tw_handle handle;
    uint32_t number; // for the worker, which orders stream 0 with all other work
    unsigned flags;
    bool wanders;   // a per-thread stream whose thread has used several contexts
    bool holds_all; // while it is held, so is all the program's later work in the context
    _Atomic int priority;
    uint64_t serial;
    _Atomic uint64_t last;       // its last command that was sent at once
    _Atomic tw_ticket last_held; // its last entry in the backlog, or 0
    tw_captured captured;
    struct tw_plan *plan; // of a stream that only records, for that plan
    CUlaunchAttribute hints[TW_STREAM_HINTS];
};

struct CUevent_st {
    tw_handle handle;
    unsigned flags;
    _Atomic bool recorded;
    _Atomic tw_ticket last;
    _Atomic uint64_t stream_serial;
    tw_captured captured;
};

TW_EXPORT CUresult cuEventCreate(CUevent *result, unsigned flags);
// Readies the streams that every context has.
void tw_streams_init(CUcontext context);
// For TW_ENTER_STREAM.
CUresult tw_enter_stream(CUstream *stream, CUcontext *entered);

// Whether it takes turns with the legacy stream.
static inline bool tw_is_blocking(CUstream stream)
{
    return !(stream->flags & CU_STREAM_NON_BLOCKING);
}

static inline bool tw_is_legacy(CUstream stream)
{
    return !stream->number && tw_is_blocking(stream);
}

void tw_raise(_Atomic uint64_t *counter, uint64_t value);
void tw_note_work(CUcontext context, uint64_t number, bool is_blocking);
// The last command of those sent at once that the stream, or with NULL the context, waits for.
uint64_t tw_sent_work(CUcontext context, CUstream stream);

// These take a real stream whose context was entered.

// Sends work, now or when the stream is no longer held. `ticket` may be NULL.
CUresult tw_submit(CUstream stream, Tw__Command *command, const void *bulk, size_t size, tw_ticket *ticket);
// Makes later work wait for a ticket of the same context.
CUresult tw_stream_follow(CUstream stream, tw_ticket ticket);
// Holds the stream until the task has run. A stream that records cannot, and gives CUDA_ERROR_NOT_READY.
CUresult tw_submit_task(CUstream stream, tw_task *task, const void *data, size_t size);
// What must be done for the stream, or with NULL the context, to be idle.
CUresult tw_work_end(CUcontext context, CUstream stream, tw_ticket *ticket);
CUresult tw_stream_query(CUstream stream);
CUresult tw_stream_finish(CUstream stream);
// Waits until nothing in the backlog holds the stream, or with NULL any stream.
CUresult tw_pass_backlog(CUcontext context, CUstream stream);
CUresult tw_context_finish(CUcontext context, uint64_t deadline);

// A stream for our own use, whose work the worker orders with all other. NULL when memory has run out.
CUstream tw_stream_borrow(CUcontext context);
// Makes later work in `stream` wait for what `leader`, which may be another context's, has so far.
CUresult tw_stream_join(CUstream stream, CUstream leader);

// These take any stream handle but NULL.
CUresult tw_event_record(CUevent event, CUstream stream);
CUresult tw_stream_wait_event(CUstream stream, CUevent event);

#endif
