#include "client_libcuda/callback.h"

#include "client_libcuda/context.h"
#include "common/clock.h"

// CUDA runs a context's host functions one at a time, and programs count on it. But one may also be waiting
// for another stream's, so a function that has kept its turn this long no longer holds the others up.
#define TURN (100 * TW_MILLISECOND)

static _Thread_local bool in_callback;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn_over = PTHREAD_COND_INITIALIZER;

bool tw_in_callback(void)
{
    return in_callback;
}

// Gives the time at which the turn ends.
static uint64_t take_turn(CUcontext context)
{
    pthread_mutex_lock(&lock);
    while (tw_now() < context->callback_turn) {
        const struct timespec end = tw_timespec(context->callback_turn);
        pthread_cond_clockwait(&turn_over, &lock, CLOCK_MONOTONIC, &end);
    }
    uint64_t turn = context->callback_turn = tw_now() + TURN;
    pthread_mutex_unlock(&lock);
    return turn;
}

static void end_turn(CUcontext context, uint64_t turn)
{
    pthread_mutex_lock(&lock);
    if (context->callback_turn == turn)
        context->callback_turn = 0;
    pthread_cond_broadcast(&turn_over);
    pthread_mutex_unlock(&lock);
}

static CUresult call(CUcontext context, void *data, CUresult status)
{
    const tw_callback *callback = data;
    // A function that never returns must not keep the program from exiting.
    context->users--;
    uint64_t turn = take_turn(context);
    in_callback = true;
    if (callback->with_status)
        callback->with_status(callback->given_stream, status, callback->user);
    else if (!status)
        callback->function(callback->user);
    in_callback = false;
    end_turn(context, turn);
    context->users++;
    return CUDA_SUCCESS;
}

CUresult tw_callback_add(CUstream stream, tw_callback callback)
{
    TW_ENTER_STREAM(context, stream);
    TW_REQUIRE(callback.function || callback.with_status);
    return tw_submit_task(stream, call, &callback, sizeof callback);
}
