#include "client_libcuda/stream.h"

#include "client_libcuda/context.h"
#include "client_libcuda/plan.h"
#include "common/clock.h"

// Above the worker's numbers for created streams.
#define PER_THREAD_NUMBERS (1U << 31)

void tw_streams_init(CUcontext context)
{
    context->last_work = context->last_blocking_work = 0;
    context->legacy_stream = (struct CUstream_st){.handle.context = context, .serial = tw_unique_number()};
    context->side_stream = (struct CUstream_st){
        .handle.context = context, .flags = CU_STREAM_NON_BLOCKING, .serial = tw_unique_number()};
}

static CUstream own_stream(CUcontext context)
{
    static _Thread_local struct CUstream_st stream;
    static _Thread_local uint64_t context_serial;
    if (!stream.serial) {
        stream.serial = tw_unique_number();
        stream.number = (uint32_t)stream.serial | PER_THREAD_NUMBERS;
    }
    if (context_serial != context->serial) {
        stream.wanders = context_serial;
        stream.last = stream.last_held = 0;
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

void tw_raise(_Atomic uint64_t *counter, uint64_t value)
{
    for (uint64_t old = *counter; old < value && !atomic_compare_exchange_weak(counter, &old, value);) {
    }
}

void tw_note_work(CUcontext context, uint64_t number, bool is_blocking)
{
    tw_raise(&context->last_work, number);
    if (is_blocking)
        tw_raise(&context->last_blocking_work, number);
}

static CUresult submit_after(tw_ticket after, CUstream stream, Tw__Command *command, const void *bulk,
                             size_t size, tw_ticket *ticket)
{
    CUcontext context = stream->handle.context;
    tw_ticket sent = 0;
    command->stream = stream->number;
    if (stream->plan)
        return tw_record(stream, command, bulk, size);
    if (tw_capture_count)
        TW_TRY(tw_capture_refuse(stream));
    if (context->backlog.count)
        TW_TRY(tw_backlog_add(context, stream, &(tw_step){command, NULL, bulk, size, after}, &sent));
    if (!sent) {
        TW_TRY(tw_send_work(context, command, bulk, size, &sent));
        tw_raise(&stream->last, sent);
        tw_note_work(context, sent, tw_is_blocking(stream));
    }
    if (ticket)
        *ticket = sent;
    return CUDA_SUCCESS;
}

CUresult tw_submit(CUstream stream, Tw__Command *command, const void *bulk, size_t size, tw_ticket *ticket)
{
    return submit_after(0, stream, command, bulk, size, ticket);
}

CUresult tw_stream_follow(CUstream stream, tw_ticket ticket)
{
    if (!tw_poll(stream->handle.context, ticket))
        return CUDA_SUCCESS;
    Tw__Command order = TW_COMMAND(ORDER, .order = ticket & TW_HELD ? 0 : ticket);
    return submit_after(ticket, stream, &order, NULL, 0, NULL);
}

CUresult tw_submit_task(CUstream stream, tw_task *task, const void *data, size_t size)
{
    if (stream->plan)
        return CUDA_ERROR_NOT_READY;
    // Otherwise the task could wait for work that other streams get later, and that may wait for it.
    if (tw_stream_query(stream))
        TW_TRY(tw_submit(stream, &(Tw__Command)TW_COMMAND(MARK, .mark = &tw_nothing), NULL, 0, NULL));
    tw_ticket ticket;
    return tw_backlog_add(stream->handle.context, stream, &(tw_step){NULL, task, data, size, 0}, &ticket);
}

uint64_t tw_sent_work(CUcontext context, CUstream stream)
{
    if (!stream)
        return context->last_work;
    // Anything that was sent to this context may be a wandering thread's own earlier work.
    if (tw_is_legacy(stream) || stream->wanders)
        return context->last_blocking_work;
    uint64_t own = stream->last, legacy = context->legacy_stream.last;
    return tw_is_blocking(stream) ? TW_MAX(own, legacy) : own;
}

// For a stream that is not held.
static uint64_t last_command(CUcontext context, CUstream stream)
{
    uint64_t sent = tw_sent_work(context, stream);
    uint64_t released = stream ? tw_backlog_number(context, stream->last_held, 0) : 0;
    return TW_MAX(sent, released);
}

CUresult tw_work_end(CUcontext context, CUstream stream, tw_ticket *ticket)
{
    TW_TRY(tw_backlog_add(context, stream, &(tw_step){0}, ticket));
    if (!*ticket)
        *ticket = last_command(context, stream);
    return CUDA_SUCCESS;
}

CUresult tw_stream_query(CUstream stream)
{
    CUcontext context = stream->handle.context;
    TW_TRY(tw_capture_refuse(stream));
    return tw_backlog_holds(context, stream) ? CUDA_ERROR_NOT_READY
                                             : tw_poll(context, last_command(context, stream));
}

CUresult tw_stream_finish(CUstream stream)
{
    tw_ticket end;
    TW_TRY(tw_capture_refuse(stream));
    TW_TRY(tw_work_end(stream->handle.context, stream, &end));
    return tw_wait(stream->handle.context, end);
}

CUresult tw_pass_backlog(CUcontext context, CUstream stream)
{
    tw_ticket end;
    TW_TRY(tw_backlog_add(context, stream, &(tw_step){0}, &end));
    (void)tw_backlog_number(context, end, UINT64_MAX);
    return context->link.fault;
}

CUresult tw_context_finish(CUcontext context, uint64_t deadline)
{
    tw_ticket end;
    TW_TRY(tw_work_end(context, NULL, &end));
    return tw_wait_until(context, end, deadline);
}

CUstream tw_stream_borrow(CUcontext context)
{
    CUstream stream = tw_handle_new(TW_STREAM, sizeof *stream, context);
    if (stream) {
        stream->flags = CU_STREAM_NON_BLOCKING;
        stream->serial = tw_unique_number();
    }
    return stream;
}

TW_CALL(cuStreamCreateWithPriority, CUstream *result, unsigned flags, int priority)
{
    TW_ENTER(context, NULL);
    TW_REQUIRE(result && flags <= CU_STREAM_NON_BLOCKING);
    CUstream stream = tw_stream_borrow(context);
    if (!stream)
        return CUDA_ERROR_OUT_OF_MEMORY;
    stream->number = stream->handle.id + 1;
    stream->flags = flags;
    stream->priority = tw_clamp_priority(priority);
    *result = stream;
    return CUDA_SUCCESS;
}

TW_CALL(cuStreamCreate, CUstream *result, unsigned flags)
{
    return cuStreamCreateWithPriority(result, flags, 0);
}

TW_CALL(cuStreamDestroy_v2, CUstream stream)
{
    TW_TRY(tw_handle_check(stream, TW_STREAM));
    tw_capture_abandon(stream);
    tw_handle_free(stream);
    return CUDA_SUCCESS;
}
TW_ALIAS(cuStreamDestroy, cuStreamDestroy_v2);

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

TW_CALL(cuStreamGetGreenCtx, CUstream stream, CUgreenCtx *green)
{
    stream = TW_OR_DEFAULT(stream);
    TW_ENTER_STREAM(context, stream);
    TW_REQUIRE(green);
    *green = NULL;
    return CUDA_SUCCESS;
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
