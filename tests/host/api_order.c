// What holds a stream, and what it must leave alone.
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "tests/conformance/random.h"
#include "tests/host/api.h"

static void a_held_stream_leaves_the_others_running(void **state)
{
    (void)state;
    CUstream held = new_stream(CU_STREAM_DEFAULT), other = new_stream(CU_STREAM_DEFAULT);
    CUdeviceptr word = new_words(2, 1);
    unsigned seen = 0, sent = 5;
    sem_t gate;
    hold(held, &gate);
    OK(cuMemcpyHtoDAsync(word, &sent, 4, held));
    sent = 0;
    OK(launch_step(step, held, word, 1));
    OK(launch_step(step, other, word + 4, 2));
    OK(cuMemcpyDtoHAsync(&seen, word + 4, 4, other));
    OK(cuStreamSynchronize(other));
    EQUAL(seen, 5);
    // The legacy stream comes after both, and the other stream's next work after that.
    OK(cuMemcpyDtoDAsync(word + 4, word, 4, NULL));
    OK(launch_step(step, other, word + 4, 7));
    FAILS(cuStreamQuery(other), NOT_READY);
    OK(cuStreamDestroy(held));
    sem_post(&gate);
    OK(cuStreamSynchronize(other));
    EQUAL(read_word(word + 4), 3 * 16 + 7);
}

// CUDA may run the two on one thread, and does.
static void a_host_function_can_wait_for_another(void **state)
{
    (void)state;
    if (!on_telewarp())
        skip();
    sem_t gate;
    hold(new_stream(CU_STREAM_NON_BLOCKING), &gate);
    OK(cuLaunchHostFunc(new_stream(CU_STREAM_NON_BLOCKING), open_gate, &gate));
    OK(cuCtxSynchronize());
}

static void count_slowly(void *counter)
{
    int old = *(int *)counter;
    nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
    *(int *)counter = old + 1;
}

static void host_functions_of_many_streams_take_turns(void **state)
{
    (void)state;
    int counter = 0;
    for (int i = 0; i < 100; i++)
        OK(cuLaunchHostFunc(new_stream(CU_STREAM_NON_BLOCKING), count_slowly, &counter));
    OK(cuCtxSynchronize());
    EQUAL(counter, 100);
}

// If each entry kept an edge for every held stream, they would fill the queue before the gate is posted.
static void thousands_of_streams_can_be_held(void **state)
{
    (void)state;
    // CUDA's own queues are shorter.
    const unsigned count = on_telewarp() ? 6000 : 8;
    CUdeviceptr word = new_words(1, 0);
    CUstream held = new_stream(CU_STREAM_NON_BLOCKING), last = NULL;
    CUevent opened = new_event(CU_EVENT_DISABLE_TIMING), all = new_event(CU_EVENT_DISABLE_TIMING);
    sem_t gate;
    hold(held, &gate);
    OK(cuEventRecord(opened, held));
    for (unsigned i = 0; i < count; i++)
        OK(cuStreamWaitEvent(last = new_stream(CU_STREAM_DEFAULT), opened, 0));
    OK(cuMemsetD32Async(word, 7, 1, last));
    for (unsigned i = 0; i < count; i++)
        OK(cuEventRecord(opened, NULL) | cuCtxRecordEvent(context, all));
    FAILS(cuEventQuery(opened), NOT_READY);
    FAILS(cuEventQuery(all), NOT_READY);
    sem_post(&gate);
    OK(cuEventSynchronize(all));
    OK(cuStreamQuery(last));
    EQUAL(read_word(word), 7);
}

static void a_per_thread_stream_stays_held_while_its_thread_is_away(void **state)
{
    (void)state;
    CUdeviceptr word = new_words(1, 1);
    CUcontext other;
    sem_t gate;
    OK(launch_step(step, NULL, word, 0));
    OK(cuCtxCreate(&other, NULL, 0, 0));
    OK(cuCtxPopCurrent(NULL));
    hold(CU_STREAM_PER_THREAD, &gate);
    OK(launch_step(step, CU_STREAM_PER_THREAD, word, 1));
    OK(cuCtxPushCurrent(other));
    OK(cuStreamQuery(CU_STREAM_PER_THREAD));
    OK(cuCtxPopCurrent(NULL));
    FAILS(cuStreamQuery(CU_STREAM_PER_THREAD), NOT_READY);
    OK(launch_step(step, CU_STREAM_PER_THREAD, word, 2));
    sem_post(&gate);
    EQUAL(read_word(word), 3 * 10 + 2);
    OK(cuCtxDestroy(other));
}

static void a_stream_waits_for_a_value(void **state)
{
    (void)state;
    CUstream waiter = new_stream(CU_STREAM_NON_BLOCKING), writer = new_stream(CU_STREAM_NON_BLOCKING);
    const struct {
        unsigned flags, value, unmet, met;
    } cases[] = {
        {CU_STREAM_WAIT_VALUE_GEQ, 2, 0xfffffffe, 3},
        {CU_STREAM_WAIT_VALUE_EQ, 7, 8, 7},
        {CU_STREAM_WAIT_VALUE_AND, 6, 9, 4},
        {CU_STREAM_WAIT_VALUE_NOR, 0xfffffff0, 15, 7},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        CUdeviceptr word = new_words(2, cases[i].unmet);
        OK(cuStreamWaitValue32(waiter, word, cases[i].value, cases[i].flags));
        OK(cuStreamWriteValue32(waiter, word + 4, 99, 0));
        nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
        FAILS(cuStreamQuery(waiter), NOT_READY);
        OK(cuStreamWriteValue32(writer, word, cases[i].met, 0));
        OK(cuStreamSynchronize(waiter));
        EQUAL(read_word(word + 4), 99);
    }
    CUdeviceptr word = new_words(4, 0);
    CUstreamBatchMemOpParams batch[] = {
        {.waitValue = {CU_STREAM_MEM_OP_WAIT_VALUE_64, word, {.value64 = 1ULL << 40}, 0, 0}},
        {.writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_64, word + 8, {.value64 = 5ULL << 32}, 0, 0}},
    };
    OK(cuStreamBatchMemOp(waiter, 2, batch, 0));
    OK(cuStreamWriteValue64(writer, word, 3ULL << 40, 0));
    OK(cuStreamSynchronize(waiter));
    EQUAL(read_word(word + 12), 5);
    FAILS(cuStreamWriteValue32(writer, word + 1, 0, 0), INVALID_VALUE);
}

static void a_stream_waits_for_the_host(void **state)
{
    (void)state;
    _Atomic unsigned *flag;
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    CUdeviceptr word = new_words(1, 1);
    OK(cuMemHostAlloc((void **)&flag, 4, CU_MEMHOSTALLOC_DEVICEMAP));
    *flag = 0;
    OK(cuStreamWaitValue32(stream, (CUdeviceptr)flag, 1, 0));
    OK(launch_step(step, stream, word, 1));
    EQUAL(read_word(word), 1);
    *flag = 1;
    OK(cuStreamSynchronize(stream));
    EQUAL(read_word(word), 4);
}

static void an_event_is_done_before_later_work(void **state)
{
    (void)state;
    // Elsewhere, a running kernel might never see the host's write.
    if (!attribute(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS))
        skip();
    _Atomic unsigned *flag;
    CUfunction spin;
    CUevent event;
    CUdeviceptr word = new_words(1, 1);
    OK(cuMemHostAlloc((void **)&flag, 4, CU_MEMHOSTALLOC_DEVICEMAP));
    OK(cuModuleGetFunction(&spin, module, "spin"));
    OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    // The first round compiles both kernels.
    for (unsigned round = 0; round < 2; round++) {
        sem_t gate;
        *flag = !round;
        hold(NULL, &gate);
        if (!round)
            sem_post(&gate);
        OK(launch_step(step, NULL, word, 0));
        OK(cuEventRecord(event, NULL));
        OK(cuLaunchKernel(spin, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&flag}, NULL));
        sem_post(&gate);
        CUresult result = CUDA_ERROR_NOT_READY;
        for (time_t end = time(NULL) + 10; result == CUDA_ERROR_NOT_READY && time(NULL) < end;)
            result = cuEventQuery(event);
        *flag = 1;
        OK(result);
        OK(cuCtxSynchronize());
    }
}

static void contexts_wait_for_each_other_without_the_caller(void **state)
{
    (void)state;
    CUstream first = new_stream(CU_STREAM_NON_BLOCKING);
    CUdeviceptr source = new_words(1, 1);
    CUevent event;
    CUcontext other;
    OK(cuEventCreate(&event, 0));
    OK(launch_step(step, first, source, 0));
    OK(cuCtxCreate(&other, NULL, 0, 0));
    CUstream second = new_stream(CU_STREAM_NON_BLOCKING);
    CUdeviceptr copy = new_words(1, 0);
    sem_t gate;
    OK(cuCtxPushCurrent(context));
    hold(first, &gate);
    OK(launch_step(step, first, source, 2));
    OK(cuEventRecord(event, first));
    OK(cuCtxPopCurrent(NULL));
    OK(cuStreamWaitEvent(second, event, 0));
    OK(cuMemcpyPeerAsync(copy, other, source, context, 4, second));
    FAILS(cuStreamQuery(second), NOT_READY);
    sem_post(&gate);
    OK(cuStreamSynchronize(second));
    EQUAL(read_word(copy), 11);

    CUDA_MEMCPY3D_PEER back = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                               .srcDevice = copy,
                               .srcContext = other,
                               .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                               .dstDevice = source,
                               .dstContext = context,
                               .dstXInBytes = 1,
                               .srcPitch = 4,
                               .dstPitch = 4,
                               .srcHeight = 1,
                               .dstHeight = 1,
                               .WidthInBytes = 1,
                               .Height = 1,
                               .Depth = 1};
    OK(cuMemcpy3DPeer(&back));
    OK(cuCtxSynchronize());
    OK(cuCtxDestroy(other));
    EQUAL(read_word(source), 11 << 8 | 11);
}

static void the_latest_recording_gives_the_time(void **state)
{
    (void)state;
    CUstream held = new_stream(CU_STREAM_NON_BLOCKING), other = new_stream(CU_STREAM_NON_BLOCKING);
    CUevent start, end;
    float before = -1, after = -2;
    sem_t gate;
    OK(cuEventCreate(&start, 0) | cuEventCreate(&end, 0));
    hold(held, &gate);
    OK(cuEventRecord(end, held));
    OK(cuEventRecord(start, other));
    OK(cuEventRecord(end, other));
    OK(cuEventSynchronize(end));
    OK(cuEventElapsedTime(&before, start, end));
    sem_post(&gate);
    OK(cuCtxSynchronize());
    OK(cuEventElapsedTime(&after, start, end));
    EQUAL(before == after, true);
}

// CUDA's unloading waits for the device.
static void held_launches_outlive_their_module(void **state)
{
    (void)state;
    if (!on_telewarp())
        skip();
    CUdeviceptr word = new_words(1, 1);
    CUfunction old = step;
    sem_t gate;
    hold(NULL, &gate);
    OK(launch_step(step, NULL, word, 1));
    OK(cuModuleUnload(module));
    OK(cuModuleLoadData(&module, ptx));
    OK(cuModuleGetFunction(&step, module, "step"));
    FAILS(launch_step(old, NULL, word, 1), INVALID_HANDLE);
    OK(launch_step(step, NULL, word, 2));
    sem_post(&gate);
    EQUAL(read_word(word), 14);
}

// One word passes through streams of every kind, each step ordered after the last by the least that CUDA
// needs.
static void a_random_relay_keeps_its_order(void **state)
{
    (void)state;
    CUstream streams[] = {CU_STREAM_LEGACY, CU_STREAM_PER_THREAD, new_stream(CU_STREAM_DEFAULT),
                          new_stream(CU_STREAM_NON_BLOCKING), new_stream(CU_STREAM_NON_BLOCKING)};
    const uint32_t first_non_blocking = 3;
    CUdeviceptr word = new_words(1, 1);
    CUevent events[2];
    unsigned *pinned, expected = 1;
    uint64_t seed = 7;
    OK(cuEventCreate(&events[0], 0) | cuEventCreate(&events[1], CU_EVENT_DISABLE_TIMING));
    OK(cuMemAllocHost((void **)&pinned, 4));
    for (uint32_t i = 0, last = 0; i < 1500; i++) {
        uint32_t next = random_below(&seed, 5), choice = random_below(&seed, 8);
        bool is_implied = next == last || (!(next && last) && next + last < first_non_blocking);
        if (!is_implied) {
            OK(cuEventRecord(events[i % 2], streams[last]));
            OK(cuStreamWaitEvent(streams[next], events[i % 2], 0));
        }
        if (choice < 2) {
            OK(cuMemcpyDtoHAsync(pinned, word, 4, streams[next]));
            OK(cuLaunchHostFunc(streams[next], double_word, pinned));
            OK(cuMemcpyHtoDAsync(word, pinned, 4, streams[next]));
            expected *= 2;
        }
        OK(launch_step(step, streams[next], word, i));
        expected = 3 * expected + i;
        if (i % 50 == 49) {
            OK(cuMemcpyDtoHAsync(pinned, word, 4, streams[next]));
            OK(cuStreamSynchronize(streams[next]));
            EQUAL(*pinned, expected);
        }
        last = next;
    }
}

int test_order(void)
{
    const struct CMUnitTest order[] = {
        API_TEST(a_held_stream_leaves_the_others_running),
        API_TEST(a_host_function_can_wait_for_another),
        API_TEST(host_functions_of_many_streams_take_turns),
        API_TEST(thousands_of_streams_can_be_held),
        API_TEST(a_per_thread_stream_stays_held_while_its_thread_is_away),
        API_TEST(a_stream_waits_for_a_value),
        API_TEST(a_stream_waits_for_the_host),
        API_TEST(an_event_is_done_before_later_work),
        API_TEST(contexts_wait_for_each_other_without_the_caller),
        API_TEST(the_latest_recording_gives_the_time),
        API_TEST(held_launches_outlive_their_module),
        API_TEST(a_random_relay_keeps_its_order),
    };
    return cmocka_run_group_tests(order, NULL, NULL);
}
