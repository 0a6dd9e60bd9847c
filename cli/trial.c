#include "cli/trial.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "cli/daemon.h"
#include "common/clock.h"

enum {
    BLOCK = 64,
    TRIPS = 21,
    // Copies double in size for as long as time allows.
    SMALLEST_COPY = 256 << 10,
    LARGEST_COPY = 64 << 20,
};
#define COPYING_TIME (400 * TW_MILLISECOND)

// Inverts each thread's word.
static const char kernel[] = ".version 7.0\n.target sm_50\n.address_size 64\n"
                             ".entry invert(.param .u64 words) {\n"
                             "  .reg .b32 %index, %word; .reg .b64 %at;\n"
                             "  ld.param.u64 %at, [words]; mov.u32 %index, %tid.x;\n"
                             "  mad.wide.u32 %at, %index, 4, %at; ld.global.u32 %word, [%at];\n"
                             "  not.b32 %word, %word; st.global.u32 [%at], %word; ret;\n"
                             "}\n";

#define CALLS(X)                                                                                            \
    X(cuInit, unsigned)                                                                                     \
    X(cuGetErrorName, int, const char **)                                                                   \
    X(cuDeviceGetName, char *, int, int)                                                                    \
    X(cuCtxCreate_v2, void **, unsigned, int)                                                               \
    X(cuCtxDestroy_v2, void *)                                                                              \
    X(cuCtxSynchronize, void)                                                                               \
    X(cuModuleLoadData, void **, const void *)                                                              \
    X(cuModuleGetFunction, void **, void *, const char *)                                                   \
    X(cuLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, \
      void **, void **)                                                                                     \
    X(cuMemAlloc_v2, uint64_t *, size_t)                                                                    \
    X(cuMemFree_v2, uint64_t)                                                                               \
    X(cuMemGetInfo_v2, size_t *, size_t *)                                                                  \
    X(cuMemcpyHtoD_v2, uint64_t, const void *, size_t)                                                      \
    X(cuMemcpyDtoH_v2, void *, uint64_t, size_t)

static struct {
#define MEMBER(name, ...) int (*name)(__VA_ARGS__);
    CALLS(MEMBER)
} driver;

static bool load_driver(tw_error *error)
{
    char path[PATH_MAX];
    if (!tw_installed_path(TW_DRIVER_PATH, path, error))
        return false;
    void *library = dlopen(path, RTLD_NOW);
#define FOUND(name, ...) &&(*(void **)&driver.name = dlsym(library, #name))
    return (library CALLS(FOUND)) || tw_fail(error, TW_UNKNOWN, "%s", dlerror());
}

static bool succeeded(int result, const char *call, tw_error *error)
{
    const char *name = NULL;
    if (result)
        driver.cuGetErrorName(result, &name);
    return !result || tw_fail(error, TW_UNKNOWN, "%s gave %s", call, name ? name : "an unknown error");
}

#define CALL(name, ...) succeeded(driver.name(__VA_ARGS__), #name, error)

static bool run_kernel(const uint32_t *words, tw_error *error)
{
    void *module, *function;
    uint64_t device;
    uint32_t results[BLOCK];
    if (!CALL(cuModuleLoadData, &module, kernel) || !CALL(cuModuleGetFunction, &function, module, "invert") ||
        !CALL(cuMemAlloc_v2, &device, sizeof results) ||
        !CALL(cuMemcpyHtoD_v2, device, words, sizeof results) ||
        !CALL(cuLaunchKernel, function, 1, 1, 1, BLOCK, 1, 1, 0, NULL, (void *[]){&device}, NULL) ||
        !CALL(cuMemcpyDtoH_v2, results, device, sizeof results))
        return false;
    for (size_t i = 0; i < BLOCK; i++) {
        if (results[i] != ~words[i])
            return tw_fail(error, TW_UNKNOWN, "the kernel's result is wrong; try the other --backend");
    }
    return true;
}

static int ascending(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

static double seconds_since(uint64_t start)
{
    return (double)(tw_now() - start) / (double)TW_SECOND;
}

static bool time_round_trips(tw_trial *trial, tw_error *error)
{
    double times[TRIPS];
    for (size_t i = 0, available, total; i < TRIPS; i++) {
        uint64_t start = tw_now();
        if (!CALL(cuMemGetInfo_v2, &available, &total))
            return false;
        times[i] = seconds_since(start);
    }
    qsort(times, TRIPS, sizeof *times, ascending);
    trial->round_trip = times[TRIPS / 2];
    return true;
}

static bool time_copy(uint64_t device, const void *words, void *back, size_t size, tw_trial *trial,
                      tw_error *error)
{
    memset(back, 0, size);
    uint64_t start = tw_now();
    if (!CALL(cuMemcpyHtoD_v2, device, words, size) ||
        !succeeded(driver.cuCtxSynchronize(), "cuCtxSynchronize", error))
        return false;
    double upload = (double)size / seconds_since(start);
    start = tw_now();
    if (!CALL(cuMemcpyDtoH_v2, back, device, size))
        return false;
    double download = (double)size / seconds_since(start);
    trial->upload = TW_MAX(trial->upload, upload);
    trial->download = TW_MAX(trial->download, download);
    return !memcmp(words, back, size) || tw_fail(error, TW_UNKNOWN, "a copy came back changed");
}

// A small quota ends the doubling early.
static bool time_copies(const void *words, void *back, tw_trial *trial, tw_error *error)
{
    uint64_t device, start = tw_now();
    for (size_t size = SMALLEST_COPY; size <= LARGEST_COPY && tw_now() - start < COPYING_TIME; size *= 2) {
        if (!CALL(cuMemAlloc_v2, &device, size))
            return size > SMALLEST_COPY;
        // The first time, pages are touched.
        for (int turn = 0; turn < 2; turn++) {
            if (!time_copy(device, words, back, size, trial, error))
                return false;
        }
        if (!CALL(cuMemFree_v2, device))
            return false;
    }
    return true;
}

bool tw_try_device(int ordinal, tw_trial *trial, tw_error *error)
{
    void *context;
    if (!load_driver(error) || !CALL(cuInit, 0) ||
        !CALL(cuDeviceGetName, trial->name, sizeof trial->name, ordinal) ||
        !CALL(cuCtxCreate_v2, &context, 0, ordinal))
        return false;
    uint32_t *words = malloc(2 * LARGEST_COPY), count = LARGEST_COPY / sizeof *words;
    for (uint32_t i = 0; words && i < count; i++)
        words[i] = (i + 1) * 2654435761U;
    bool passed = (words || tw_fail(error, TW_OUT_OF_MEMORY, "out of memory")) && run_kernel(words, error) &&
                  time_round_trips(trial, error) && time_copies(words, words + count, trial, error);
    free(words);
    driver.cuCtxDestroy_v2(context);
    return passed;
}
