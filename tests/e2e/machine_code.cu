// Built without PTX, for a GPU older than sm_80: the launch must fail with CUDA's own error.
#include "check.cuh"

__global__ void nothing()
{
}

int main()
{
    nothing<<<1, 1>>>();
    CUDA_GIVES(cudaGetLastError(), cudaErrorNoKernelImageForDevice);
    return finish();
}
