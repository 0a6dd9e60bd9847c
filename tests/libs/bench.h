// What the libraries' benchmarks share.
#ifndef TW_TESTS_LIBS_BENCH_H
#define TW_TESTS_LIBS_BENCH_H

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "client_libs/base/driver.h"
#include "common/clock.h"
#include "common/util.h"

CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t size);
CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size);
CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t size);

static inline void must(int status, const char *what)
{
    if (status) {
        fprintf(stderr, "%s gave %d\n", what, status);
        exit(1);
    }
}
#define MUST(call) must((int)(call), #call)

static inline void start_cuda(void)
{
    CUcontext context;
    MUST(cuInit(0));
    MUST(cuDevicePrimaryCtxRetain(&context, 0));
    MUST(cuCtxSetCurrent(context));
}

// Ordinary numbers, as floats of any width. Zeros would let a GPU run faster than it does on real data.
static inline CUdeviceptr noisy_memory(size_t bytes)
{
    static uint16_t block[1 << 19];
    uint32_t state = 1;
    for (size_t i = 0; i < TW_COUNT(block); i++)
        block[i] = (uint16_t)(((state = state * 1664525 + 1013904223) >> 16 & 0x83FF) | 0x3800);
    CUdeviceptr memory;
    MUST(cuMemAlloc_v2(&memory, bytes));
    MUST(cuMemcpyHtoD_v2(memory, block, sizeof block));
    for (size_t done = sizeof block; done < bytes; done *= 2)
        MUST(cuMemcpyDtoD_v2(memory + done, memory, TW_MIN(done, bytes - done)));
    return memory;
}

static inline double round_of(void (*work)(const void *), const void *argument, int calls)
{
    const uint64_t start = tw_now();
    for (int i = 0; i < calls; i++)
        work(argument);
    MUST(cuStreamSynchronize(NULL));
    return (double)(tw_now() - start) / 1e3 / calls;
}

// The time of one call among many that follow each other, by the host's clock: the best of three rounds of
// about 2 ms.
static inline double microseconds_of(void (*work)(const void *), const void *argument)
{
    round_of(work, argument, 1);
    double best = round_of(work, argument, 1);
    for (int round = 0; round < 3 && best < 20000; round++)
        best = fmin(best, round_of(work, argument, (int)(2000 / best) + 1));
    return best;
}

#endif
