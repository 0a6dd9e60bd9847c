#include "client_libcuda/stream.h"

#include "client_libcuda/context.h"
#include "proto/socket.h"

static CUstream own_stream(CUcontext context)
{
    static _Thread_local struct CUstream_st stream;
    static _Thread_local uint64_t context_serial;
    if (!stream.serial) {
        stream.serial = tw_unique_number();
        stream.number = (uint32_t)stream.serial | 1U << 31; // above those of created streams
    }
    if (context_serial != context->serial) {
        // The thread has been in another context, and anything sent to this one may be its own earlier work.
        stream.last = context_serial ? context->last_blocking_work : 0;
        stream.handle.context = context;
        context_serial = context->serial;
    }
    return &stream;
}

CUresult tw_enter_stream(CUstream *stream, CUcontext *entered)
{
    if (tw_handle_is(*stream, TW_STREAM))
        return tw_enter((*stream)->handle.context, entered);
    TW_TRY(tw_enter(NULL, entered));
    if (*stream != CU_STREAM_LEGACY && *stream != CU_STREAM_PER_THREAD)
        return CUDA_ERROR_INVALID_HANDLE;
    *stream = *stream == CU_STREAM_LEGACY ? &(*entered)->legacy_stream : own_stream(*entered);
    return CUDA_SUCCESS;
}

static void raise_to(_Atomic uint64_t *counter, uint64_t value)
{
    for (uint64_t old = *counter; old < value && !atomic_compare_exchange_weak(counter, &old, value);) {
    }
}

CUresult tw_submit(CUstream stream, Tw__Command *command, const void *bulk, size_t size, uint64_t *number)
{
    CUcontext context = stream->handle.context;
    uint64_t sent;
    command->stream = stream->number;
    TW_TRY(tw_link_send(&context->link, command, bulk, size, &sent));
    raise_to(&stream->last, sent);
    raise_to(&context->last_work, sent);
    if (!(stream->flags & CU_STREAM_NON_BLOCKING))
        raise_to(&context->last_blocking_work, sent);
    if (number)
        *number = sent;
    return CUDA_SUCCESS;
}

uint64_t tw_stream_end(CUstream stream)
{
    CUcontext context = stream->handle.context;
    if (!stream->number)
        return context->last_blocking_work;
    uint64_t own = stream->last, legacy = context->legacy_stream.last;
    return stream->flags & CU_STREAM_NON_BLOCKING ? own : TW_MAX(own, legacy);
}

CUresult tw_stream_finish(CUstream stream)
{
    return tw_link_wait(&stream->handle.context->link, tw_stream_end(stream));
}

TW_CALL(cuStreamCreate, CUstream *result, unsigned flags)
{
    TW_ENTER(context, NULL);
    TW_REQUIRE(result && flags <= CU_STREAM_NON_BLOCKING);
    CUstream stream = tw_handle_new(TW_STREAM, sizeof *stream, context);
    if (!stream)
        return CUDA_ERROR_OUT_OF_MEMORY;
    stream->number = stream->handle.id + 1;
    stream->flags = flags;
    stream->serial = tw_unique_number();
    *result = stream;
    return CUDA_SUCCESS;
}

// CUDA clamps a priority to the device's range, which here is 0 to 0.
TW_CALL(cuStreamCreateWithPriority, CUstream *result, unsigned flags, int priority)
{
    (void)priority;
    return cuStreamCreate(result, flags);
}

static CUresult destroy(void *object, tw_kind kind)
{
    TW_TRY(tw_handle_check(object, kind));
    tw_handle_free(object);
    return CUDA_SUCCESS;
}

TW_CALL(cuStreamDestroy_v2, CUstream stream)
{
    return destroy(stream, TW_STREAM);
}
TW_ALIAS(cuStreamDestroy, cuStreamDestroy_v2);

TW_CALL(cuThreadExchangeStreamCaptureMode, CUstreamCaptureMode *mode)
{
    static _Thread_local CUstreamCaptureMode own;
    TW_REQUIRE(mode && *mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
    CUstreamCaptureMode old = own;
    own = *mode;
    *mode = old;
    return CUDA_SUCCESS;
}

TW_CALL(cuEventCreate, CUevent *result, unsigned flags)
{
    TW_ENTER(context, NULL);
    TW_REQUIRE(result && flags <= (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS));
    if (flags & CU_EVENT_INTERPROCESS)
        return flags & CU_EVENT_DISABLE_TIMING ? tw_unsupported("an interprocess event")
                                               : CUDA_ERROR_INVALID_VALUE;
    CUevent event = tw_handle_new(TW_EVENT, sizeof *event, context);
    if (!event)
        return CUDA_ERROR_OUT_OF_MEMORY;
    event->flags = flags;
    *result = event;
    return CUDA_SUCCESS;
}

TW_CALL(cuEventDestroy_v2, CUevent event)
{
    return destroy(event, TW_EVENT);
}
TW_ALIAS(cuEventDestroy, cuEventDestroy_v2);

CUresult tw_event_record(CUevent event, CUstream stream)
{
    TW_ENTER_STREAM(context, stream);
    if (!tw_handle_is(event, TW_EVENT) || event->handle.context != context)
        return CUDA_ERROR_INVALID_HANDLE;
    if (!(event->flags & CU_EVENT_DISABLE_TIMING))
        TW_TRY(tw_submit(stream, &(Tw__Command)TW_COMMAND(TIMESTAMP, .timestamp = event->handle.id), NULL, 0,
                         NULL));
    event->last = tw_stream_end(stream);
    event->stream_serial = stream->serial;
    event->recorded = true;
    return CUDA_SUCCESS;
}

TW_CALL(cuEventQuery, CUevent event)
{
    TW_TRY(tw_handle_check(event, TW_EVENT));
    TW_ENTER(context, event->handle.context);
    return tw_link_query(&context->link, event->last);
}

TW_CALL(cuEventSynchronize, CUevent event)
{
    TW_TRY(tw_handle_check(event, TW_EVENT));
    TW_ENTER(context, event->handle.context);
    return tw_link_wait(&context->link, event->last);
}

CUresult tw_stream_wait_event(CUstream stream, CUevent event)
{
    TW_ENTER_STREAM(context, stream);
    TW_TRY(tw_handle_check(event, TW_EVENT));
    // Workers know nothing of each other, so between contexts it is the caller that waits.
    if (event->handle.context != context)
        return cuEventSynchronize(event);
    if (event->stream_serial == stream->serial || !tw_link_query(&context->link, event->last))
        return CUDA_SUCCESS;
    return tw_submit(stream, &(Tw__Command)TW_COMMAND(ORDER, .order = &tw_nothing), NULL, 0, NULL);
}

static bool has_time(CUevent event)
{
    return tw_handle_is(event, TW_EVENT) && event->recorded && !(event->flags & CU_EVENT_DISABLE_TIMING);
}

TW_CALL(cuEventElapsedTime_v2, float *milliseconds, CUevent start, CUevent end)
{
    TW_TRY(tw_ready());
    TW_REQUIRE(milliseconds);
    if (!has_time(start) || !has_time(end) || start->handle.context != end->handle.context)
        return CUDA_ERROR_INVALID_HANDLE;
    TW_ENTER(context, start->handle.context);
    TW_TRY(tw_link_query(&context->link, start->last));
    TW_TRY(tw_link_query(&context->link, end->last));
    Tw__Elapsed elapsed = TW_MESSAGE(elapsed, .start = start->handle.id, .end = end->handle.id);
    tw_error error;
    Tw__Reply *reply = tw_link_call(
        &context->link, (tw_request){.command = TW_COMMAND(ELAPSED, .elapsed = &elapsed)}, &error);
    if (!reply)
        return (CUresult)error.status;
    *milliseconds = (float)((double)reply->nanoseconds / 1e6);
    tw_reply_free(reply);
    return CUDA_SUCCESS;
}
TW_ALIAS(cuEventElapsedTime, cuEventElapsedTime_v2);
