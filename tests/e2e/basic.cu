// The calls that nearly every program makes. Built with each runtime and each kind of fatbin.
#include "check.cuh"

__constant__ int scale;

extern "C" __global__ void scale_and_add(const int *x, int *y, int count)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        y[i] += scale * x[i];
}

int main()
{
    int devices = 0, major = 0, three = 3;
    CUDA(cudaGetDeviceCount(&devices));
    CUDA(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
    EXPECT(devices >= 1 && major >= 8);

    Array<int> x(tabulate(1000, [](int i) { return i; })), y(tabulate(1000, [](int i) { return -7 * i; }));
    cudaStream_t stream;
    CUDA(cudaStreamCreate(&stream));
    CUDA(cudaMemcpyToSymbol(scale, &three, sizeof three));
    scale_and_add<<<8, 128>>>(x, y, 1000);
    scale_and_add<<<4, 256, 0, stream>>>(x, y, 999);
    CUDA(cudaStreamSynchronize(stream));
    CUDA(cudaStreamDestroy(stream));
    EXPECT_EACH(y.read(), (i < 999 ? -1 : -4) * (int)i);
    return finish();
}
