// A failed device assertion prints CUDA's message and leaves a sticky error.
#include "capture.cuh"

#include <assert.h>

__global__ void check_below(u32 limit)
{
    u32 t = blockIdx.x * blockDim.x + threadIdx.x;
#line 100
    assert(t < limit);
    __syncthreads();
}

int main()
{
    check_below<<<2, 64>>>(128);
    wait_for_device();

    cudaError_t status;
    std::string got = capture(stderr, [&] {
        check_below<<<2, 64>>>(127);
        status = cudaDeviceSynchronize();
    });
    CUDA_GIVES(status, cudaErrorAssert);
    EXPECT_CONTAINS(got, "assert.cu:100: void check_below(unsigned int): block: [1,0,0], thread: [63,0,0] "
                         "Assertion `t < limit` failed.\n");
    EXPECT(got.find("Assertion") == got.rfind("Assertion"));
    void *memory;
    CUDA_GIVES(cudaMalloc(&memory, 16), cudaErrorAssert);
    CUDA_GIVES(cudaDeviceSynchronize(), cudaErrorAssert);
    return finish();
}
