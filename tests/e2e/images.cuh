// CUDA arrays and texture objects for the texture and surface tests.
#pragma once

#include "check.cuh"

// A height or depth of 0 means that the array lacks that dimension. Layers count as depth.
template <class T> struct Image {
    cudaResourceDesc resource = {cudaResourceTypeArray};
    cudaExtent size;

    template <class F>
    Image(cudaExtent shape, u32 flags, F texel)
        : size({shape.width, shape.height ? shape.height : 1, shape.depth ? shape.depth : 1})
    {
        cudaChannelFormatDesc format = cudaCreateChannelDesc<T>();
        CUDA(cudaMalloc3DArray(&resource.res.array.array, &format, shape, flags));
        std::vector<T> texels =
            tabulate(size.width * size.height * size.depth, [&](u32 i) -> T { return texel(i); });
        cudaMemcpy3DParms copy = {};
        copy.srcPtr = pitched(texels);
        copy.dstArray = resource.res.array.array;
        copy.extent = size;
        copy.kind = cudaMemcpyHostToDevice;
        CUDA(cudaMemcpy3D(&copy));
    }
    Image(const Image &) = delete;
    ~Image()
    {
        CUDA(cudaFreeArray(resource.res.array.array));
    }
    cudaPitchedPtr pitched(std::vector<T> &texels) const
    {
        return {texels.data(), size.width * sizeof(T), size.width, size.height};
    }
    std::vector<T> read() const
    {
        std::vector<T> texels(size.width * size.height * size.depth);
        cudaMemcpy3DParms copy = {};
        copy.srcArray = resource.res.array.array;
        copy.dstPtr = pitched(texels);
        copy.extent = size;
        copy.kind = cudaMemcpyDeviceToHost;
        CUDA(cudaMemcpy3D(&copy));
        return texels;
    }
};

struct Texture {
    cudaTextureObject_t object;

    explicit Texture(const cudaResourceDesc &resource, const cudaTextureDesc &sampling = {},
                     const cudaResourceViewDesc *view = nullptr)
    {
        CUDA(cudaCreateTextureObject(&object, &resource, &sampling, view));
    }
    Texture(const Texture &) = delete;
    ~Texture()
    {
        CUDA(cudaDestroyTextureObject(object));
    }
};

template <class T, class F> __global__ void evaluate(T *out, u32 count, F element)
{
    u32 i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        out[i] = element(i);
}

// Like tabulate, on the device.
template <class T, class F> std::vector<T> on_device(u32 count, F element)
{
    Array<T> out(count);
    evaluate<<<(count + 63) / 64, 64>>>(out.data, count, element);
    return out.read();
}

template <class T, class F> void with_surface(const Image<T> &image, F launch)
{
    cudaSurfaceObject_t surface;
    CUDA(cudaCreateSurfaceObject(&surface, &image.resource));
    launch(surface);
    wait_for_device();
    CUDA(cudaDestroySurfaceObject(surface));
}

enum Shape {
    LINE,
    PLANE,
    VOLUME,
    LINES,
    PLANES,
    CUBE,
    CUBES
};

struct Layout {
    Shape shape;
    cudaExtent size;
    u32 flags, axes;
};

constexpr Layout LAYOUTS[] = {
    {LINE, {16, 0, 0}, 0, 1},
    {PLANE, {16, 4, 0}, 0, 2},
    {VOLUME, {8, 4, 2}, 0, 3},
    {LINES, {8, 0, 3}, cudaArrayLayered, 1},
    {PLANES, {4, 8, 3}, cudaArrayLayered, 2},
    {CUBE, {4, 4, 6}, cudaArrayCubemap, 2},
    {CUBES, {4, 4, 12}, cudaArrayCubemap | cudaArrayLayered, 2},
};
