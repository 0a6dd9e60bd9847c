// Priorities, and the attributes of streams, nodes, launches, pointers and devices.
#include "tests/host/api.h"

#define ID(name) CU_LAUNCH_ATTRIBUTE_##name

static int priority_of(CUstream stream)
{
    int priority = 99;
    CUstreamAttrValue value = {.priority = 98};
    OK(cuStreamGetPriority(stream, &priority));
    OK(cuStreamGetAttribute(stream, ID(PRIORITY), &value));
    EQUAL(value.priority, priority);
    return priority;
}

static CUstream with_priority(int priority)
{
    CUstream stream = NULL;
    OK(cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, priority));
    return stream;
}

static void priorities_are_clamped_and_kept(void **state)
{
    (void)state;
    int least = 1, greatest = 1;
    OK(cuCtxGetStreamPriorityRange(&least, &greatest));
    EQUAL(least == 0 && greatest < -1 && attribute(CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED), true);
    EQUAL(priority_of(NULL), 0);
    EQUAL(priority_of(with_priority(-1)), -1);
    EQUAL(priority_of(with_priority(-100)), greatest);
    EQUAL(priority_of(with_priority(100)), least);
}

// CUDA promises no order.
static void urgent_work_is_released_first(void **state)
{
    (void)state;
    if (!on_telewarp())
        skip();
    CUstream leader = new_stream(CU_STREAM_NON_BLOCKING);
    CUevent start = new_event(0), ends[3];
    CUdeviceptr words = new_words(3 << 16, 0);
    sem_t gate;
    hold(leader, &gate);
    OK(cuEventRecord(start, leader));
    for (size_t i = 0; i < 3; i++) {
        CUstream stream = with_priority(i == 1 ? -2 : 0);
        OK(cuStreamWaitEvent(stream, start, 0));
        OK(cuMemsetD32Async(words + (i << 18), 1, 1 << 16, stream));
        OK(cuEventRecord(ends[i] = new_event(0), stream));
    }
    sem_post(&gate);
    OK(cuCtxSynchronize());
    for (size_t i = 0; i < 3; i += 2) {
        float later = -1;
        OK(cuEventElapsedTime(&later, ends[1], ends[i]));
        EQUAL(later > 0, true);
    }
}

static void streams_keep_their_attributes(void **state)
{
    (void)state;
    CUstream stream = new_stream(0), copy = new_stream(0);
    CUstreamAttrValue value = {0},
                      window = {.accessPolicyWindow = {(void *)new_words(1, 0), .hitRatio = 0.5F}};
    OK(cuStreamGetAttribute(stream, ID(SYNCHRONIZATION_POLICY), &value));
    EQUAL((int)value.syncPolicy, -1);
    OK(cuStreamSetAttribute(stream, ID(SYNCHRONIZATION_POLICY),
                            &(CUstreamAttrValue){.syncPolicy = CU_SYNC_POLICY_YIELD}));
    OK(cuStreamSetAttribute(stream, ID(ACCESS_POLICY_WINDOW), &window));
    OK(cuStreamSetAttribute(stream, ID(PRIORITY), &(CUstreamAttrValue){.priority = -1}));
    EQUAL(priority_of(stream), -1);
    OK(cuStreamCopyAttributes(copy, stream));
    EQUAL(priority_of(copy), -1);
    OK(cuStreamGetAttribute(copy, ID(SYNCHRONIZATION_POLICY), &value));
    EQUAL(value.syncPolicy, CU_SYNC_POLICY_YIELD);
    OK(cuStreamGetAttribute(copy, ID(ACCESS_POLICY_WINDOW), &value));
    EQUAL(value.accessPolicyWindow.base_ptr, window.accessPolicyWindow.base_ptr);
    FAILS(cuStreamGetAttribute(stream, ID(COOPERATIVE), &value), INVALID_VALUE);
    FAILS(cuStreamSetAttribute(stream, (CUstreamAttrID)99, &value), INVALID_VALUE);
    FAILS(cuStreamSetAttribute(stream, ID(SYNCHRONIZATION_POLICY), &(CUstreamAttrValue){.syncPolicy = 9}),
          INVALID_VALUE);
    OK(cuCtxResetPersistingL2Cache());
    CUgreenCtx green = (CUgreenCtx)&green;
    OK(cuStreamGetGreenCtx(stream, &green));
    EQUAL(green, NULL);
}

static CUresult launch_with(CUstream stream, CUdeviceptr word, CUlaunchAttribute given)
{
    CUlaunchConfig config = {1, 1, 1, 1, 1, 1, 0, stream, &given, 1};
    return cuLaunchKernelEx(&config, step, (void *[]){&(unsigned){1}, &word}, NULL);
}

static void captured_kernels_have_their_streams_priority(void **state)
{
    (void)state;
    CUstream stream = with_priority(-1);
    CUdeviceptr word = new_words(1, 0);
    CUgraph graph = NULL;
    CUgraphNode nodes[2] = {0};
    CUkernelNodeAttrValue value;
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(launch_with(stream, word, (CUlaunchAttribute){.id = ID(IGNORE)}));
    OK(launch_with(stream, word, (CUlaunchAttribute){ID(PRIORITY), .value.priority = -2}));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphGetNodes(graph, nodes, &(size_t){2}));
    for (int i = 0; i < 2; i++) {
        OK(cuGraphKernelNodeGetAttribute(nodes[i], ID(PRIORITY), &value));
        EQUAL(value.priority, -1 - i);
    }
    OK(cuGraphKernelNodeCopyAttributes(nodes[0], nodes[1]));
    OK(cuGraphKernelNodeGetAttribute(nodes[0], ID(PRIORITY), &value));
    EQUAL(value.priority, -2);
    FAILS(cuGraphKernelNodeGetAttribute(nodes[0], ID(SYNCHRONIZATION_POLICY), &value), INVALID_VALUE);
    FAILS(cuGraphKernelNodeSetAttribute(nodes[0], (CUkernelNodeAttrID)99, &value), INVALID_VALUE);
    OK(cuGraphDestroy(graph));
}

static void a_launch_can_record_an_event(void **state)
{
    (void)state;
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING), other = new_stream(CU_STREAM_NON_BLOCKING);
    CUdeviceptr word = new_words(1, 1);
    CUevent event = new_event(CU_EVENT_DISABLE_TIMING);
    CUlaunchAttribute given = {ID(LAUNCH_COMPLETION_EVENT), .value.launchCompletionEvent = {event, 0}};
    sem_t gate;
    OK(launch_with(stream, word,
                   (CUlaunchAttribute){ID(PROGRAMMATIC_STREAM_SERIALIZATION), .value.cooperative = 1}));
    hold(stream, &gate);
    OK(launch_with(stream, word, given));
    OK(cuStreamWaitEvent(other, event, 0));
    FAILS(cuStreamQuery(other), NOT_READY);
    sem_post(&gate);
    OK(cuCtxSynchronize());
    given.value.launchCompletionEvent.event = new_event(0);
    FAILS(launch_with(stream, word, given), NOT_SUPPORTED);
    FAILS(launch_with(stream, word, (CUlaunchAttribute){.id = (CUlaunchAttributeID)99}), INVALID_VALUE);
    EQUAL(read_word(word), 13);
}

static void a_pointer_can_ask_for_waiting_copies(void **state)
{
    (void)state;
    CUdeviceptr words = new_words(1 << 22, 0);
    unsigned value = 1, found = 0;
    OK(cuPointerSetAttribute(&value, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, words + 8));
    OK(cuPointerGetAttribute(&found, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, words));
    EQUAL(found, 1);
    OK(cuMemsetD32(words, 1, 1 << 22));
    OK(cuStreamQuery(NULL));
    OK(cuMemcpyDtoD(words, words + (1 << 23), 1 << 23));
    OK(cuStreamQuery(NULL));
    FAILS(cuPointerSetAttribute(&value, CU_POINTER_ATTRIBUTE_IS_MANAGED, words), INVALID_VALUE);
    FAILS(cuPointerSetAttribute(&value, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, (CUdeviceptr)&value),
          INVALID_VALUE);
}

static CUresult launch_shape(CUfunction function, CUdeviceptr words, const unsigned shape[7])
{
    return cuLaunchKernel(function, shape[3], shape[4], shape[5], shape[0], shape[1], shape[2], shape[6],
                          NULL, (void *[]){&(unsigned){0}, &words}, NULL);
}

static void the_limits_of_launches_are_exact(void **state)
{
    (void)state;
    CUdeviceptr words = new_words(1024, 0);
    int most_shared = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    FAILS(cuFuncSetAttribute(step, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most_shared + 1),
          INVALID_VALUE);
    OK(cuFuncSetAttribute(step, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most_shared));
    for (unsigned axis = 0; axis < 7; axis++) {
        unsigned shape[7] = {1, 1, 1, 1, 1, 1, 0};
        shape[axis] =
            (unsigned)(axis == 6 ? most_shared : attribute(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X + axis));
        // The widest grid would take too long.
        if (axis != 3)
            OK(launch_shape(step, words, shape));
        shape[axis]++;
        FAILS(launch_shape(step, words, shape), INVALID_VALUE);
    }
    OK(cuCtxSynchronize());
}

static void the_limits_of_arrays_are_exact(void **state)
{
    (void)state;
#define MOST(name) CU_DEVICE_ATTRIBUTE_MAXIMUM_##name
    static const struct {
        CUdevice_attribute limit;
        unsigned axis, flags;
        size_t sides[3];
    } rows[] = {
        {MOST(TEXTURE1D_WIDTH), 0, 0, {1, 0, 0}},
        {MOST(TEXTURE2D_WIDTH), 0, 0, {1, 1, 0}},
        {MOST(TEXTURE2D_HEIGHT), 1, 0, {1, 1, 0}},
        {MOST(TEXTURE3D_WIDTH), 0, 0, {1, 1, 1}},
        {MOST(TEXTURE3D_DEPTH_ALTERNATE), 2, 0, {1, 1, 1}},
        {MOST(TEXTURE2D_LAYERED_LAYERS), 2, CUDA_ARRAY3D_LAYERED, {1, 1, 1}},
        {MOST(TEXTURE2D_GATHER_WIDTH), 0, CUDA_ARRAY3D_TEXTURE_GATHER, {1, 1, 0}},
        {MOST(SURFACE1D_WIDTH), 0, CUDA_ARRAY3D_SURFACE_LDST, {1, 0, 0}},
    };
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        for (size_t beyond = 0; beyond <= 1; beyond++) {
            size_t sides[3] = {rows[i].sides[0], rows[i].sides[1], rows[i].sides[2]};
            sides[rows[i].axis] = (size_t)attribute(rows[i].limit) + beyond;
            CUDA_ARRAY3D_DESCRIPTOR shape = {sides[0], sides[1],     sides[2], CU_AD_FORMAT_UNSIGNED_INT8,
                                             1,        rows[i].flags};
            EQUAL(100 * i + cuArray3DCreate(&(CUarray){NULL}, &shape),
                  100 * i + (beyond ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS));
        }
    }
}

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
static void older_calls_work(void **state)
{
    (void)state;
    CUdevprop properties = {0};
    OK(cuDeviceGetProperties(&properties, 0));
    EQUAL(properties.maxGridSize[2], attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z));
    EQUAL(properties.textureAlign, attribute(CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT));
    int is_supported = -1;
    OK(cuDeviceGetExecAffinitySupport(&is_supported, CU_EXEC_AFFINITY_TYPE_SM_COUNT, 0));
    EQUAL(is_supported, 0);
    CUcontext other, found;
    OK(cuCtxCreate(&other, NULL, 0, 0));
    OK(cuCtxAttach(&found, 0));
    for (int left = 1; left >= 0; left--) {
        OK(cuCtxDetach(other));
        OK(cuCtxGetCurrent(&found));
        EQUAL(found, left ? other : context);
    }
}

int test_attributes(void)
{
    const struct CMUnitTest attributes[] = {
        API_TEST(priorities_are_clamped_and_kept),
        API_TEST(urgent_work_is_released_first),
        API_TEST(streams_keep_their_attributes),
        API_TEST(captured_kernels_have_their_streams_priority),
        API_TEST(a_launch_can_record_an_event),
        API_TEST(a_pointer_can_ask_for_waiting_copies),
        API_TEST(the_limits_of_launches_are_exact),
        API_TEST(the_limits_of_arrays_are_exact),
        API_TEST(older_calls_work),
    };
    return cmocka_run_group_tests(attributes, NULL, NULL);
}
