// Several devices in one process. With one device, the second context is on that one too.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/host/api.h"

typedef struct side {
    CUdevice device;
    CUcontext context;
    CUfunction step;
    CUstream stream;
    CUdeviceptr word; // 2 at first
} side;

static int device_count(void)
{
    int count = 0;
    OK(cuDeviceGetCount(&count));
    return count;
}

// Leaves the test's own context current.
static side open_other(void)
{
    side other = {.device = device_count() > 1};
    CUmodule code;
    OK(cuCtxCreate(&other.context, NULL, 0, other.device));
    OK(cuModuleLoadData(&code, ptx));
    OK(cuModuleGetFunction(&other.step, code, "step"));
    other.stream = new_stream(CU_STREAM_NON_BLOCKING);
    other.word = new_words(1, 2);
    OK(cuCtxPopCurrent(NULL));
    return other;
}

static void step_there(const side *other, CUdeviceptr word, unsigned addend)
{
    OK(cuCtxPushCurrent(other->context));
    OK(launch_step(other->step, other->stream, word, addend));
    OK(cuCtxPopCurrent(NULL));
}

static void copies_and_events_cross(void **state)
{
    (void)state;
    side other = open_other();
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    CUdeviceptr word = new_words(1, 1);
    CUevent sent = new_event(CU_EVENT_DISABLE_TIMING);
    sem_t gate;
    OK(launch_step(step, stream, word, 0));
    step_there(&other, other.word, 0);
    hold(stream, &gate);
    OK(launch_step(step, stream, word, 1));
    OK(cuMemcpyPeerAsync(other.word, other.context, word, context, 4, stream));
    OK(cuEventRecord(sent, stream));
    OK(cuStreamWaitEvent(other.stream, sent, 0));
    step_there(&other, other.word, 2);
    FAILS(cuStreamQuery(other.stream), NOT_READY);
    FAILS(cuEventRecord(sent, other.stream), INVALID_HANDLE);
    sem_post(&gate);
    OK(cuStreamSynchronize(other.stream));
    OK(cuMemcpyPeer(word, context, other.word, other.context, 4));
    EQUAL(read_word(word), 32);
    CUdevice found = -1;
    OK(cuPointerGetAttribute(&found, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, other.word));
    EQUAL(found, other.device);
    OK(cuStreamGetDevice(other.stream, &found));
    EQUAL(found, other.device);
    OK(cuCtxDestroy(other.context));
}

static void a_whole_context_can_lead_or_wait(void **state)
{
    (void)state;
    side other = open_other();
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    CUevent all = new_event(CU_EVENT_DISABLE_TIMING);
    sem_t gate;
    step_there(&other, other.word, 0);
    hold(stream, &gate);
    OK(cuCtxRecordEvent(context, all));
    OK(cuCtxWaitEvent(other.context, all));
    step_there(&other, other.word, 1);
    usleep(20000);
    FAILS(cuEventQuery(all), NOT_READY);
    FAILS(cuStreamQuery(other.stream), NOT_READY);
    FAILS(cuCtxRecordEvent(other.context, all), INVALID_HANDLE);
    sem_post(&gate);
    OK(cuStreamSynchronize(other.stream));
    OK(cuStreamQuery(stream));
    EQUAL(read_word(other.word), 19);
    OK(cuCtxDestroy(other.context));
}

static void a_graph_runs_in_another_contexts_stream(void **state)
{
    (void)state;
    side other = open_other();
    CUdeviceptr word = new_words(1, 1);
    CUgraph graph = new_graph();
    add_step(graph, NULL, word, 1);
    CUgraphExec executable = instantiate(graph);
    OK(cuMemcpyPeerAsync(word, context, other.word, other.context, 4, other.stream));
    OK(cuGraphLaunch(executable, other.stream));
    OK(cuMemcpyPeerAsync(other.word, other.context, word, context, 4, other.stream));
    OK(cuStreamSynchronize(other.stream));
    EQUAL(read_word(other.word), 7);
    OK(cuGraphExecDestroy(executable));
    OK(cuGraphDestroy(graph));
    OK(cuCtxDestroy(other.context));
}

static void host_memory_serves_every_context(void **state)
{
    (void)state;
    side other = open_other();
    unsigned *words[3] = {NULL, NULL, calloc(1, 4)};
    OK(cuMemHostAlloc((void **)&words[0], 4, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
    OK(cuMemAllocManaged((CUdeviceptr *)&words[1], 4, CU_MEM_ATTACH_GLOBAL));
    OK(cuMemHostRegister(words[2], 4, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP));
    for (int i = 0; i < 3; i++) {
        bool kernels_reach = i == 1 || attribute(CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY);
        CUdeviceptr pointer = (CUdeviceptr)words[i];
        OK(cuCtxPushCurrent(other.context));
        if (i == 2 && kernels_reach)
            OK(cuMemHostGetDevicePointer(&pointer, words[i], 0));
        OK(cuMemsetD32Async(pointer, kernels_reach ? 5 : 16, 1, other.stream));
        OK(cuCtxPopCurrent(NULL));
        if (kernels_reach)
            step_there(&other, pointer, 1);
        OK(cuStreamSynchronize(other.stream));
        EQUAL(*words[i], 16);
    }
    OK(cuMemcpyHtoDAsync(other.word, words[0], 4, other.stream));
    step_there(&other, other.word, 2);
    OK(cuMemcpyDtoHAsync(words[0], other.word, 4, other.stream));
    OK(cuStreamSynchronize(other.stream));
    EQUAL(*words[0], 50);
    OK(cuMemFreeHost(words[0]) | cuMemFree((CUdeviceptr)words[1]) | cuMemHostUnregister(words[2]));
    free(words[2]);
    OK(cuCtxDestroy(other.context));
}

static void only_so_many_segments_serve_other_contexts(void **state)
{
    (void)state;
    if (!on_telewarp() || !attribute(CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY))
        skip();
    const size_t page = (size_t)getpagesize(), limit = 128;
    side other = open_other();
    char *pages = aligned_alloc(page, (limit + 1) * page);
    CUdeviceptr pointer;
    for (size_t i = 0; i <= limit; i++)
        OK(cuMemHostRegister(memset(pages + i * page, 0, page), page, CU_MEMHOSTREGISTER_PORTABLE));
    OK(cuMemHostGetDevicePointer(&pointer, pages + limit * page, 0));
    OK(cuCtxPushCurrent(other.context));
    FAILS(cuMemHostGetDevicePointer(&pointer, pages + limit * page, 0), NOT_SUPPORTED);
    OK(cuMemHostGetDevicePointer(&pointer, pages + (limit - 1) * page, 0));
    OK(cuCtxDestroy(other.context));
    for (size_t i = 0; i <= limit; i++)
        OK(cuMemHostUnregister(pages + i * page));
    free(pages);
}

static void each_device_has_its_own_primary_context(void **state)
{
    (void)state;
    if (device_count() < 2)
        skip();
    CUcontext primaries[2];
    CUdeviceptr words[2];
    for (CUdevice device = 0; device < 2; device++) {
        CUdevice found = -1;
        OK(cuDevicePrimaryCtxRetain(&primaries[device], device));
        OK(cuCtxPushCurrent(primaries[device]));
        words[device] = new_words(1, 7);
        OK(cuCtxGetDevice(&found));
        OK(cuCtxPopCurrent(NULL));
        EQUAL(found, device);
    }
    CUmemoryPool pool;
    CUdeviceptr lent;
    int can = -1, ordinal = -1;
    OK(cuDeviceGetDefaultMemPool(&pool, 1));
    OK(cuMemAllocFromPoolAsync(&lent, 4, pool, NULL));
    OK(cuPointerGetAttribute(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, lent));
    OK(cuMemFreeAsync(lent, NULL));
    EQUAL(ordinal, 1);
    OK(cuDeviceCanAccessPeer(&can, 0, 1));
    EQUAL(cuCtxEnablePeerAccess(primaries[1], 0), can ? CUDA_SUCCESS : CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    OK(cuDevicePrimaryCtxReset(0));
    EQUAL(read_word(words[1]), 7);
    OK(cuDevicePrimaryCtxRelease(0) | cuDevicePrimaryCtxRelease(1));
}

enum {
    UUID_TEXT = 41
};

static void uuid_of(CUdevice device, char text[UUID_TEXT])
{
    CUuuid uuid;
    OK(cuDeviceGetUuid(&uuid, device));
    text += sprintf(text, "GPU");
    for (int i = 0; i < 16; i++)
        text += sprintf(text, "%s%02x", 0x551 >> i & 1 ? "-" : "", (unsigned char)uuid.bytes[i]);
}

int describe_devices(void)
{
    char text[UUID_TEXT];
    CUresult result = cuInit(0);
    for (CUdevice device = 0; !result && device < device_count(); device++) {
        uuid_of(device, text);
        printf("%s,", text);
    }
    return (int)result;
}

// `seen` has the ordinals of the devices that a new process must find.
static void expect_visible(const char *list, const char *seen, CUresult result)
{
    char expected[256] = "", found[256] = "", text[UUID_TEXT];
    for (size_t at = 0; *seen; seen++) {
        uuid_of(*seen - '0', text);
        at += (size_t)sprintf(expected + at, "%s,", text);
    }
    int ends[2], status = -1;
    EQUAL(pipe(ends), 0);
    pid_t child = fork();
    if (!child && dup2(ends[1], STDOUT_FILENO) >= 0 && !setenv("CUDA_VISIBLE_DEVICES", list, true))
        execl("/proc/self/exe", "test_api", ptx_path, "--describe", NULL);
    if (!child)
        _exit(127);
    close(ends[1]);
    EQUAL(waitpid(child, &status, 0), child);
    EQUAL(read(ends[0], found, sizeof found - 1), strlen(expected));
    close(ends[0]);
    EQUAL(WEXITSTATUS(status), result);
    assert_string_equal(found, expected);
}

static void the_visible_devices_can_be_chosen(void **state)
{
    (void)state;
    if (getenv("CUDA_VISIBLE_DEVICES"))
        skip();
    char last[UUID_TEXT];
    uuid_of(device_count() > 1, last);
    expect_visible(last, device_count() > 1 ? "1" : "0", CUDA_SUCCESS);
    expect_visible("0,-1,1", "0", CUDA_SUCCESS);
    expect_visible("", "", CUDA_ERROR_NO_DEVICE);
    if (device_count() > 1)
        expect_visible("1,0", "10", CUDA_SUCCESS);
}

static void a_bus_id_names_one_device(void **state)
{
    (void)state;
    for (CUdevice device = 0, found = -1; device < device_count(); device++) {
        char text[32];
        OK(cuDeviceGetPCIBusId(text, sizeof text, device));
        OK(cuDeviceGetByPCIBusId(&found, text));
        EQUAL(found, device);
    }
}

int test_devices(void)
{
    const struct CMUnitTest devices[] = {
        API_TEST(copies_and_events_cross),
        API_TEST(a_whole_context_can_lead_or_wait),
        API_TEST(a_graph_runs_in_another_contexts_stream),
        API_TEST(host_memory_serves_every_context),
        API_TEST(only_so_many_segments_serve_other_contexts),
        API_TEST(each_device_has_its_own_primary_context),
        API_TEST(the_visible_devices_can_be_chosen),
        API_TEST(a_bus_id_names_one_device),
    };
    return cmocka_run_group_tests(devices, NULL, NULL);
}
