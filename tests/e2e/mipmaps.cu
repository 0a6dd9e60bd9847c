// Mipmaps: explicit levels, gradients, biases, clamps and views. Every texel holds its level's number.
#include "images.cuh"

typedef cudaTextureObject_t Handle;
constexpr u32 LEVELS = 6, STEPS = 128;

struct Mipmap {
    cudaResourceDesc resource = {cudaResourceTypeMipmappedArray};

    Mipmap(cudaExtent size, u32 flags)
    {
        cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
        CUDA(cudaMallocMipmappedArray(&resource.res.mipmap.mipmap, &format, size, 99, flags));
        for (u32 level = 0; level < LEVELS; level++) {
            cudaMemcpy3DParms copy = {};
            CUDA(cudaGetMipmappedArrayLevel(&copy.dstArray, resource.res.mipmap.mipmap, level));
            CUDA(cudaArrayGetInfo(&format, &size, nullptr, copy.dstArray));
            copy.extent = {size.width, size.height, size.depth ? size.depth : 1};
            std::vector<float> texels(size.width * size.height * copy.extent.depth, level);
            copy.srcPtr = {texels.data(), size.width * sizeof(float), size.width, size.height};
            copy.kind = cudaMemcpyHostToDevice;
            CUDA(cudaMemcpy3D(&copy));
        }
        cudaArray_t beyond;
        CUDA_GIVES(cudaGetMipmappedArrayLevel(&beyond, resource.res.mipmap.mipmap, LEVELS),
                   cudaErrorInvalidValue);
    }
    ~Mipmap()
    {
        CUDA(cudaFreeMipmappedArray(resource.res.mipmap.mipmap));
    }
};

static cudaTextureDesc sampling(cudaTextureFilterMode filter, float bias = 0, float least = 0,
                                float most = 20)
{
    cudaTextureDesc result = {{}, filter};
    result.normalizedCoords = true;
    result.mipmapFilterMode = filter;
    result.mipmapLevelBias = bias;
    result.minMipmapLevelClamp = least;
    result.maxMipmapLevelClamp = most;
    return result;
}

HD float wanted(u32 i)
{
    return i / 16.0f - 1;
}

static float held(float level, float least = 0, float most = LEVELS - 1)
{
    return fmin(fmax(level, least), most);
}

static std::vector<float> by_level(const Texture &texture)
{
    return on_device<float>(STEPS, [t = texture.object] __device__(u32 i) {
        return tex2DLod<float>(t, uniform(i), 0.3f, wanted(i));
    });
}

static void check_levels(const Mipmap &plane)
{
    EXPECT_EACH(by_level(Texture(plane.resource, sampling(cudaFilterModeLinear))), held(wanted(i)));
    EXPECT_EACH(by_level(Texture(plane.resource, sampling(cudaFilterModePoint))),
                floor(held(wanted(i)) + 0.5));
    EXPECT_EACH(by_level(Texture(plane.resource, sampling(cudaFilterModeLinear, 0.75f, 1.25f, 3.5f))),
                held(wanted(i) + 0.75f, 1.25f, 3.5f));
    const cudaResourceViewDesc view = {cudaResViewFormatFloat1, 45, 20, 0, 2, 4};
    EXPECT_EACH(by_level(Texture(plane.resource, sampling(cudaFilterModeLinear), &view)),
                held(wanted(i) + 2, 2, 4));

    Texture texture(plane.resource, sampling(cudaFilterModePoint));
    auto sizes = on_device<u32>(8, [t = texture.object] __device__(u32 level) {
        u32 width, height;
        asm("txq.level.width.b32 %0, [%2], %3; txq.level.height.b32 %1, [%2], %3;"
            : "=&r"(width), "=r"(height)
            : "l"(t), "r"(level));
        return 100 * width + height;
    });
    EXPECT_EACH(sizes, i < LEVELS ? 100 * (45 >> i) + max(20 >> i, 1) : 0);
}

// Equal gradients make a diagonal that is longer than either.
static void check_gradients(const Mipmap &plane)
{
    const double tolerance = 0.012;
    Texture texture(plane.resource, sampling(cudaFilterModeLinear));
    auto got = on_device<float>(STEPS, [t = texture.object] __device__(u32 i) {
        float2 along = {0, exp2f(wanted(i)) / 20};
        return tex2DGrad<float>(t, 0.5f, 0.5f, along, i % 2 ? along : float2{-along.y / 3, 0});
    });
    EXPECT_EACH_NEAR(got, held(wanted(i) + (i % 2 ? log2(11.0 / 8) : 0)), tolerance);

    Mipmap volume({4, 8, 32}, 0), cube({32, 32, 6}, cudaArrayCubemap);
    Texture solid(volume.resource, sampling(cudaFilterModeLinear)),
        sky(cube.resource, sampling(cudaFilterModeLinear));
    got = on_device<float>(STEPS, [t = solid.object] __device__(u32 i) {
        float step = exp2f(wanted(i));
        return tex3DGrad<float>(t, 0.5f, 0.5f, 0.5f, {step / 4, step / 8, step / 32}, {});
    });
    EXPECT_EACH_NEAR(got, held(wanted(i) + log2(1 + 11.0 / 32 + 0.25)), tolerance);
    got = on_device<float>(STEPS / 2, [t = sky.object] __device__(u32 i) {
        return texCubemapGrad<float>(t, -2, 0.1f, 0.2f, {0, exp2f(wanted(i)) / 8, 0}, {});
    });
    EXPECT_EACH_NEAR(got, held(wanted(i)), tolerance);
}

int main()
{
    Mipmap plane({45, 20}, 0), layers({32, 2, 3}, cudaArrayLayered);
    check_levels(plane);
    check_gradients(plane);
    Texture texture(layers.resource, sampling(cudaFilterModeLinear));
    auto got = on_device<float>(STEPS, [t = texture.object] __device__(u32 i) {
        return tex2DLayeredLod<float>(t, uniform(i), 0.3f, i % 5, wanted(i));
    });
    EXPECT_EACH(got, held(wanted(i)));
    return finish();
}
