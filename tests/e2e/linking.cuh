// What linking.cu and linking_other.cu share.
#pragma once

extern __device__ int calls;
extern __constant__ int offsets[2];

__device__ int from_other_unit(int x);
__global__ void in_other_unit(int *out);

// Both units define this one.
template <int factor> __device__ __noinline__ int times(int x)
{
    return factor * x;
}
