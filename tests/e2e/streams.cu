// Work in a stream runs in order, and the default stream orders itself against the blocking streams.
#include "chain.cuh"

constexpr u32 COUNT = 512, STREAMS = 4;

static void check_pipelines(const cudaStream_t *streams)
{
    u32 *host;
    Array<u32> values(STREAMS * COUNT);
    CUDA(cudaMallocHost(&host, STREAMS * COUNT * sizeof *host));
    for (u32 i = 0; i < STREAMS * COUNT; i++)
        host[i] = i;
    for (u32 s = 0; s < STREAMS; s++)
        CUDA(cudaMemcpyAsync(values + s * COUNT, host + s * COUNT, 4 * COUNT, cudaMemcpyDefault, streams[s]));
    for (u32 link = 1; link <= 300; link++)
        for (u32 s = 0; s < STREAMS; s++)
            chain<<<COUNT / 128, 128, 0, streams[s]>>>(values + s * COUNT, link, 1);
    for (u32 s = 0; s < STREAMS; s++) {
        CUDA(cudaMemcpyAsync(host + s * COUNT, values + s * COUNT, 4 * COUNT, cudaMemcpyDefault, streams[s]));
        CUDA(cudaMemsetAsync(values + s * COUNT, 1, 4 * COUNT, streams[s]));
    }
    for (u32 s = 0; s < STREAMS; s++) {
        CUDA(cudaStreamSynchronize(streams[s]));
        CUDA(cudaStreamQuery(streams[s]));
    }
    EXPECT_EACH(std::vector<u32>(host, host + STREAMS * COUNT), chained(i, 1, 300, 1));
    EXPECT_EACH(values.read(), 0x01010101);
    CUDA(cudaFreeHost(host));
}

int main()
{
    cudaStream_t streams[STREAMS], apart;
    for (cudaStream_t &stream : streams)
        CUDA(cudaStreamCreate(&stream));
    check_pipelines(streams);

    Array<u32> values(COUNT);
    for (u32 link = 1; link <= 12; link++)
        chain<<<COUNT / 128, 128, 0, link % 2 ? streams[link % STREAMS] : nullptr>>>(values, link, 1000);
    EXPECT_EACH(values.read(), chained(0, 1, 12, 1000));

    // Polling alone must get the work done, and destroying a stream must not drop what it holds.
    u32 flags = 0;
    CUDA(cudaStreamCreateWithFlags(&apart, cudaStreamNonBlocking));
    CUDA(cudaStreamGetFlags(apart, &flags));
    EXPECT(flags == cudaStreamNonBlocking);
    chain<<<COUNT / 128, 128, 0, apart>>>(values, 13, 1000);
    cudaError_t status;
    while ((status = cudaStreamQuery(apart)) == cudaErrorNotReady)
        ;
    CUDA(status);
    chain<<<COUNT / 128, 128, 0, apart>>>(values, 14, 1000);
    CUDA(cudaStreamDestroy(apart));
    wait_for_device();
    EXPECT_EACH(values.read(), chained(0, 1, 14, 1000));
    for (cudaStream_t stream : streams)
        CUDA(cudaStreamDestroy(stream));
    return finish();
}
