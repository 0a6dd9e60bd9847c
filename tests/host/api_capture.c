#include "tests/host/api.h"

static CUstream begin(unsigned flags, CUstreamCaptureMode mode)
{
    CUstream stream = new_stream(flags);
    OK(cuStreamBeginCapture(stream, mode));
    return stream;
}

static CUstreamCaptureStatus status_of(CUstream stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    OK(cuStreamIsCapturing(stream, &status));
    return status;
}

static void follow(CUstream follower, CUstream leader)
{
    CUevent event;
    OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    OK(cuEventRecord(event, leader));
    OK(cuStreamWaitEvent(follower, event, 0));
    OK(cuEventDestroy(event));
}

// Gives its number of nodes.
static size_t end_and_launch(CUstream stream, int times)
{
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    size_t count = 0;
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphGetNodes(graph, NULL, &count));
    assert_int_equal(cuGraphInstantiate(&executable, graph, 0), CUDA_SUCCESS);
    while (times--)
        OK(cuGraphLaunch(executable, stream));
    OK(cuStreamSynchronize(stream));
    OK(cuGraphExecDestroy(executable) | cuGraphDestroy(graph));
    return count;
}

static void add_one(void *word)
{
    ++*(unsigned *)word;
}

static void captured_work_runs_only_when_launched(void **state)
{
    (void)state;
    CUdeviceptr words = new_words(2, 1), scratch = 0;
    unsigned *pinned;
    OK(cuMemAllocHost((void **)&pinned, 4));
    CUstream side = new_stream(CU_STREAM_NON_BLOCKING);
    CUstream stream = begin(CU_STREAM_NON_BLOCKING, CU_STREAM_CAPTURE_MODE_RELAXED);
    OK(launch_step(step, stream, words, 1));
    follow(side, stream);
    EQUAL(status_of(side), CU_STREAM_CAPTURE_STATUS_ACTIVE);
    OK(cuMemAllocAsync(&scratch, 4, side));
    OK(cuMemsetD32Async(scratch, 2, 1, side));
    OK(launch_step(step, side, scratch, 3));
    OK(cuMemcpyDtoDAsync(words + 4, scratch, 4, side));
    OK(cuMemFreeAsync(scratch, side));
    OK(cuMemcpyDtoHAsync(pinned, words, 4, stream));
    OK(cuLaunchHostFunc(stream, add_one, pinned));
    follow(stream, side);
    OK(cuMemcpyHtoDAsync(words, pinned, 4, stream));
    EQUAL(read_word(words), 1);
    EQUAL(end_and_launch(stream, 2), 9);
    EQUAL(status_of(side), CU_STREAM_CAPTURE_STATUS_NONE);
    EQUAL(read_word(words), 3 * 5 + 2);
    EQUAL(read_word(words + 4), 9);
}

static void nodes_can_be_added_by_hand(void **state)
{
    (void)state;
    CUdeviceptr word = new_words(1, 1);
    CUstream stream = begin(CU_STREAM_DEFAULT, CU_STREAM_CAPTURE_MODE_GLOBAL);
    CUstreamCaptureStatus status;
    CUgraph graph;
    const CUgraphNode *before;
    CUgraphNode node;
    size_t count = 0;
    OK(launch_step(step, stream, word, 1));
    OK(cuStreamGetCaptureInfo(stream, &status, NULL, &graph, &before, NULL, &count));
    EQUAL(count, 1);
    OK(cuGraphAddMemsetNode(&node, graph, before, count, &(CUDA_MEMSET_NODE_PARAMS){word, 4, 7, 4, 1, 1},
                            context));
    OK(cuStreamUpdateCaptureDependencies(stream, &node, NULL, 1, CU_STREAM_SET_CAPTURE_DEPENDENCIES));
    OK(launch_step(step, stream, word, 2));
    EQUAL(end_and_launch(stream, 1), 3);
    EQUAL(read_word(word), 23);
}

static void check_spoiled(CUstream stream)
{
    CUgraph graph;
    EQUAL(status_of(stream), CU_STREAM_CAPTURE_STATUS_INVALIDATED);
    FAILS(cuStreamEndCapture(stream, &graph), STREAM_CAPTURE_INVALIDATED);
    EQUAL(graph, NULL);
    OK(cuStreamSynchronize(stream));
}

static void forbidden_calls_spoil_a_capture(void **state)
{
    (void)state;
    CUdeviceptr word = new_words(1, 1), other;
    CUevent event;
    OK(cuEventCreate(&event, 0));
    CUstream stream = begin(CU_STREAM_DEFAULT, CU_STREAM_CAPTURE_MODE_GLOBAL);
    FAILS(cuStreamSynchronize(stream), STREAM_CAPTURE_UNSUPPORTED);
    FAILS(launch_step(step, stream, word, 1), STREAM_CAPTURE_INVALIDATED);
    check_spoiled(stream);

    stream = begin(CU_STREAM_DEFAULT, CU_STREAM_CAPTURE_MODE_RELAXED);
    OK(cuMemAlloc(&other, 4));
    FAILS(launch_step(step, NULL, word, 1), STREAM_CAPTURE_IMPLICIT);
    check_spoiled(stream);

    stream = begin(CU_STREAM_NON_BLOCKING, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    FAILS(cuMemAlloc(&other, 4), STREAM_CAPTURE_UNSUPPORTED);
    check_spoiled(stream);

    stream = begin(CU_STREAM_NON_BLOCKING, CU_STREAM_CAPTURE_MODE_RELAXED);
    FAILS(cuCtxSynchronize(), STREAM_CAPTURE_UNSUPPORTED);
    check_spoiled(stream);

    OK(launch_step(step, NULL, word, 1));
    OK(cuEventRecord(event, NULL));
    OK(cuCtxSynchronize());
    stream = begin(CU_STREAM_NON_BLOCKING, CU_STREAM_CAPTURE_MODE_RELAXED);
    FAILS(cuStreamWaitEvent(stream, event, 0), STREAM_CAPTURE_ISOLATION);
    check_spoiled(stream);

    stream = begin(CU_STREAM_NON_BLOCKING, CU_STREAM_CAPTURE_MODE_RELAXED);
    OK(cuEventRecord(event, stream));
    FAILS(cuEventQuery(event), CAPTURED_EVENT);
    check_spoiled(stream);
    EQUAL(read_word(word), 4);
}

static void a_capture_survives_a_refused_free(void **state)
{
    (void)state;
    CUdeviceptr word = new_words(1, 1), other;
    CUstream stream = begin(CU_STREAM_NON_BLOCKING, CU_STREAM_CAPTURE_MODE_RELAXED);
    OK(cuMemAllocAsync(&other, 4, stream));
    OK(cuMemFreeAsync(other, stream));
    FAILS(cuMemFreeAsync(other, stream), INVALID_VALUE);
    EQUAL(status_of(stream), CU_STREAM_CAPTURE_STATUS_ACTIVE);
    FAILS(cuMemFreeAsync(word, stream), INVALID_VALUE);
    EQUAL(end_and_launch(stream, 1), 2);
}

static void a_capture_must_end_where_it_began(void **state)
{
    (void)state;
    CUgraph graph;
    CUdeviceptr word = new_words(1, 1);
    CUstream side = new_stream(CU_STREAM_DEFAULT);
    FAILS(cuStreamBeginCapture(NULL, CU_STREAM_CAPTURE_MODE_GLOBAL), STREAM_CAPTURE_UNSUPPORTED);
    FAILS(cuStreamEndCapture(side, &graph), ILLEGAL_STATE);
    CUstream stream = begin(CU_STREAM_DEFAULT, CU_STREAM_CAPTURE_MODE_GLOBAL);
    FAILS(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL), ILLEGAL_STATE);
    follow(side, stream);
    OK(launch_step(step, side, word, 1));
    FAILS(cuStreamEndCapture(stream, &graph), STREAM_CAPTURE_UNJOINED);
    EQUAL(status_of(stream), CU_STREAM_CAPTURE_STATUS_NONE);
}

static void external_events_become_nodes(void **state)
{
    (void)state;
    CUdeviceptr word = new_words(2, 1);
    CUevent start, end;
    float milliseconds = -1;
    OK(cuEventCreate(&start, 0) | cuEventCreate(&end, 0));
    OK(launch_step(step, NULL, word, 0));
    OK(cuEventRecord(start, NULL));
    CUstream stream = begin(CU_STREAM_NON_BLOCKING, CU_STREAM_CAPTURE_MODE_GLOBAL);
    OK(cuStreamWaitEvent(stream, start, CU_EVENT_WAIT_EXTERNAL));
    OK(launch_step(step, stream, word, 1));
    OK(cuStreamWriteValue32(stream, word + 4, 8, 0));
    OK(cuEventRecordWithFlags(end, stream, CU_EVENT_RECORD_EXTERNAL));
    EQUAL(end_and_launch(stream, 1), 4);
    OK(cuEventElapsedTime(&milliseconds, start, end));
    EQUAL(milliseconds > 0, true);
    EQUAL(read_word(word), 10);
    EQUAL(read_word(word + 4), 8);
}

int test_capture(void)
{
    const struct CMUnitTest capture[] = {
        API_TEST(captured_work_runs_only_when_launched), API_TEST(nodes_can_be_added_by_hand),
        API_TEST(forbidden_calls_spoil_a_capture),       API_TEST(a_capture_survives_a_refused_free),
        API_TEST(a_capture_must_end_where_it_began),     API_TEST(external_events_become_nodes),
    };
    return cmocka_run_group_tests(capture, NULL, NULL);
}
