// What is left after a reset, an unload or a fork.
#include <sys/wait.h>
#include <unistd.h>

#include "tests/host/api.h"

// *extra += 100; shared += ++own
static const char variables_ptx[] = ".version 7.0\n.target sm_75\n.address_size 64\n"
                                    ".visible .global .attribute(.managed) .align 4 .u32 shared = 40;\n"
                                    ".visible .global .attribute(.managed) .align 4 .u32 spare[20000];\n"
                                    ".visible .global .align 4 .u32 own = 1;\n"
                                    ".visible .entry add(.param .u64 extra) {\n"
                                    ".reg .b32 %r; .reg .b64 %d; ld.param.u64 %d, [extra];\n"
                                    "red.global.add.u32 [%d], 100;\n"
                                    "atom.global.add.u32 %r, [own], 1; add.u32 %r, %r, 1;\n"
                                    "red.global.add.u32 [shared], %r; ret; }\n";

static void add_once(CUlibrary library, CUdeviceptr extra)
{
    CUkernel add = NULL;
    OK(cuLibraryGetKernel(&add, library, "add"));
    OK(cuLaunchKernel((CUfunction)add, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&extra}, NULL));
    OK(cuCtxSynchronize());
}

static unsigned *managed(CUlibrary library, const char *name)
{
    CUdeviceptr pointer = 0;
    assert_int_equal(cuLibraryGetManaged(&pointer, NULL, library, name), CUDA_SUCCESS);
    return (unsigned *)pointer;
}

static CUlibrary load_variables(void)
{
    CUlibrary library = NULL;
    OK(cuLibraryLoadData(&library, variables_ptx, NULL, NULL, 0, NULL, NULL, 0));
    return library;
}

static void contexts_share_managed_variables_and_no_others(void **state)
{
    (void)state;
    CUlibrary library = load_variables();
    unsigned *shared = managed(library, "shared"), *last = managed(library, "spare") + 19999;
    CUdeviceptr pointer;
    FAILS(cuLibraryGetManaged(&pointer, NULL, library, "own"), NOT_FOUND);
    add_once(library, (CUdeviceptr)last);
    add_once(library, (CUdeviceptr)last);
    CUcontext other;
    OK(cuCtxCreate(&other, NULL, 0, 0));
    add_once(library, (CUdeviceptr)last);
    EQUAL(managed(library, "shared"), shared);
    OK(cuCtxDestroy(other));
    EQUAL(*shared, 40 + 2 + 3 + 2);
    EQUAL(*last, 300);
    OK(cuLibraryUnload(library));
}

static void managed_variables_outlive_their_first_context(void **state)
{
    (void)state;
    CUlibrary library = load_variables();
    unsigned *shared = managed(library, "shared"), *spare = managed(library, "spare");
    for (unsigned round = 1; round <= 2; round++) {
        add_once(library, (CUdeviceptr)spare);
        OK(cuCtxDestroy(context));
        OK(cuCtxCreate(&context, NULL, 0, 0));
        assert_ptr_equal(managed(library, "shared"), shared);
        EQUAL(*shared, 40 + 2 * round);
        EQUAL(*spare, 100 * round);
    }
    unsigned is_managed = 0;
    OK(cuPointerGetAttribute(&is_managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, (CUdeviceptr)spare));
    EQUAL(is_managed, 1);
    OK(cuMemPrefetchAsync((CUdeviceptr)spare, 4, (CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE, 0}, 0, NULL));
    OK(cuMemsetD32((CUdeviceptr)spare, 7, 1));
    EQUAL(read_word((CUdeviceptr)spare), 7);
    FAILS(cuMemFree((CUdeviceptr)spare), INVALID_VALUE);
    OK(cuLibraryUnload(library));
}

// NVIDIA's driver frees these objects, so there such a use is undefined.
static void handles_are_refused_after_their_context(void **state)
{
    (void)state;
    if (!on_telewarp())
        skip();
    CUmodule old_module = module;
    CUfunction count;
    CUarray array;
    CUstream stream = new_stream(0);
    CUevent event = new_event(0);
    CUgraph graph = new_graph();
    add_step(graph, NULL, new_words(1, 0), 1);
    CUgraphExec executable = instantiate(graph), another;
    OK(cuModuleGetFunction(&count, module, "count"));
    OK(cuArrayCreate(&array, &(CUDA_ARRAY_DESCRIPTOR){8, 8, CU_AD_FORMAT_FLOAT, 1}));
    OK(cuCtxDestroy(context));
    // New objects must not take the old ones' places: `count` would get a kernel that wants parameters.
    EQUAL(open_context(NULL), 0);
    for (int i = 0; i < 20; i++) {
        OK(cuModuleLoadData(&module, ptx));
        OK(cuModuleGetFunction(&step, module, "step"));
        EQUAL(new_stream(0) != stream && new_event(0) != event, true);
    }
    FAILS(cuLaunchKernel(count, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&count}, NULL), INVALID_HANDLE);
    FAILS(cuFuncGetAttribute(&(int){0}, CU_FUNC_ATTRIBUTE_NUM_REGS, count), INVALID_HANDLE);
    FAILS(cuModuleGetFunction(&count, old_module, "count"), INVALID_HANDLE);
    FAILS(cuModuleUnload(old_module), INVALID_HANDLE);
    FAILS(cuStreamSynchronize(stream), INVALID_HANDLE);
    FAILS(cuStreamDestroy(stream), INVALID_HANDLE);
    FAILS(cuEventRecord(event, NULL), INVALID_HANDLE);
    FAILS(cuArrayDestroy(array), INVALID_HANDLE);
    FAILS(cuGraphLaunch(executable, NULL), CONTEXT_IS_DESTROYED);
    FAILS(cuGraphInstantiate(&another, graph, 0), INVALID_VALUE);
    OK(cuGraphExecDestroy(executable) | cuGraphDestroy(graph));
    OK(cuCtxSynchronize());
}

static void a_graph_is_refused_after_its_module(void **state)
{
    (void)state;
    if (!on_telewarp())
        skip();
    CUdeviceptr word = new_words(1, 1);
    CUgraph graph = new_graph();
    add_step(graph, NULL, word, 1);
    CUgraphExec executable = instantiate(graph);
    CUmodule other;
    OK(cuModuleLoadData(&other, ptx));
    OK(cuModuleUnload(other));
    EQUAL(run_from_one(executable, word), 4);
    OK(cuModuleUnload(module));
    OK(cuModuleLoadData(&module, ptx));
    OK(cuModuleGetFunction(&step, module, "give_up"));
    FAILS(cuGraphLaunch(executable, NULL), INVALID_VALUE);
    OK(cuGraphExecDestroy(executable) | cuGraphDestroy(graph));
    EQUAL(read_word(word), 4);
}

static void mappings_can_be_undone_after_their_context(void **state)
{
    (void)state;
    if (!attribute(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED))
        skip();
    const size_t size = 2 << 20;
    CUmemAllocationProp wishes = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                  .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemGenericAllocationHandle pages = 0;
    CUdeviceptr pointer = 0;
    OK(cuMemAddressReserve(&pointer, size, 0, 0, 0) | cuMemCreate(&pages, size, &wishes, 0));
    OK(cuMemMap(pointer, size, 0, pages, 0));
    OK(cuCtxDestroy(context));
    OK(cuMemRelease(pages));
    OK(cuCtxCreate(&context, NULL, 0, 0));
    FAILS(cuMemAddressFree(pointer, size), INVALID_VALUE);
    OK(cuMemUnmap(pointer, size));
    OK(cuMemAddressFree(pointer, size));
    FAILS(cuMemAddressFree(pointer, size), INVALID_VALUE);
}

static void handles_are_reused_in_the_end(void **state)
{
    (void)state;
    CUevent start = new_event(0), end = new_event(0);
    for (int i = 0; i < 40000; i++) {
        OK(cuEventDestroy(end));
        end = new_event(0);
    }
    float time = -1;
    OK(cuEventRecord(start, NULL));
    OK(cuEventRecord(end, NULL));
    OK(cuEventSynchronize(end));
    OK(cuEventElapsedTime(&time, start, end));
    EQUAL(time >= 0, true);
}

static void a_child_that_ends_leaves_held_work_alone(void **state)
{
    (void)state;
    CUdeviceptr word = new_words(1, 1);
    sem_t gate;
    OK(launch_step(step, NULL, word, 1));
    hold(NULL, &gate);
    OK(launch_step(step, NULL, word, 1));
    for (int executes = 0; executes <= 1; executes++) {
        pid_t child = fork();
        if (!child && executes)
            _exit(execlp("true", "true", NULL));
        if (!child)
            _exit(!cuCtxSynchronize() || !cuCtxDestroy(context) || !cuDevicePrimaryCtxReset(0));
        int status = 1;
        EQUAL(waitpid(child, &status, 0), child);
        EQUAL(status, 0);
    }
    sem_post(&gate);
    EQUAL(read_word(word), 13);
}

int test_lifetimes(void)
{
    const struct CMUnitTest lifetimes[] = {
        API_TEST(contexts_share_managed_variables_and_no_others),
        API_TEST(handles_are_refused_after_their_context),
        API_TEST(a_graph_is_refused_after_its_module),
        API_TEST(mappings_can_be_undone_after_their_context),
        API_TEST(handles_are_reused_in_the_end),
        API_TEST(a_child_that_ends_leaves_held_work_alone),
        API_TEST(managed_variables_outlive_their_first_context),
    };
    return cmocka_run_group_tests(lifetimes, NULL, NULL);
}
