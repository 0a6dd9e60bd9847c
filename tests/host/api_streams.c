#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "tests/host/api.h"

enum {
    THREADS = 4,
    // Enough to fill the command ring.
    MANY = 20000,
};

static unsigned after_steps(unsigned word, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        word = 3 * word + i;
    return word;
}

static void a_host_function_holds_its_stream(void **state)
{
    (void)state;
    CUstream stream, waiter;
    CUevent start, end;
    float milliseconds = -1;
    CUdeviceptr word = new_words(1, 1), other;
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) | cuStreamCreate(&waiter, CU_STREAM_NON_BLOCKING));
    OK(cuEventCreate(&start, 0) | cuEventCreate(&end, 0));
    sem_t gate;
    OK(cuEventRecord(start, stream));
    OK(launch_step(step, stream, word, 0));
    hold(stream, &gate);
    OK(launch_step(step, stream, word, 1));
    OK(cuEventRecord(end, stream));
    OK(cuStreamWaitEvent(waiter, end, 0));
    OK(launch_step(step, waiter, word, 2));

    OK(cuEventSynchronize(start));
    OK(cuMemAlloc(&other, 64 << 20));
    OK(cuStreamQuery(NULL));
    FAILS(cuStreamQuery(stream), NOT_READY);
    FAILS(cuStreamQuery(waiter), NOT_READY);
    FAILS(cuEventQuery(end), NOT_READY);
    FAILS(cuEventElapsedTime(&milliseconds, start, end), NOT_READY);
    sem_post(&gate);
    OK(cuStreamSynchronize(waiter));
    OK(cuEventElapsedTime(&milliseconds, start, end));
    EQUAL(milliseconds > 0, true);
    EQUAL(read_word(word), after_steps(1, 3));
}

static void try_to_wait(void *result)
{
    *(CUresult *)result = cuStreamSynchronize(NULL) & cuMemFree(0);
}

// CUDA only says that it may refuse.
static void a_host_function_cannot_wait_for_itself(void **state)
{
    (void)state;
    if (!on_telewarp())
        skip();
    CUresult result = CUDA_SUCCESS;
    OK(cuLaunchHostFunc(NULL, try_to_wait, &result) | cuCtxSynchronize());
    FAILS(result, NOT_PERMITTED);
}

static void note_status(CUstream stream, CUresult status, void *word)
{
    *(unsigned *)word += status || stream ? 1000 : 1;
}

static void host_functions_take_turns_with_copies(void **state)
{
    (void)state;
    unsigned *pinned, expected = 1;
    CUdeviceptr word = new_words(1, 1);
    OK(cuMemAllocHost((void **)&pinned, 4));
    for (unsigned i = 0; i < 50; i++) {
        OK(cuMemcpyDtoHAsync(pinned, word, 4, NULL));
        OK(cuLaunchHostFunc(NULL, double_word, pinned));
        OK(cuStreamAddCallback(NULL, note_status, pinned, 0));
        OK(cuMemcpyHtoDAsync(word, pinned, 4, NULL));
        OK(launch_step(step, NULL, word, i));
        expected = 3 * (2 * expected + 1) + i;
    }
    EQUAL(read_word(word), expected);
}

static void events_and_streams_are_checked(void **state)
{
    (void)state;
    CUevent timed, untimed;
    CUstream stream;
    CUcontext owner;
    unsigned flags;
    float milliseconds;
    FAILS(cuStreamCreate(&stream, 8), INVALID_VALUE);
    FAILS(cuEventCreate(&timed, CU_EVENT_INTERPROCESS), INVALID_VALUE);
    OK(cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, -100));
    OK(cuStreamGetFlags(stream, &flags) | cuStreamGetCtx(stream, &owner));
    EQUAL(flags, CU_STREAM_NON_BLOCKING);
    EQUAL(owner, context);
    OK(cuEventCreate(&timed, 0) | cuEventCreate(&untimed, CU_EVENT_DISABLE_TIMING));
    OK(cuEventQuery(timed) | cuEventSynchronize(timed) | cuStreamWaitEvent(stream, timed, 0));
    FAILS(cuEventElapsedTime(&milliseconds, timed, timed), INVALID_HANDLE);
    OK(cuEventRecord(timed, stream) | cuEventRecord(untimed, stream) | cuStreamSynchronize(stream));
    FAILS(cuEventElapsedTime(&milliseconds, timed, untimed), INVALID_HANDLE);
    FAILS(cuEventQuery(NULL), INVALID_HANDLE);
    OK(cuEventDestroy(timed) | cuStreamDestroy(stream));
    // On CUDA, a destroyed handle is freed memory.
    if (on_telewarp()) {
        FAILS(cuEventQuery(timed), INVALID_HANDLE);
        FAILS(cuStreamQuery(stream), INVALID_HANDLE);
        FAILS(cuStreamQuery((CUstream)untimed), INVALID_HANDLE);
    }
}

static void a_long_queue_keeps_its_order(void **state)
{
    (void)state;
    CUdeviceptr word = new_words(1, 7);
    for (unsigned i = 0; i < MANY; i++)
        OK(launch_step(step, NULL, word, i));
    EQUAL(read_word(word), after_steps(7, MANY));
}

static void *work_in_own_stream(void *stream_id)
{
    const size_t count = 300000;
    unsigned *words = calloc(count, 4);
    OK(cuCtxSetCurrent(context));
    OK(cuStreamGetId(CU_STREAM_PER_THREAD, stream_id));
    for (unsigned round = 0; round < 10; round++) {
        CUdeviceptr device;
        unsigned first = words[0] = words[count - 1] = (unsigned)(uintptr_t)stream_id + round;
        OK(cuMemAlloc(&device, 4 * count));
        OK(cuMemcpyHtoDAsync(device, words, 4 * count, CU_STREAM_PER_THREAD));
        for (unsigned i = 0; i < 20; i++)
            OK(launch_step(step, CU_STREAM_PER_THREAD, device, i));
        OK(cuMemcpyDtoHAsync(words, device, 4 * count, CU_STREAM_PER_THREAD));
        OK(cuStreamSynchronize(CU_STREAM_PER_THREAD));
        EQUAL(words[0], after_steps(first, 20));
        EQUAL(words[count - 1], first);
        OK(cuMemFree(device));
    }
    free(words);
    return NULL;
}

static void threads_share_a_context(void **state)
{
    (void)state;
    pthread_t threads[THREADS];
    unsigned long long ids[THREADS];
    for (int i = 0; i < THREADS; i++)
        EQUAL(pthread_create(&threads[i], NULL, work_in_own_stream, &ids[i]), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    EQUAL(ids[0] != ids[1], true);
}

int test_streams(void)
{
    const struct CMUnitTest streams[] = {
        API_TEST(a_host_function_holds_its_stream), API_TEST(host_functions_take_turns_with_copies),
        API_TEST(events_and_streams_are_checked),   API_TEST(a_long_queue_keeps_its_order),
        API_TEST(threads_share_a_context),          API_TEST(a_host_function_cannot_wait_for_itself),
    };
    return cmocka_run_group_tests(streams, NULL, NULL);
}
