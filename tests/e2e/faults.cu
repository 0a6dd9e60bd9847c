// Runs a kernel that breaks the rule named by the argument, which must leave a sticky error.
#include "descend.cuh"
#include "images.cuh"

__global__ void write_beyond(cudaSurfaceObject_t surface)
{
    surf1Dwrite(1, surface, 4 * threadIdx.x);
}

__global__ void free_twice(void **block)
{
    if (!*block)
        *block = malloc(100);
    free(*block);
}

int main(int argc, char **argv)
{
    const char *fault = argc == 2 ? argv[1] : "";
    Array<u32> out(8);
    Image<int> line({8}, cudaArraySurfaceLoadStore, [](u32) { return 0; });
    if (!strcmp(fault, "surface")) {
        cudaSurfaceObject_t surface;
        CUDA(cudaCreateSurfaceObject(&surface, &line.resource));
        write_beyond<<<1, 8>>>(surface);
        wait_for_device();
        write_beyond<<<1, 9>>>(surface);
    } else if (!strcmp(fault, "free")) {
        free_twice<<<1, 1>>>((void **)out.data);
        wait_for_device();
        free_twice<<<1, 1>>>((void **)out.data);
    } else if (!strcmp(fault, "stack")) {
        run_descent<<<1, 8>>>(100, out);
    }
    CUDA_GIVES(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
    CUDA_GIVES(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
    // Nothing can be freed any more.
    _Exit(finish());
}
