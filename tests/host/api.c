#include "tests/host/api.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

CUcontext context;
CUmodule module;
CUfunction step;
char ptx[8192];
const char *ptx_path;
static _Atomic int failures;

void check_equal(long long value, long long expected, const char *text, const char *file, int line)
{
    if (value == expected)
        return;
    fprintf(stderr, "%s:%d: %s is %lld, not %lld\n", file, line, text, value, expected);
    failures++;
}

bool on_telewarp(void)
{
    return getenv("TELEWARP_SERVER");
}

CUdeviceptr new_words(size_t count, unsigned value)
{
    CUdeviceptr words = 0;
    OK(cuMemAlloc(&words, 4 * count));
    OK(cuMemsetD32(words, value, count));
    OK(cuCtxSynchronize());
    return words;
}

unsigned read_word(CUdeviceptr pointer)
{
    unsigned word = 0;
    OK(cuMemcpyDtoH(&word, pointer, sizeof word));
    return word;
}

int attribute(CUdevice_attribute which)
{
    int value = 0;
    OK(cuDeviceGetAttribute(&value, which, 0));
    return value;
}

CUstream new_stream(unsigned flags)
{
    CUstream stream = NULL;
    OK(cuStreamCreate(&stream, flags));
    return stream;
}

CUevent new_event(unsigned flags)
{
    CUevent event = NULL;
    OK(cuEventCreate(&event, flags));
    return event;
}

void double_word(void *word)
{
    *(unsigned *)word *= 2;
}

void open_gate(void *gate)
{
    sem_post(gate);
}

// It gives up in the end, so that a call which wrongly waits for it fails the test instead of hanging it.
static void wait_for(void *gate)
{
    EQUAL(sem_timedwait(gate, &(struct timespec){.tv_sec = time(NULL) + (on_telewarp() ? 60 : 2)}), 0);
}

void hold(CUstream stream, sem_t *gate)
{
    sem_init(gate, 0, 0);
    OK(cuLaunchHostFunc(stream, wait_for, gate));
}

CUresult launch_step(CUfunction function, CUstream stream, CUdeviceptr word, unsigned addend)
{
    return cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&addend, &word}, NULL);
}

CUgraph new_graph(void)
{
    CUgraph graph = NULL;
    OK(cuGraphCreate(&graph, 0));
    return graph;
}

CUgraphNode add_step(CUgraph graph, CUgraphNode before, CUdeviceptr word, unsigned addend)
{
    CUgraphNode node = NULL;
    OK(cuGraphAddKernelNode(&node, graph, before ? &before : NULL, before != NULL, STEP(word, addend)));
    return node;
}

CUgraphExec instantiate(CUgraph graph)
{
    CUgraphExec executable = NULL;
    assert_int_equal(cuGraphInstantiate(&executable, graph, 0), CUDA_SUCCESS);
    return executable;
}

unsigned run_from_one(CUgraphExec executable, CUdeviceptr word)
{
    OK(cuMemsetD32(word, 1, 1));
    OK(cuGraphLaunch(executable, NULL));
    return read_word(word);
}

int open_context(void **state)
{
    (void)state;
    failures = 0;
    return cuCtxCreate(&context, NULL, 0, 0) || cuModuleLoadData(&module, ptx) ||
           cuModuleGetFunction(&step, module, "step");
}

int close_context(void **state)
{
    (void)state;
    OK(cuCtxDestroy(context));
    return failures;
}

int main(int argc, char **argv)
{
    FILE *file = argc == 2 || argc == 3 ? fopen(argv[1], "r") : NULL;
    if (!file || !fread(ptx, 1, sizeof ptx - 1, file) || fclose(file)) {
        fputs("Usage: test_api kernels.ptx [GROUP]\n", stderr);
        return 2;
    }
    ptx_path = argv[1];
    if (argc == 3 && !strcmp(argv[2], "--describe"))
        return describe_devices();
    if (argc == 3 && !strcmp(argv[2], "--import"))
        return use_shared();
    int number;
    FAILS(cuDeviceGetCount(&number), NOT_INITIALIZED);
    OK(cuDriverGetVersion(&number));
    OK(cuInit(0));
    const struct {
        const char *name;
        int (*run)(void);
    } groups[] = {
        {"contexts", test_contexts},       {"memory", test_memory},
        {"streams", test_streams},         {"order", test_order},
        {"host_memory", test_host_memory}, {"pools", test_pools},
        {"linker", test_linker},           {"graphs", test_graphs},
        {"capture", test_capture},         {"code", test_code},
        {"virtual", test_virtual_memory},  {"lifetimes", test_lifetimes},
        {"devices", test_devices},         {"ipc", test_ipc},
        {"attributes", test_attributes},   {"conditionals", test_conditionals},
    };
    int failed = failures, ran = 0;
    for (size_t i = 0; i < sizeof groups / sizeof *groups; i++) {
        if (argc == 2 || !strcmp(argv[2], groups[i].name)) {
            failed += groups[i].run();
            ran++;
        }
    }
    return failed || !ran;
}
