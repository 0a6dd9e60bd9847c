// A CUDA program that a test drives: it does what each line of its input names, and prints the CUresult.
#include <cuda.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static CUmodule module;
static CUdeviceptr words;

static CUresult start(const char *path)
{
    CUcontext context;
    CUresult result;
    if ((result = cuInit(0)) || (result = cuDevicePrimaryCtxRetain(&context, 0)) ||
        (result = cuCtxSetCurrent(context)) || (result = cuModuleLoad(&module, path)) ||
        (result = cuMemAlloc(&words, 64 << 20)))
        return result;
    return cuMemsetD32(words, 0, 1);
}

static CUresult launch(const char *name, void **parameters)
{
    CUfunction function;
    CUresult result = cuModuleGetFunction(&function, module, name);
    return result ? result : cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL);
}

static CUresult step(CUdeviceptr word)
{
    return launch("step", (void *[]){&(unsigned){0}, &word});
}

static void never_return(void *user)
{
    (void)user;
    for (;;)
        pause();
}

static CUresult obey(const char *order, const char *path)
{
    CUresult result = CUDA_SUCCESS;
    if (!strcmp(order, "start\n"))
        result = start(path);
    else if (!strcmp(order, "step\n"))
        result = step(words);
    else if (!strcmp(order, "wild\n"))
        result = step(words ^ (CUdeviceptr)1 << 60);
    else if (!strcmp(order, "spin\n"))
        result = launch("spin", (void *[]){&words});
    else if (!strcmp(order, "wait\n"))
        result = cuCtxSynchronize();
    else if (!strcmp(order, "poll\n"))
        while ((result = cuStreamQuery(NULL)) == CUDA_ERROR_NOT_READY) {
        }
    else if (!strcmp(order, "flood\n"))
        while (!(result = step(words))) {
        }
    else if (!strcmp(order, "hold\n"))
        result = cuLaunchHostFunc(NULL, never_return, NULL);
    else if (!strcmp(order, "release\n"))
        result = cuDevicePrimaryCtxRelease(0);
    else
        result = CUDA_ERROR_UNKNOWN;
    return result;
}

int main(int argc, char **argv)
{
    for (char order[32]; argc == 2 && fgets(order, sizeof order, stdin); fflush(stdout))
        printf("%d\n", obey(order, argv[1]));
    return argc != 2;
}
