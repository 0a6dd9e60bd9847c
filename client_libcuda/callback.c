#include "client_libcuda/callback.h"

#include <stdlib.h>

#include "client_libcuda/context.h"

static _Thread_local bool is_callback_thread;

bool tw_in_callback(void)
{
    return is_callback_thread;
}

void tw_callbacks_init(tw_callbacks *callbacks)
{
    *callbacks = (tw_callbacks){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    STAILQ_INIT(&callbacks->waiting);
}

// NULL when it is time to stop.
static tw_callback *take_next(tw_callbacks *callbacks)
{
    pthread_mutex_lock(&callbacks->lock);
    while (STAILQ_EMPTY(&callbacks->waiting) && !callbacks->stopping)
        pthread_cond_wait(&callbacks->changed, &callbacks->lock);
    tw_callback *callback = STAILQ_FIRST(&callbacks->waiting);
    if (callback)
        STAILQ_REMOVE_HEAD(&callbacks->waiting, link);
    pthread_mutex_unlock(&callbacks->lock);
    return callback;
}

static void *run_callbacks(void *argument)
{
    CUcontext context = argument;
    is_callback_thread = true;
    for (tw_callback *callback; (callback = take_next(&context->callbacks)); free(callback)) {
        CUresult status = tw_link_wait(&context->link, callback->hold - 1);
        if (callback->with_status)
            callback->with_status(callback->given_stream, status, callback->user);
        else if (!status)
            callback->function(callback->user);
        (void)tw_link_send(&context->link, &(Tw__Command)TW_COMMAND(RESUME, .resume = &tw_nothing), NULL, 0,
                           NULL);
    }
    return NULL;
}

void tw_callbacks_stop(tw_callbacks *callbacks)
{
    pthread_mutex_lock(&callbacks->lock);
    callbacks->stopping = true;
    pthread_cond_signal(&callbacks->changed);
    pthread_mutex_unlock(&callbacks->lock);
    if (callbacks->started)
        pthread_join(callbacks->thread, NULL);
}

// The lock keeps the queue in the order of the holds.
static CUresult enqueue(CUstream stream, tw_callback *callback)
{
    CUcontext context = stream->handle.context;
    tw_callbacks *callbacks = &context->callbacks;
    if (!callbacks->started &&
        !(callbacks->started = tw_thread_start(&callbacks->thread, run_callbacks, context)))
        return CUDA_ERROR_OPERATING_SYSTEM;
    TW_TRY(tw_submit(stream, &(Tw__Command)TW_COMMAND(HOLD, .hold = &tw_nothing), NULL, 0, &callback->hold));
    callbacks->last_hold = callback->hold;
    STAILQ_INSERT_TAIL(&callbacks->waiting, callback, link);
    pthread_cond_signal(&callbacks->changed);
    return CUDA_SUCCESS;
}

CUresult tw_callback_add(CUstream stream, tw_callback callback)
{
    TW_ENTER_STREAM(context, stream);
    TW_REQUIRE(callback.function || callback.with_status);
    tw_callback *queued = malloc(sizeof *queued);
    if (!queued)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *queued = callback;
    pthread_mutex_lock(&context->callbacks.lock);
    CUresult result = enqueue(stream, queued);
    pthread_mutex_unlock(&context->callbacks.lock);
    if (result)
        free(queued);
    return result;
}
