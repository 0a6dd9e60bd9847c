// Tests of the driver API. They are written against the toolkit's header, and pass on NVIDIA's driver too.
#ifndef TW_TESTS_HOST_API_H
#define TW_TESTS_HOST_API_H

#include <cuda.h>
#include <semaphore.h>
#include <stdbool.h>

#include "tests/host/unit.h"

// Fresh for each test.
extern CUcontext context;
extern CUmodule module;
extern CUfunction step;
extern char ptx[];
extern const char *ptx_path;

// These let a test go on after a failure, so that one run shows every difference from CUDA.
void check_equal(long long value, long long expected, const char *text, const char *file, int line);
#define EQUAL(value, expected) \
    check_equal((long long)(value), (long long)(expected), #value, __FILE__, __LINE__)
#define OK(call) EQUAL(call, CUDA_SUCCESS)
#define FAILS(call, error) EQUAL(call, CUDA_ERROR_##error)

bool on_telewarp(void);
CUdeviceptr new_words(size_t count, unsigned value);
unsigned read_word(CUdeviceptr pointer);
int attribute(CUdevice_attribute which);
CUstream new_stream(unsigned flags);
CUevent new_event(unsigned flags);
// Host functions.
void double_word(void *word);
void open_gate(void *gate);
// Queues a host function that waits until the gate is posted.
void hold(CUstream stream, sem_t *gate);
// Runs `step` on one word.
CUresult launch_step(CUfunction function, CUstream stream, CUdeviceptr word, unsigned addend);

CUgraph new_graph(void);
// The parameters of a node that runs `step` on one word.
#define STEP(word, addend)                                 \
    (&(CUDA_KERNEL_NODE_PARAMS){step, 1, 1, 1, 1, 1, 1, 0, \
                                .kernelParams = (void *[]){&(unsigned){addend}, &(CUdeviceptr){word}}})
// `before` may be NULL.
CUgraphNode add_step(CUgraph graph, CUgraphNode before, CUdeviceptr word, unsigned addend);
CUgraphExec instantiate(CUgraph graph);
// Sets the word to 1, launches, and gives the word.
unsigned run_from_one(CUgraphExec executable, CUdeviceptr word);

int open_context(void **state);
int close_context(void **state);
#define API_TEST(name) cmocka_unit_test_setup_teardown(name, open_context, close_context)

int test_contexts(void);
int test_memory(void);
int test_code(void);
int test_streams(void);
int test_order(void);
int test_host_memory(void);
int test_pools(void);
int test_linker(void);
int test_graphs(void);
int test_capture(void);
int test_virtual_memory(void);
int test_lifetimes(void);
int test_devices(void);
int test_attributes(void);
int test_conditionals(void);
// What test_devices runs in another process.
int describe_devices(void);
int test_ipc(void);
// What test_ipc runs in another process.
int use_shared(void);

#endif
