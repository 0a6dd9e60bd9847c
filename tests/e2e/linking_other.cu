// The second translation unit of linking.cu.
#include "linking.cuh"

__device__ int calls;
static __device__ int own = 20;

__device__ int from_other_unit(int x)
{
    atomicAdd(&calls, 1);
    return times<3>(x) + offsets[x % 2] + own;
}

__global__ void in_other_unit(int *out)
{
    out[threadIdx.x] = from_other_unit(threadIdx.x);
}
