// Memory, pools and events that two processes share. The other process steps one word.
#include <fcntl.h>
#include <stdint.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/host/api.h"

#define DESCRIPTOR CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR

enum {
    PAGES_BYTES = 2 << 20
};

// What the other process reads from its standard input.
typedef struct letter {
    enum {
        LEGACY,
        PAGES,
        POOL
    } kind;
    int descriptor;
    CUipcMemHandle memory, neighbour;
    CUipcEventHandle event;
    CUmemPoolPtrExportData lent;
} letter;

static const CUmemLocation device = {CU_MEM_LOCATION_TYPE_DEVICE, 0};

static void step_and_wait(CUdeviceptr word)
{
    OK(launch_step(step, NULL, word, 2));
    OK(cuCtxSynchronize());
}

static void use_legacy(const letter *given)
{
    CUdeviceptr word = 0, again = 0, neighbour = 0, start = 0;
    CUevent event = NULL;
    CUipcMemHandle passed_on;
    OK(cuIpcOpenMemHandle(&word, given->memory, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    OK(cuIpcOpenMemHandle(&again, given->memory, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    OK(cuIpcOpenMemHandle(&neighbour, given->neighbour, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    if (!word || !neighbour)
        return;
    EQUAL(again, word);
    EQUAL(read_word(neighbour), 9);
    OK(cuMemGetAddressRange(&start, NULL, word + 4));
    EQUAL(start, word);
    FAILS(cuIpcGetMemHandle(&passed_on, word), INVALID_VALUE);
    OK(cuIpcCloseMemHandle(neighbour) | cuIpcCloseMemHandle(again));
    OK(cuIpcOpenEventHandle(&event, given->event));
    OK(cuStreamWaitEvent(NULL, event, 0));
    step_and_wait(word);
    OK(cuEventDestroy(event) | cuIpcCloseMemHandle(word));
    FAILS(cuIpcCloseMemHandle(word), INVALID_VALUE);
}

static CUdeviceptr map_pages(CUmemGenericAllocationHandle pages)
{
    CUdeviceptr pointer = 0;
    OK(cuMemAddressReserve(&pointer, PAGES_BYTES, 0, 0, 0));
    CUresult result = cuMemMap(pointer, PAGES_BYTES, 0, pages, 0);
    OK(result);
    OK(cuMemSetAccess(pointer, PAGES_BYTES, &(CUmemAccessDesc){device, CU_MEM_ACCESS_FLAGS_PROT_READWRITE},
                      1));
    OK(cuMemRelease(pages));
    return result ? 0 : pointer;
}

static CUdeviceptr import_pages(int descriptor)
{
    CUmemGenericAllocationHandle pages = 0;
    OK(cuMemImportFromShareableHandle(&pages, (void *)(intptr_t)descriptor, DESCRIPTOR));
    return pages ? map_pages(pages) : 0;
}

static void use_pool(letter *given)
{
    CUmemoryPool pool = NULL;
    CUdeviceptr word = 0;
    OK(cuMemPoolImportFromShareableHandle(&pool, (void *)(intptr_t)given->descriptor, DESCRIPTOR, 0));
    OK(cuMemPoolSetAccess(pool, &(CUmemAccessDesc){device, CU_MEM_ACCESS_FLAGS_PROT_READWRITE}, 1));
    FAILS(cuMemAllocFromPoolAsync(&(CUdeviceptr){0}, 4, pool, NULL), INVALID_VALUE);
    OK(cuMemPoolImportPointer(&word, pool, &given->lent));
    if (word)
        step_and_wait(word);
    OK(cuMemFreeAsync(word, NULL));
    OK(cuCtxSynchronize());
    OK(cuMemPoolDestroy(pool));
}

int use_shared(void)
{
    letter given;
    if (read(STDIN_FILENO, &given, sizeof given) != sizeof given || cuInit(0) || open_context(NULL))
        return 1;
    CUdeviceptr word;
    if (given.kind == LEGACY)
        use_legacy(&given);
    else if (given.kind == POOL)
        use_pool(&given);
    else if ((word = import_pages(given.descriptor)))
        step_and_wait(word);
    return close_context(NULL) != 0;
}

static void send_away(const letter *sent)
{
    int ends[2], status = -1;
    assert_int_equal(pipe(ends), 0);
    EQUAL(write(ends[1], sent, sizeof *sent), sizeof *sent);
    pid_t child = fork();
    if (!child && dup2(ends[0], STDIN_FILENO) >= 0 &&
        (sent->kind == LEGACY || !fcntl(sent->descriptor, F_SETFD, 0)))
        execl("/proc/self/exe", "test_api", ptx_path, "--import", NULL);
    if (!child)
        _exit(127);
    EQUAL(close(ends[0]) | close(ends[1]), 0);
    EQUAL(waitpid(child, &status, 0), child);
    EQUAL(status, 0);
}

static void an_allocation_and_an_event_are_shared(void **state)
{
    (void)state;
    letter sent = {.kind = LEGACY};
    CUdeviceptr neighbour = new_words(1, 9), word = new_words(2, 1), opened;
    if (!attribute(CU_DEVICE_ATTRIBUTE_IPC_EVENT_SUPPORTED)) {
        FAILS(cuIpcGetMemHandle(&sent.memory, word), NOT_SUPPORTED);
        return;
    }
    CUevent event = new_event(CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING);
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    OK(cuIpcGetMemHandle(&sent.memory, word + 4) | cuIpcGetMemHandle(&sent.neighbour, neighbour));
    OK(cuIpcGetEventHandle(&sent.event, event));
    OK(launch_step(step, stream, word, 1));
    OK(cuEventRecord(event, stream));
    send_away(&sent);
    EQUAL(read_word(word), 14);

    unsigned is_capable = 0;
    void *pinned;
    OK(cuPointerGetAttribute(&is_capable, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, word));
    EQUAL(is_capable, 1);
    FAILS(cuIpcOpenMemHandle(&opened, sent.memory, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS), INVALID_CONTEXT);
    FAILS(cuIpcOpenMemHandle(&opened, (CUipcMemHandle){{0}}, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS),
          INVALID_VALUE);
    FAILS(cuIpcOpenEventHandle(&event, sent.event), INVALID_CONTEXT);
    FAILS(cuIpcGetEventHandle(&sent.event, new_event(0)), INVALID_HANDLE);
    FAILS(cuEventCreate(&event, CU_EVENT_INTERPROCESS), INVALID_VALUE);
    OK(cuMemAllocHost(&pinned, 4));
    FAILS(cuIpcGetMemHandle(&sent.memory, (CUdeviceptr)pinned), INVALID_VALUE);
    FAILS(cuIpcCloseMemHandle(word), INVALID_VALUE);
}

static void a_descriptor_keeps_its_memory(void **state)
{
    (void)state;
    if (!attribute(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED))
        skip();
    letter sent = {.kind = PAGES};
    CUmemGenericAllocationHandle pages;
    CUmemAllocationProp wishes = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = device};
    OK(cuMemCreate(&pages, PAGES_BYTES, &wishes, 0));
    FAILS(cuMemExportToShareableHandle(&sent.descriptor, pages, DESCRIPTOR, 0), INVALID_VALUE);
    OK(cuMemRelease(pages));
    wishes.requestedHandleTypes = DESCRIPTOR;
    OK(cuMemCreate(&pages, PAGES_BYTES, &wishes, 0));
    assert_int_equal(cuMemExportToShareableHandle(&sent.descriptor, pages, DESCRIPTOR, 0), CUDA_SUCCESS);
    CUdeviceptr word = map_pages(pages);
    OK(cuMemsetD32(word, 4, 1));
    OK(cuCtxSynchronize());
    OK(cuMemUnmap(word, PAGES_BYTES));
    OK(cuMemAddressFree(word, PAGES_BYTES));
    send_away(&sent);
    word = import_pages(sent.descriptor);
    EQUAL(close(sent.descriptor), 0);
    // This is when Telewarp notices the closing.
    OK(cuMemCreate(&pages, PAGES_BYTES, &wishes, 0));
    EQUAL(read_word(word), 14);
    OK(cuMemRelease(pages) | cuMemUnmap(word, PAGES_BYTES));
    OK(cuMemAddressFree(word, PAGES_BYTES));
    EQUAL(cuMemImportFromShareableHandle(&pages, (void *)(intptr_t)-1, DESCRIPTOR) != CUDA_SUCCESS, true);
}

static void a_pool_is_shared(void **state)
{
    (void)state;
    CUmemoryPool pool, usual;
    CUmemPoolProps wishes = {
        .allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .handleTypes = DESCRIPTOR, .location = device};
    if (!(attribute(CU_DEVICE_ATTRIBUTE_MEMPOOL_SUPPORTED_HANDLE_TYPES) & DESCRIPTOR)) {
        FAILS(cuMemPoolCreate(&pool, &wishes), NOT_SUPPORTED);
        return;
    }
    letter sent = {.kind = POOL};
    CUdeviceptr word, private_word;
    OK(cuMemPoolCreate(&pool, &wishes));
    assert_int_equal(cuMemPoolExportToShareableHandle(&sent.descriptor, pool, DESCRIPTOR, 0), CUDA_SUCCESS);
    OK(cuMemAllocAsync(&private_word, 4, NULL));
    OK(cuMemAllocFromPoolAsync(&word, 4, pool, NULL));
    OK(cuMemsetD32(word, 4, 1));
    OK(cuCtxSynchronize());
    OK(cuMemPoolExportPointer(&sent.lent, word));
    send_away(&sent);
    EQUAL(read_word(word), 14);
    EQUAL(close(sent.descriptor), 0);
    FAILS(cuMemPoolExportPointer(&sent.lent, private_word), INVALID_VALUE);
    FAILS(cuIpcGetMemHandle(&sent.memory, word), INVALID_VALUE);
    OK(cuDeviceGetDefaultMemPool(&usual, 0));
    FAILS(cuMemPoolExportToShareableHandle(&sent.descriptor, usual, DESCRIPTOR, 0), INVALID_VALUE);
    OK(cuMemFree(word) | cuMemFree(private_word) | cuMemPoolDestroy(pool));
}

int test_ipc(void)
{
    const struct CMUnitTest ipc[] = {
        API_TEST(an_allocation_and_an_event_are_shared),
        API_TEST(a_descriptor_keeps_its_memory),
        API_TEST(a_pool_is_shared),
    };
    return cmocka_run_group_tests(ipc, NULL, NULL);
}
