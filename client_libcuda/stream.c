#include "client_libcuda/stream.h"

#include "client_libcuda/context.h"
#include "client_libcuda/plan.h"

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

TW_CALL(cuStreamGetGreenCtx, CUstream stream, CUgreenCtx *green)
{
    stream = TW_OR_DEFAULT(stream);
    TW_ENTER_STREAM(context, stream);
    TW_REQUIRE(green);
    *green = NULL;
    return CUDA_SUCCESS;
}
