#include "tests/host/api.h"

#include <stdio.h>
#include <stdlib.h>

CUcontext context;
CUmodule module;
CUfunction step;
char ptx[8192];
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

CUresult launch_step(CUfunction function, CUstream stream, CUdeviceptr word, unsigned addend)
{
    return cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&addend, &word}, NULL);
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
    FILE *file = argc == 2 ? fopen(argv[1], "r") : NULL;
    if (!file || !fread(ptx, 1, sizeof ptx - 1, file) || fclose(file)) {
        fputs("Usage: test_api kernels.ptx\n", stderr);
        return 2;
    }
    int number;
    FAILS(cuDeviceGetCount(&number), NOT_INITIALIZED);
    OK(cuDriverGetVersion(&number));
    OK(cuInit(0));
    int failed = failures;
    failed += test_contexts();
    failed += test_memory();
    failed += test_streams();
    return failed + test_code() != 0;
}
