// A tenant's program, which runs on CUDA itself too: lodger PTX [USER_ID].
//
// Each line of its input is an order and up to four numbers. It answers with a line of three numbers, of
// which the first is the CUresult.
#include <cuda.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/text.h"
#include "tests/conformance/random.h"

#define TRY(call)                  \
    do {                           \
        CUresult failure = (call); \
        if (failure)               \
            return failure;        \
    } while (0)

enum {
    THREADS = 256,
    NODES = 1000,
    PIECES = 3,
    PIECE_BYTES = 3 << 20,
    QUEUED_GROUPS = 8,
    MAX_PINGS = 10000,
    MAX_BLOCKS = 256,
    WRONG_RESULT = 9999,
};

static tw_text ptx;
static CUmodule module;
static CUdeviceptr head, blocks[MAX_BLOCKS];
static size_t block_count;
static uint64_t walks, given[4], answer[2];

static CUresult launch(const char *name, uint64_t grid, unsigned threads, CUdeviceptr pointer,
                       uint64_t rounds)
{
    CUfunction function;
    TRY(cuModuleGetFunction(&function, module, name));
    return cuLaunchKernel(function, (unsigned)grid, 1, 1, threads, 1, 1, 0, NULL,
                          (void *[]){&pointer, &(uint32_t){(uint32_t)rounds}}, NULL);
}

// Answers with the number of devices.
static CUresult start(void)
{
    CUcontext context;
    int count;
    TRY(cuInit(0));
    TRY(cuDeviceGetCount(&count));
    answer[0] = (uint64_t)count;
    TRY(cuDevicePrimaryCtxRetain(&context, 0));
    TRY(cuCtxSetCurrent(context));
    TRY(cuModuleLoadData(&module, ptx.bytes));
    TRY(cuMemAlloc(&head, 16));
    return cuMemsetD8(head, 0, 16);
}

// MiB. Answers with the number of words that were not zero, and leaves none that is.
static CUresult allocate(void)
{
    size_t bytes = given[0] * TW_MIB;
    if (block_count == MAX_BLOCKS)
        return CUDA_ERROR_INVALID_VALUE;
    TRY(cuMemAlloc(&blocks[block_count], bytes));
    CUdeviceptr block = blocks[block_count++];
    static uint32_t words[TW_MIB / 4];
    for (size_t offset = 0; offset < bytes; offset += sizeof words) {
        TRY(cuMemcpyDtoH(words, block + offset, sizeof words));
        for (size_t i = 0; i < TW_COUNT(words); i++)
            answer[0] += words[i] != 0;
    }
    TRY(cuMemsetD8(block, 0xa5, bytes));
    return cuCtxSynchronize();
}

static CUresult release(void)
{
    while (block_count)
        TRY(cuMemFree(blocks[--block_count]));
    return CUDA_SUCCESS;
}

// MiB.
static CUresult pin(void)
{
    void *pages;
    return cuMemAllocHost(&pages, given[0] * TW_MIB);
}

// Answers with the free and the total MiB.
static CUresult measure(void)
{
    size_t available, total;
    TRY(cuMemGetInfo(&available, &total));
    answer[0] = available / TW_MIB;
    answer[1] = total / TW_MIB;
    return CUDA_SUCCESS;
}

// A list whose nodes lie in several allocations.
static CUresult build(void)
{
    CUdeviceptr pieces[PIECES], next = 0;
    for (size_t i = 0; i < PIECES; i++)
        TRY(cuMemAlloc(&pieces[i], PIECE_BYTES));
    for (uint64_t i = NODES; i--;) {
        CUdeviceptr node = pieces[i % PIECES] + i * 7919 % NODES * 3008;
        TRY(cuMemcpyHtoD(node, (uint64_t[]){next, i * i}, 16));
        next = node;
    }
    walks = 0;
    return cuMemcpyHtoD(head, &next, sizeof next);
}

static bool has_input(void)
{
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) > 0;
}

// Count, or 0 for until the next order; microseconds between them. Answers with the walks so far.
static CUresult walk(void)
{
    for (uint64_t done = 0; given[0] ? done < given[0] : !has_input(); done++) {
        uint64_t hash, expected = 0;
        TRY(launch("walk", 1, 1, head, 0));
        TRY(cuMemcpyDtoH(&hash, head + 8, sizeof hash));
        answer[0] = ++walks;
        for (uint64_t i = 0; i < NODES; i++)
            expected = expected * 31 + i * i + walks;
        if (hash != expected)
            return (CUresult)WRONG_RESULT;
        usleep((useconds_t)given[1]);
    }
    return CUDA_SUCCESS;
}

// Blocks, rounds.
static CUresult churn(void)
{
    return launch("churn", given[0], THREADS, head, given[1]);
}

static int ascending(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

// Blocks, rounds, count, the longest pause in microseconds. Launches and waits, and answers with the median
// and the 99th percentile in nanoseconds.
static CUresult ping(void)
{
    static uint64_t times[MAX_PINGS];
    uint64_t count = TW_MIN(given[2], MAX_PINGS), random = 1;
    for (uint64_t i = 0; i < count; i++) {
        usleep(random_below(&random, given[3] + 1));
        uint64_t begun = tw_now();
        TRY(churn());
        TRY(cuCtxSynchronize());
        times[i] = tw_now() - begun;
    }
    qsort(times, count, sizeof *times, ascending);
    answer[0] = times[count / 2];
    answer[1] = times[count * 99 / 100];
    return CUDA_SUCCESS;
}

// Blocks, rounds, launches between events, milliseconds. Keeps the device busy from before that time until
// after it, and answers with the thousandths of launches that fell within.
static CUresult load(void)
{
    CUevent events[QUEUED_GROUPS];
    for (size_t i = 0; i < QUEUED_GROUPS; i++)
        TRY(cuEventCreate(&events[i], CU_EVENT_DISABLE_TIMING));
    uint64_t span = given[3] * TW_MILLISECOND, last = tw_now(), from = last + span / 4, to = from + span;
    uint64_t queued = given[2] > 1 ? QUEUED_GROUPS : 3;
    for (uint64_t group = 0; last < to + span / 16; group++) {
        if (group >= queued) {
            TRY(cuEventSynchronize(events[group % queued]));
            uint64_t now = tw_now(), begun = TW_MAX(last, from), ended = TW_MIN(now, to);
            answer[0] += begun < ended ? 1000 * given[2] * (ended - begun) / (now - last) : 0;
            last = now;
        }
        for (uint64_t i = 0; i < given[2]; i++)
            TRY(churn());
        TRY(cuEventRecord(events[group % queued], NULL));
    }
    for (size_t i = 0; i < QUEUED_GROUPS; i++)
        TRY(cuEventDestroy(events[i]));
    return cuCtxSynchronize();
}

static CUresult spin(void)
{
    TRY(cuMemsetD32(head + 8, 0, 1));
    return launch("spin", 64, 1, head + 8, 0);
}

static CUresult wild(void)
{
    return launch("poke", 1, 1, head ^ (CUdeviceptr)1 << 60, 0);
}

static CUresult nothing(void)
{
    return CUDA_SUCCESS;
}

static CUresult obey(char *line)
{
    static const struct {
        const char *name;
        CUresult (*run)(void);
    } orders[] = {{"start", start},
                  {"allocate", allocate},
                  {"release", release},
                  {"pin", pin},
                  {"measure", measure},
                  {"build", build},
                  {"walk", walk},
                  {"churn", churn},
                  {"ping", ping},
                  {"load", load},
                  {"spin", spin},
                  {"wild", wild},
                  {"wait", cuCtxSynchronize},
                  {"nothing", nothing}};
    char *rest = line + strcspn(line, " \n");
    size_t length = (size_t)(rest - line);
    for (size_t i = 0; i < TW_COUNT(given); i++)
        given[i] = strtoull(rest, &rest, 10);
    answer[0] = answer[1] = 0;
    for (size_t i = 0; i < TW_COUNT(orders); i++) {
        if (length == strlen(orders[i].name) && !strncmp(line, orders[i].name, length))
            return orders[i].run();
    }
    return CUDA_ERROR_UNKNOWN;
}

int main(int argc, char **argv)
{
    tw_span file;
    tw_error error;
    if (argc < 2 || !tw_file_map(argv[1], &file, &error))
        return 2;
    tw_text_add(&ptx, file.bytes, file.size);
    // Only now, since that user may be unable to read the build.
    if (argc > 2 && setuid((uid_t)strtoul(argv[2], NULL, 10)))
        return 2;
    setvbuf(stdin, NULL, _IONBF, 0);
    for (char line[128]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        CUresult result = obey(line);
        printf("%d %" PRIu64 " %" PRIu64 "\n", result, answer[0], answer[1]);
    }
    // A sanitizer's check for leaks would not work as another user.
    _exit(0);
}
