// Host memory behaves as if the device shared it, when the worker is on the other side of a network.
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/host/unit.h"
#include "tests/net/kernels.h"

#define OK(call) assert_int_equal(call, CUDA_SUCCESS)

enum {
    WORDS = 3000,
    BYTES = WORDS * sizeof(unsigned),
    LARGE = 3 << 20, // so that it is hidden from kernels, and has a segment to itself
};

static CUmodule module;
static CUdeviceptr device;
static size_t pinned_bytes;

static unsigned *counting(unsigned *words)
{
    for (unsigned i = 0; i < WORDS; i++)
        words[i] = i;
    return words;
}

static unsigned *pinned(void)
{
    void *words;
    OK(cuMemAllocHost(&words, pinned_bytes));
    return counting(words);
}

static void expect_line(const unsigned *words, unsigned slope, unsigned start)
{
    for (unsigned i = 0; i < WORDS; i++)
        assert_int_equal(words[i], slope * i + start);
}

static void step_and_expect(const char *kernel, CUdeviceptr pointer, unsigned *words)
{
    OK(launch(module, kernel, pointer, WORDS, 7));
    OK(cuCtxSynchronize());
    expect_line(words, 3, 7);
    OK(cuMemFreeHost(words));
}

static void kernels_reach_pinned_memory_however_they_learn_of_it(void **state)
{
    (void)state;
    unsigned *words = pinned();
    step_and_expect("step", (CUdeviceptr)words, words);

    words = pinned();
    OK(cuMemcpyHtoD(device, &words, sizeof words));
    step_and_expect("follow", device, words);

    // Far into a copy that starts between two words.
    enum {
        FAR = (3 << 20) + 65532
    };
    char *table = calloc(1, FAR + sizeof words);
    words = pinned();
    memcpy(table + FAR, &words, sizeof words);
    OK(cuMemcpyHtoD(device + 4, table, FAR + sizeof words));
    step_and_expect("follow", device + 4 + FAR, words);
    free(table);

    for (int is_copied = 0; is_copied < 2; is_copied++) {
        words = pinned();
        unsigned **holder = (unsigned **)pinned();
        *holder = words;
        if (is_copied)
            OK(cuMemcpyHtoDAsync(device, holder, sizeof words, NULL));
        step_and_expect("follow", is_copied ? device : (CUdeviceptr)holder, words);
        OK(cuMemFreeHost(holder));
    }
}

static void kernels_reach_small_or_mapped_memory_through_disguised_pointers(void **state)
{
    (void)state;
    for (int turn = 0; turn < 4; turn++) {
        unsigned *words;
        OK(cuMemHostAlloc((void **)&words, turn < 2 ? BYTES : LARGE,
                          turn < 2 ? 0 : CU_MEMHOSTALLOC_DEVICEMAP));
        CUdeviceptr offset = (CUdeviceptr)counting(words) - device;
        OK(cuMemcpyHtoD(device, &offset, sizeof offset));
        step_and_expect(turn % 2 ? "offset" : "complement", turn % 2 ? device : ~(CUdeviceptr)words, words);
    }
}

static void a_graph_copies_what_is_there_at_each_launch(void **state)
{
    (void)state;
    unsigned *words = pinned();
    CUstream stream;
    CUgraph graph;
    CUgraphExec executable;
    OK(cuStreamCreate(&stream, 0) || cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cuMemcpyHtoDAsync(device, words, BYTES, stream) || cuMemsetD32Async(device, 9, 1, stream) ||
       cuMemcpyDtoHAsync(words + 1, device, BYTES - sizeof *words, stream));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiate(&executable, graph, 0));
    for (unsigned turn = 0; turn < 2; turn++) {
        words[5] = 100 + turn;
        OK(cuGraphLaunch(executable, stream) || cuStreamSynchronize(stream));
        assert_int_equal(words[1], 9);
        assert_int_equal(words[6], 100 + turn);
    }
    OK(cuGraphExecDestroy(executable) || cuGraphDestroy(graph) || cuStreamDestroy(stream) ||
       cuMemFreeHost(words));
}

static void copies_through_pinned_memory_keep_their_order(void **state)
{
    (void)state;
    unsigned *first = pinned(), *middle = pinned(), *last = pinned();
    OK(cuMemcpyHtoDAsync(device, first, BYTES, NULL));
    OK(launch(module, "step", device, WORDS, 1));
    OK(cuMemcpyDtoHAsync(middle, device, BYTES, NULL));
    OK(cuMemcpyHtoDAsync(device + BYTES, middle, BYTES, NULL));
    OK(launch(module, "step", device + BYTES, WORDS, 1));
    OK(cuMemcpyDtoHAsync(last, device + BYTES, BYTES, NULL));
    // A kernel comes to reach what a copy is still to write.
    OK(launch(module, "step", (CUdeviceptr)last, WORDS, 1));
    OK(cuMemcpyAsync((CUdeviceptr)first, (CUdeviceptr)last, BYTES, NULL));
    OK(cuCtxSynchronize());
    expect_line(middle, 3, 1);
    expect_line(first, 27, 13);
    OK(cuMemFreeHost(first) || cuMemFreeHost(middle) || cuMemFreeHost(last));
}

static void rows_leave_what_lies_between_them(void **state)
{
    (void)state;
    unsigned *words = pinned();
    OK(cuMemsetD32(device, 5, WORDS));
    OK(cuMemcpy2DAsync(&(CUDA_MEMCPY2D){.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                                        .srcDevice = device,
                                        .srcPitch = 4,
                                        .dstMemoryType = CU_MEMORYTYPE_HOST,
                                        .dstHost = words,
                                        .dstPitch = 12,
                                        .WidthInBytes = 4,
                                        .Height = WORDS / 3},
                       NULL));
    OK(cuMemsetD2D32Async((CUdeviceptr)(words + 1), 12, 6, 1, WORDS / 3, NULL));
    OK(cuCtxSynchronize());
    for (unsigned i = 0; i < WORDS; i++)
        assert_int_equal(words[i], i % 3 == 2 ? i : 5 + i % 3);
    OK(cuMemFreeHost(words));
}

static void system_calls_read_and_write_each_kind(void **state)
{
    (void)state;
    CUdeviceptr pointers[3];
    unsigned *hosts[3] = {
        pinned(), NULL, mmap(NULL, pinned_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)};
    pointers[0] = (CUdeviceptr)hosts[0];
    OK(cuMemAllocManaged(&pointers[1], BYTES, CU_MEM_ATTACH_GLOBAL));
    hosts[1] = (unsigned *)pointers[1];
    OK(cuMemHostRegister(hosts[2], pinned_bytes, 0));
    OK(cuMemHostGetDevicePointer(&pointers[2], hosts[2], 0));
    int ends[2];
    assert_false(pipe(ends));
    for (int turn = 0; turn < 6; turn++) {
        unsigned words[WORDS], *host = hosts[turn % 3];
        assert_int_equal(write(ends[1], counting(words), BYTES), BYTES);
        assert_int_equal(read(ends[0], host, BYTES), BYTES);
        OK(launch(module, "step", pointers[turn % 3], WORDS, (unsigned)turn));
        OK(cuCtxSynchronize());
        assert_int_equal(write(ends[1], host, BYTES), BYTES);
        assert_int_equal(read(ends[0], words, BYTES), BYTES);
        expect_line(words, 3, (unsigned)turn);
    }
    OK(cuMemFreeHost(hosts[0]) || cuMemFree(pointers[1]) || cuMemHostUnregister(hosts[2]));
}

static void the_program_and_kernels_write_side_by_side(void **state)
{
    (void)state;
    volatile unsigned *words = pinned();
    unsigned expected = 0, count = 1;
    for (unsigned i = 0; i < 300; i++) {
        OK(launch(module, "step", (CUdeviceptr)words, 1, i));
        expected = 3 * expected + i;
        do {
            assert_int_equal(words[1], count);
            words[1] = ++count;
        } while (i % 10 == 9 && cuStreamQuery(NULL) == CUDA_ERROR_NOT_READY);
    }
    assert_int_equal(words[0], expected);
    OK(cuMemFreeHost((void *)words));
}

static void more_results_than_a_relay_holds_all_arrive(void **state)
{
    (void)state;
    unsigned *words = pinned();
    for (unsigned i = 0; i < 7 * WORDS; i++)
        OK(cuMemsetD32Async((CUdeviceptr)(words + i % WORDS), i, 1, NULL));
    OK(cuCtxSynchronize());
    expect_line(words, 1, 6 * WORDS);
    OK(cuMemFreeHost(words));
}

int main(void)
{
    const struct CMUnitTest once[] = {
        cmocka_unit_test(kernels_reach_small_or_mapped_memory_through_disguised_pointers),
    };
    const struct CMUnitTest for_each_size[] = {
        cmocka_unit_test(a_graph_copies_what_is_there_at_each_launch),
        cmocka_unit_test(rows_leave_what_lies_between_them),
        cmocka_unit_test(more_results_than_a_relay_holds_all_arrive),
        cmocka_unit_test(kernels_reach_pinned_memory_however_they_learn_of_it),
        cmocka_unit_test(copies_through_pinned_memory_keep_their_order),
        cmocka_unit_test(system_calls_read_and_write_each_kind),
        cmocka_unit_test(the_program_and_kernels_write_side_by_side),
    };
    if (open_device(0, &module) || cuMemAlloc(&device, 4 << 20))
        return 1;
    int failures = cmocka_run_group_tests(once, NULL, NULL);
    pinned_bytes = 3 * 4096;
    failures += cmocka_run_group_tests(for_each_size, NULL, NULL);
    pinned_bytes = LARGE;
    return failures + cmocka_run_group_tests(for_each_size, NULL, NULL);
}
