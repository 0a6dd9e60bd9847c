#include <dlfcn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/host/api.h"

static void *look_up(const char *name, int version, cuuint64_t flags, CUdriverProcAddressQueryResult expected)
{
    void *function = &function;
    CUdriverProcAddressQueryResult status = 99;
    OK(cuGetProcAddress(name, &function, version, flags, &status));
    EQUAL(status, expected);
    return function;
}

static void functions_are_found_by_name_version_and_flag(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        int version;
        unsigned flags;
        const char *export;
    } rows[] = {
        {"cuMemAlloc", 3020, 0, "cuMemAlloc_v2"},
        {"cuMemAlloc", 13000, 2, "cuMemAlloc_v2"},
        {"cuMemcpyHtoD", 7000, 1, "cuMemcpyHtoD_v2"},
        {"cuMemcpyHtoD", 7000, 2, "cuMemcpyHtoD_v2_ptds"},
        {"cuLaunchKernel", 12000, 2, "cuLaunchKernel_ptsz"},
        {"cuCtxSynchronize", 12090, 0, "cuCtxSynchronize"},
        {"cuCtxSynchronize", 13000, 0, "cuCtxSynchronize_v2"},
        {"cuArray3DCreate", 13000, 0, "cuArray3DCreate_v2"},
        {"cuWaitExternalSemaphoresAsync", 13000, 0, "cuWaitExternalSemaphoresAsync"},
    };
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        void *found = look_up(rows[i].name, rows[i].version, rows[i].flags, CU_GET_PROC_ADDRESS_SUCCESS);
        // NVIDIA's driver need not give the exported address.
        if (on_telewarp())
            EQUAL(found, dlsym(RTLD_DEFAULT, rows[i].export));
    }
    EQUAL(look_up("cuNoSuchCall", 13000, 0, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND), NULL);
    EQUAL(look_up("cuLaunchKernelEx", 11000, 0, CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT), NULL);
    if (on_telewarp())
        FAILS(cuCheckpointProcessLock(0, NULL), NOT_SUPPORTED);
}

static void errors_have_names(void **state)
{
    (void)state;
    const char *text = "";
    OK(cuGetErrorName(CUDA_ERROR_INVALID_PTX, &text));
    EQUAL(strcmp(text, "CUDA_ERROR_INVALID_PTX"), 0);
    OK(cuGetErrorString(CUDA_ERROR_OUT_OF_MEMORY, &text));
    EQUAL(strcmp(text, "out of memory"), 0);
    FAILS(cuGetErrorName((CUresult)998, &text), INVALID_VALUE);
    EQUAL(text, NULL);
}

static void devices_describe_themselves(void **state)
{
    (void)state;
    int count, value;
    CUdevice device;
    OK(cuDeviceGetCount(&count));
    FAILS(cuDeviceGet(&device, count), INVALID_DEVICE);
    FAILS(cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_WARP_SIZE, -1), INVALID_DEVICE);
    FAILS(cuDeviceGetAttribute(&value, (CUdevice_attribute)9999, 0), INVALID_VALUE);
    OK(cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_WARP_SIZE, 0));
    EQUAL(value, 32);
    OK(cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0));
    EQUAL(on_telewarp() ? value == 8 : value >= 8, true);
    char text[32];
    OK(cuDeviceGetName(text, sizeof text, 0));
    EQUAL(strlen(text) > 0, true);
    OK(cuDeviceGetPCIBusId(text, sizeof text, 0));
    OK(cuDeviceGetByPCIBusId(&device, text));
    EQUAL(device, 0);
}

static void each_thread_has_a_stack_of_contexts(void **state)
{
    (void)state;
    CUcontext other, found;
    CUdeviceptr pointer;
    OK(cuCtxCreate(&other, NULL, CU_CTX_SCHED_BLOCKING_SYNC, 0));
    OK(cuCtxGetCurrent(&found));
    EQUAL(found, other);
    FAILS(launch_step(step, NULL, new_words(1, 0), 0), INVALID_HANDLE);
    OK(cuCtxDestroy(other));
    OK(cuCtxPopCurrent(&found));
    EQUAL(found, context);
    FAILS(cuCtxPopCurrent(&found), INVALID_CONTEXT);
    FAILS(cuMemAlloc(&pointer, 4), INVALID_CONTEXT);
    FAILS(cuCtxSynchronize(), INVALID_CONTEXT);
    OK(cuCtxPushCurrent(context));
    OK(cuCtxSynchronize());
}

static void the_primary_context_is_counted_and_can_be_reset(void **state)
{
    (void)state;
    CUcontext primary, again;
    unsigned flags;
    int active;
    OK(cuDevicePrimaryCtxRetain(&primary, 0));
    OK(cuCtxPushCurrent(primary));
    CUdeviceptr word = new_words(1, 5);
    OK(cuDevicePrimaryCtxReset(0));
    OK(cuDevicePrimaryCtxGetState(0, &flags, &active));
    EQUAL(active, 0);
    FAILS(cuMemAlloc(&word, 4), CONTEXT_IS_DESTROYED);
    OK(cuDevicePrimaryCtxRetain(&again, 0));
    EQUAL(again, primary);
    EQUAL(read_word(new_words(1, 6)), 6);
    OK(cuCtxPopCurrent(NULL));
    for (int left = 1; left >= 0; left--) {
        OK(cuDevicePrimaryCtxRelease(0));
        OK(cuDevicePrimaryCtxGetState(0, &flags, &active));
        EQUAL(active, left);
    }
    FAILS(cuDevicePrimaryCtxRelease(0), INVALID_CONTEXT);
}

static void limits_are_kept(void **state)
{
    (void)state;
    size_t value;
    OK(cuCtxGetLimit(&value, CU_LIMIT_STACK_SIZE));
    EQUAL(value, 1024);
    OK(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 4096));
    OK(cuCtxGetLimit(&value, CU_LIMIT_STACK_SIZE));
    EQUAL(value, 4096);
    FAILS(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, (size_t)1 << 30), INVALID_VALUE);
    FAILS(cuCtxGetLimit(&value, (CUlimit)99), INVALID_VALUE);
}

static void a_forked_child_leaves_the_parent_alone(void **state)
{
    (void)state;
    CUdeviceptr word = new_words(1, 1);
    OK(launch_step(step, NULL, word, 1));
    pid_t child = fork();
    if (!child)
        _exit(cuMemAlloc(&word, 4) != CUDA_ERROR_NOT_INITIALIZED || cuInit(0) != CUDA_ERROR_NOT_INITIALIZED);
    int status;
    EQUAL(waitpid(child, &status, 0), child);
    EQUAL(status, 0);
    OK(launch_step(step, NULL, word, 1));
    EQUAL(read_word(word), 13);
}

int test_contexts(void)
{
    const struct CMUnitTest contexts[] = {
        API_TEST(functions_are_found_by_name_version_and_flag),
        API_TEST(errors_have_names),
        API_TEST(devices_describe_themselves),
        API_TEST(each_thread_has_a_stack_of_contexts),
        API_TEST(the_primary_context_is_counted_and_can_be_reset),
        API_TEST(limits_are_kept),
        API_TEST(a_forked_child_leaves_the_parent_alone),
    };
    return cmocka_run_group_tests(contexts, NULL, NULL);
}
