// Managed memory and variables, registered memory and stream-ordered allocation, as the runtime uses them.
#include "check.cuh"

__managed__ int total = 5;
__managed__ int *list;
__constant__ int factor = 3;

__global__ void scale_and_sum()
{
    list[threadIdx.x] *= factor;
    atomicAdd(&total, list[threadIdx.x]);
}

__global__ void increment(int *values)
{
    values[threadIdx.x]++;
}

static void use_managed()
{
    EXPECT(total == 5);
    int *values;
    CUDA(cudaMallocManaged(&values, 64 * sizeof(int)));
    list = values;
    for (int i = 0; i < 64; i++)
        list[i] = i;
    scale_and_sum<<<1, 64>>>();
    wait_for_device();
    EXPECT(total == 5 + 3 * 2016 && values[63] == 189);
    int copied = 0;
    CUDA(cudaMemcpyFromSymbol(&copied, total, sizeof copied));
    EXPECT(copied == total);
    cudaPointerAttributes facts;
    CUDA(cudaPointerGetAttributes(&facts, values));
    EXPECT(facts.type == cudaMemoryTypeManaged && facts.hostPointer == values);
    CUDA(cudaFree(values));
}

static void use_registered()
{
    const size_t size = 64 << 10;
    int *host = (int *)aligned_alloc(size, size), *mapped, *device;
    host[0] = 1;
    CUDA(cudaHostRegister(host, size, cudaHostRegisterMapped));
    CUDA(cudaHostGetDevicePointer(&mapped, host, 0));
    CUDA(cudaMallocAsync(&device, sizeof(int), 0));
    increment<<<1, 1>>>(mapped);
    CUDA(cudaMemcpyAsync(device, host, sizeof(int), cudaMemcpyDefault));
    increment<<<1, 1>>>(device);
    CUDA(cudaMemcpyAsync(host + 1, device, sizeof(int), cudaMemcpyDefault));
    CUDA(cudaFreeAsync(device, 0));
    wait_for_device();
    CUDA(cudaHostUnregister(host));
    EXPECT(host[0] == 2 && host[1] == 3);
    free(host);
}

static void use_variables_after_reset()
{
    total = 1;
    CUDA(cudaDeviceReset());
    total++;
    increment<<<1, 1>>>(&total);
    wait_for_device();
    EXPECT(total == 3);
}

int main()
{
    int supported = 0;
    CUDA(cudaDeviceGetAttribute(&supported, cudaDevAttrCanMapHostMemory, 0));
    CUDA(cudaSetDevice(0));
    use_managed();
    if (supported)
        use_registered();
    use_variables_after_reset();
    return finish();
}
