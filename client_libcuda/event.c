// Events, and the other ways in which one stream waits for another. stream.h declares them.
#include "client_libcuda/context.h"
#include "common/clock.h"

TW_CALL(cuEventCreate, CUevent *result, unsigned flags)
{
    TW_ENTER(context, NULL);
    TW_REQUIRE(result && flags <= (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS));
    TW_REQUIRE(!(flags & CU_EVENT_INTERPROCESS) || flags & CU_EVENT_DISABLE_TIMING);
    CUevent event = tw_handle_new(TW_EVENT, sizeof *event, context);
    if (!event)
        return CUDA_ERROR_OUT_OF_MEMORY;
    event->flags = flags;
    *result = event;
    return CUDA_SUCCESS;
}

TW_CALL(cuEventDestroy_v2, CUevent event)
{
    TW_TRY(tw_handle_check(event, TW_EVENT));
    // The next event gets its place for the time.
    tw_backlog_cancel(event->handle.context, event->last);
    tw_handle_free(event);
    return CUDA_SUCCESS;
}
TW_ALIAS(cuEventDestroy, cuEventDestroy_v2);

CUresult tw_event_record(CUevent event, CUstream stream)
{
    TW_ENTER_STREAM(context, stream);
    if (!tw_handle_is(event, TW_EVENT) || event->handle.context != context)
        return CUDA_ERROR_INVALID_HANDLE;
    bool captured = false;
    if (tw_capture_count)
        TW_TRY(tw_capture_record(event, stream, &captured));
    if (captured)
        return CUDA_SUCCESS;
    // Other processes have no way to learn when it completes.
    if (event->flags & CU_EVENT_INTERPROCESS)
        TW_TRY(tw_stream_finish(stream));
    bool is_timed = !(event->flags & CU_EVENT_DISABLE_TIMING);
    Tw__Command stamp = TW_COMMAND(TIMESTAMP, .timestamp = event->handle.id);
    Tw__Command mark = TW_COMMAND(MARK, .mark = &tw_nothing);
    tw_ticket ticket = 0;
    if (is_timed || tw_stream_query(stream))
        TW_TRY(tw_submit(stream, is_timed ? &stamp : &mark, NULL, 0, &ticket));
    // An earlier recording that is still held would overwrite the time.
    tw_backlog_cancel(context, atomic_exchange(&event->last, ticket));
    event->stream_serial = stream->serial;
    event->recorded = true;
    return CUDA_SUCCESS;
}

TW_CALL(cuEventQuery, CUevent event)
{
    TW_TRY(tw_handle_check(event, TW_EVENT));
    TW_ENTER(context, event->handle.context);
    TW_TRY(tw_capture_refuse_event(event));
    return tw_poll(context, event->last);
}

TW_CALL(cuEventSynchronize, CUevent event)
{
    TW_TRY(tw_handle_check(event, TW_EVENT));
    TW_ENTER(context, event->handle.context);
    TW_TRY(tw_capture_refuse_event(event));
    return tw_wait(context, event->last);
}

typedef struct foreign_point {
    CUcontext context;
    uint64_t serial;
    tw_ticket ticket;
} foreign_point;

// Work in a context that has failed or ended is as done as it will ever be.
static CUresult wait_for_point(CUcontext waiter, void *data, CUresult status)
{
    (void)waiter;
    const foreign_point *point = data;
    CUcontext context TW_ENTERED = NULL;
    if (status || tw_enter(point->context, &context) || context->serial != point->serial)
        return CUDA_SUCCESS;
    CUresult result = tw_wait_until(context, point->ticket, tw_now() + TW_MILLISECOND);
    return result == CUDA_ERROR_NOT_READY ? result : CUDA_SUCCESS;
}

CUresult tw_stream_join(CUstream stream, CUstream leader)
{
    foreign_point point = {leader->handle.context, leader->handle.context->serial, 0};
    TW_TRY(tw_submit(leader, &(Tw__Command)TW_COMMAND(MARK, .mark = &tw_nothing), NULL, 0, &point.ticket));
    return tw_submit_task(stream, wait_for_point, &point, sizeof point);
}

CUresult tw_stream_wait_event(CUstream stream, CUevent event)
{
    TW_ENTER_STREAM(context, stream);
    TW_TRY(tw_handle_check(event, TW_EVENT));
    bool captured = false;
    if (tw_capture_count)
        TW_TRY(tw_capture_wait(stream, event, &captured));
    if (captured)
        return CUDA_SUCCESS;
    TW_ENTER(owner, event->handle.context);
    foreign_point point = {owner, owner->serial, event->last};
    if (!tw_poll(owner, point.ticket))
        return CUDA_SUCCESS;
    // Workers know nothing of each other, so between contexts it is a thread of ours that waits.
    if (owner != context)
        return tw_submit_task(stream, wait_for_point, &point, sizeof point);
    return event->stream_serial == stream->serial ? CUDA_SUCCESS : tw_stream_follow(stream, point.ticket);
}

static CUresult record_after_all(CUstream stream, CUevent event)
{
    tw_ticket end;
    TW_TRY(tw_work_end(stream->handle.context, NULL, &end));
    TW_TRY(tw_stream_follow(stream, end));
    return tw_event_record(event, stream);
}

static CUresult hold_all(CUstream stream, CUevent event)
{
    stream->holds_all = true;
    return tw_stream_wait_event(stream, event);
}

static CUresult use_whole_context(CUcontext wanted, CUevent event, CUresult use(CUstream, CUevent))
{
    TW_ENTER(context, wanted);
    TW_TRY(tw_handle_check(event, TW_EVENT));
    TW_TRY(tw_capture_refuse_context(context));
    TW_TRY(tw_capture_refuse_event(event));
    CUstream stream = tw_stream_borrow(context);
    if (!stream)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = use(stream, event);
    tw_handle_free(stream);
    return result;
}

TW_CALL(cuCtxRecordEvent, CUcontext context, CUevent event)
{
    return use_whole_context(context, event, record_after_all);
}

TW_CALL(cuCtxWaitEvent, CUcontext context, CUevent event)
{
    return use_whole_context(context, event, hold_all);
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
    TW_TRY(tw_poll(context, start->last));
    TW_TRY(tw_poll(context, end->last));
    const uint64_t *times = tw_ring_times(&context->link.ring);
    *milliseconds = (float)((double)(int64_t)(times[end->handle.id] - times[start->handle.id]) / 1e6);
    return CUDA_SUCCESS;
}
TW_ALIAS(cuEventElapsedTime, cuEventElapsedTime_v2);
