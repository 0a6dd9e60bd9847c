// Several host threads make their first calls at once, then allocate, launch, copy and wait side by side.
#include "chain.cuh"

#include <thread>

static void work(u32 id, u32 *wrong)
{
    cudaStream_t own;
    CUDA(cudaStreamCreate(&own));
    cudaStream_t stream = id % 3 == 0 ? own : id % 3 == 1 ? cudaStreamPerThread : nullptr;
    for (u32 round = 0; round < 25; round++) {
        Array<u32> values(tabulate(128 * (1 + round % 4), [&](u32 i) { return i + id; }));
        for (u32 link = 1; link <= 8; link++)
            chain<<<values.count / 128, 128, 0, stream>>>(values, link, id + 1);
        CUDA(cudaStreamSynchronize(stream));
        std::vector<u32> got = values.read();
        for (u32 i = 0; i < got.size(); i++)
            *wrong += got[i] != chained(i + id, 1, 8, id + 1);
    }
    CUDA(cudaStreamDestroy(own));
}

int main()
{
    std::vector<u32> wrong(8);
    std::vector<std::thread> threads;
    for (u32 id = 0; id < wrong.size(); id++)
        threads.emplace_back(work, id, &wrong[id]);
    for (std::thread &thread : threads)
        thread.join();
    EXPECT_EACH(wrong, 0);
    return finish();
}
