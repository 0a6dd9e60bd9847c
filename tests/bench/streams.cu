// The cost of streams, events and graphs, and what they let overlap.
#include "bench.cuh"

__global__ void count_up(u32 *counter)
{
    ++*counter;
}

// Takes `rounds` dependent steps on each word.
__global__ void churn(u32 *words, u32 rounds)
{
    u32 i = blockIdx.x * blockDim.x + threadIdx.x, word = words[i];
    for (u32 round = 0; round < rounds; round++)
        word = word * word + round;
    words[i] = word;
}

static u32 churned(u32 word, u32 rounds)
{
    for (u32 round = 0; round < rounds; round++)
        word = word * word + round;
    return word;
}

struct Streams : std::vector<cudaStream_t> {
    explicit Streams(size_t count) : vector(count)
    {
        for (cudaStream_t &stream : *this)
            CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
        wait_for_device();
    }
    ~Streams()
    {
        for (cudaStream_t stream : *this)
            CUDA(cudaStreamDestroy(stream));
    }
};

ROW("call", launch_over_8_streams, "us")
{
    Array<u32> counters(8);
    Streams streams(8);
    u32 rounds = 0;
    double time = milliseconds([&] {
        for (int i = 0; i < 8; i++)
            count_up<<<1, 1, 0, streams[i]>>>(counters + i);
        rounds++;
    });
    EXPECT_EACH(counters.read(), rounds);
    return time * 1e3 / 8;
}

ROW("call", launch_and_read_back, "us")
{
    Array<u32> counter(1);
    u32 launches = 0, seen = 0;
    double time = milliseconds([&] {
        count_up<<<1, 1>>>(counter);
        launches++;
        CUDA(cudaMemcpy(&seen, counter, sizeof seen, cudaMemcpyDeviceToHost));
    });
    EXPECT(seen == launches);
    return time * 1e3;
}

ROW("call", launch_and_record_event, "us")
{
    Array<u32> counter(1);
    cudaEvent_t event;
    CUDA(cudaEventCreate(&event));
    u32 launches = 0;
    double time = milliseconds([&] {
        count_up<<<1, 1>>>(counter);
        launches++;
        CUDA(cudaEventRecord(event));
    });
    EXPECT(counter.read()[0] == launches);
    CUDA(cudaEventDestroy(event));
    return time * 1e3;
}

ROW("call", allocate_in_stream, "us")
{
    Streams streams(1);
    return 1e3 * milliseconds([&] {
               void *memory = nullptr;
               CUDA(cudaMallocAsync(&memory, 4 << 20, streams[0]));
               EXPECT(memory);
               CUDA(cudaFreeAsync(memory, streams[0]));
           });
}

ROW("call", graph_of_100_kernels, "us")
{
    Array<u32> counter(1);
    Streams streams(1);
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CUDA(cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal));
    for (int i = 0; i < 100; i++)
        count_up<<<1, 1, 0, streams[0]>>>(counter);
    CUDA(cudaStreamEndCapture(streams[0], &graph));
    CUDA(cudaGraphInstantiate(&executable, graph));
    u32 launches = 0;
    double time = milliseconds([&] {
        CUDA(cudaGraphLaunch(executable, streams[0]));
        launches += 100;
    });
    EXPECT(counter.read()[0] == launches);
    CUDA(cudaGraphExecDestroy(executable));
    CUDA(cudaGraphDestroy(graph));
    return time * 1e3;
}

// On an H100, each of a piece's three steps takes about as long as the others.
ROW("call", upload_compute_download, "ms")
{
    const u32 pieces = 16, words = sized(4 << 20, 1 << 18), rounds = sized(1000, 2);
    const size_t bytes = words * sizeof(u32);
    Array<u32> device(pieces * words);
    Streams streams(4);
    u32 *in, *out;
    CUDA(cudaMallocHost(&in, pieces * bytes));
    CUDA(cudaMallocHost(&out, pieces * bytes));
    for (u32 i = 0; i < pieces * words; i++)
        in[i] = mix(i);
    double time = milliseconds([&] {
        for (u32 piece = 0; piece < pieces; piece++) {
            cudaStream_t stream = streams[piece % 4];
            u32 at = piece * words;
            CUDA(cudaMemcpyAsync(device + at, in + at, bytes, cudaMemcpyHostToDevice, stream));
            churn<<<words / 256, 256, 0, stream>>>(device + at, rounds);
            CUDA(cudaMemcpyAsync(out + at, device + at, bytes, cudaMemcpyDeviceToHost, stream));
        }
    });
    for (u32 i = 0; i < pieces * words; i += 4099)
        EXPECT(out[i] == churned(mix(i), rounds));
    CUDA(cudaFreeHost(in));
    CUDA(cudaFreeHost(out));
    return time;
}

// Long enough on an H100 to be cut into slices.
ROW("call", long_launch, "ms")
{
    const u32 rounds = sized(150000, 20);
    Array<u32> words(sized(16 << 20, 1 << 16));
    double time = milliseconds([&] {
        fill(words, 0);
        churn<<<words.count / 256, 256>>>(words, rounds);
    });
    check(words, 64, 0, [&](u32 i) { return churned(mix(i), rounds); });
    return time;
}
