// Surfaces of every shape, read and written in place, and the boundary modes.
#include "images.cuh"

__global__ void scramble(cudaSurfaceObject_t surface, Shape shape)
{
    int x = threadIdx.x * sizeof(u32), y = threadIdx.y, z = threadIdx.z;
    switch (shape) {
    case LINE:
        return surf1Dwrite(mix(surf1Dread<u32>(surface, x)), surface, x);
    case PLANE:
        return surf2Dwrite(mix(surf2Dread<u32>(surface, x, y)), surface, x, y);
    case VOLUME:
        return surf3Dwrite(mix(surf3Dread<u32>(surface, x, y, z)), surface, x, y, z);
    case LINES:
        return surf1DLayeredwrite(mix(surf1DLayeredread<u32>(surface, x, z)), surface, x, z);
    case PLANES:
        return surf2DLayeredwrite(mix(surf2DLayeredread<u32>(surface, x, y, z)), surface, x, y, z);
    case CUBE:
        return surfCubemapwrite(mix(surfCubemapread<u32>(surface, x, y, z)), surface, x, y, z);
    case CUBES:
        return surfCubemapLayeredwrite(mix(surfCubemapLayeredread<u32>(surface, x, y, z)), surface, x, y, z);
    }
}

// The image is 4 x 2.
__global__ void beyond_edges(cudaSurfaceObject_t surface, u32 *out)
{
    out[0] = surf2Dread<u32>(surface, 40, 0, cudaBoundaryModeClamp);
    out[1] = surf2Dread<u32>(surface, -4, 5, cudaBoundaryModeClamp);
    out[2] = surf2Dread<u32>(surface, 16, 0, cudaBoundaryModeZero);
    out[3] = surf2Dread<uchar4>(surface, 4, 1).x;
    surf2Dwrite(99U, surface, 16, 0, cudaBoundaryModeZero);
}

int main()
{
    auto texel = [](u32 i) { return i + 10; };
    for (const Layout &layout : LAYOUTS) {
        Image<u32> image(layout.size, layout.flags | cudaArraySurfaceLoadStore, texel);
        dim3 block(image.size.width, image.size.height, image.size.depth);
        with_surface(image,
                     [&](cudaSurfaceObject_t surface) { scramble<<<1, block>>>(surface, layout.shape); });
        EXPECT_EACH(image.read(), mix(texel(i)));
    }

    const u32 want[4] = {13, 14, 0, 15};
    Image<u32> image({4, 2}, cudaArraySurfaceLoadStore, texel);
    Array<u32> out(4);
    with_surface(image, [&](cudaSurfaceObject_t surface) { beyond_edges<<<1, 1>>>(surface, out); });
    EXPECT_EACH(out.read(), want[i]);
    EXPECT_EACH(image.read(), texel(i));
    return finish();
}
