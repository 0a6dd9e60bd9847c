// Events order streams against each other and against the host, and carry times.
#include "chain.cuh"

int main()
{
    cudaStream_t streams[2];
    cudaEvent_t start, middle, end, baton;
    float first = 0, second = 0, whole = 0;
    Array<u32> values(256);
    wait_for_device();
    for (cudaStream_t &stream : streams)
        CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CUDA(cudaEventCreate(&start));
    CUDA(cudaEventCreate(&middle));
    CUDA(cudaEventCreateWithFlags(&end, cudaEventBlockingSync));
    CUDA(cudaEventCreateWithFlags(&baton, cudaEventDisableTiming));

    // An event that was never recorded is complete, and has no time.
    CUDA(cudaEventQuery(start));
    CUDA(cudaStreamWaitEvent(streams[0], start));
    CUDA_GIVES(cudaEventElapsedTime(&whole, start, end), cudaErrorInvalidResourceHandle);

    // Each wait is for the event's latest record at the time of the call.
    CUDA(cudaEventRecord(start, streams[1]));
    for (u32 link = 1; link <= 20; link++) {
        cudaStream_t stream = streams[link % 2];
        CUDA(cudaStreamWaitEvent(stream, baton));
        chain<<<2, 128, 0, stream>>>(values, link, 2000);
        CUDA(cudaEventRecord(baton, stream));
        if (link == 10)
            CUDA(cudaEventRecord(middle, stream));
    }
    CUDA(cudaEventRecord(end, streams[0]));
    CUDA(cudaEventSynchronize(end));
    CUDA(cudaEventQuery(baton));
    EXPECT_EACH(values.read(), chained(0, 1, 20, 2000));

    CUDA(cudaEventElapsedTime(&first, start, middle));
    CUDA(cudaEventElapsedTime(&second, middle, end));
    CUDA(cudaEventElapsedTime(&whole, start, end));
    EXPECT(first > 0 && second > 0 && fabsf(first + second - whole) < 0.01f + whole * 1e-5f);
    CUDA_GIVES(cudaEventElapsedTime(&whole, start, baton), cudaErrorInvalidResourceHandle);
    for (cudaEvent_t event : {start, middle, end, baton})
        CUDA(cudaEventDestroy(event));
    return finish();
}
