#include "tests/conformance/gpu.h"

#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>

#include <cuda.h>

// clang-format off
#define FUNCTIONS(X) \
    X(cuInit) X(cuGetErrorName) X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxRelease_v2) X(cuCtxSetCurrent) \
    X(cuCtxSynchronize) X(cuModuleLoadDataEx) X(cuModuleGetFunction) X(cuModuleUnload) X(cuLaunchKernel) \
    X(cuMemAlloc_v2) X(cuMemFree_v2) X(cuMemcpyHtoD_v2) X(cuMemcpyDtoH_v2)
// clang-format on

// Loaded at the first run, so that the options that only print need no driver.
static struct {
#define X(name) __typeof__(name) *name;
    FUNCTIONS(X)
#undef X
} driver;

static CUcontext context;

static bool check(CUresult result, const char *call, tw_error *error)
{
    if (result == CUDA_SUCCESS)
        return true;
    const char *name = NULL;
    driver.cuGetErrorName(result, &name);
    return tw_fail(error, (tw_status)result, "%s: %s", call, name ? name : "unknown error");
}

#define CALL(function, ...) check(driver.function(__VA_ARGS__), #function, error)

static void *find_function(const char *name)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW), *function = library ? dlsym(library, name) : NULL;
    if (!function)
        errx(EXIT_FAILURE, "%s (run this with `telewarp run --`, or where CUDA is installed)", dlerror());
    return function;
}

static void open_context(tw_error *error)
{
#define X(name) *(void **)&driver.name = find_function(#name);
    FUNCTIONS(X)
#undef X
    if (!CALL(cuInit, 0) || !CALL(cuDevicePrimaryCtxRetain, &context, 0) || !CALL(cuCtxSetCurrent, context))
        errx(EXIT_FAILURE, "no usable device: %s", error->message);
}

static bool load(const gpu_launch *launch, CUmodule *module, tw_error *error)
{
    char log[800] = "";
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
                              CU_JIT_OPTIMIZATION_LEVEL};
    void *values[] = {log, (void *)sizeof log, (void *)(uintptr_t)(launch->unoptimised ? 0 : 4)};
    CUresult result = driver.cuModuleLoadDataEx(module, launch->ptx, TW_COUNT(options), options, values);
    return check(result, log[0] ? log : "cuModuleLoadDataEx", error);
}

static bool run_kernel(CUfunction kernel, gpu_launch *launch, tw_error *error)
{
    CUdeviceptr buffer = 0;
    if (!CALL(cuMemAlloc_v2, &buffer, launch->size))
        return false;
    void *parameters[] = {&buffer, launch->bytes};
    bool done =
        CALL(cuMemcpyHtoD_v2, buffer, launch->buffer, launch->size) &&
        CALL(cuLaunchKernel, kernel, launch->grid[0], launch->grid[1], launch->grid[2], launch->block[0],
             launch->block[1], launch->block[2], launch->dynamic_shared, NULL, parameters, NULL) &&
        CALL(cuMemcpyDtoH_v2, launch->buffer, buffer, launch->size);
    driver.cuMemFree_v2(buffer);
    return done;
}

bool gpu_run(gpu_launch *launch, tw_error *error)
{
    if (!context)
        open_context(error);
    CUmodule module = NULL;
    if (!load(launch, &module, error))
        return false;
    CUfunction kernel = NULL;
    bool done = CALL(cuModuleGetFunction, &kernel, module, "test") && run_kernel(kernel, launch, error);
    driver.cuModuleUnload(module);
    if (!done && driver.cuCtxSynchronize() != CUDA_SUCCESS) {
        driver.cuDevicePrimaryCtxRelease_v2(0);
        context = NULL;
    }
    return done;
}
