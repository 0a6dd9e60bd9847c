// Texel formats, textures over linear and pitched memory, and gathers.
#include "images.cuh"

constexpr u32 WIDTH = 10, HEIGHT = 6, TEXELS = WIDTH * HEIGHT;

template <class T> __global__ void read_plane(cudaTextureObject_t texture, T *out)
{
    out[threadIdx.x] = tex2D<T>(texture, threadIdx.x % WIDTH + 0.5f, threadIdx.x / WIDTH + 0.5f);
}

__global__ void fetch(const cudaTextureObject_t *texture, int *out)
{
    int2 texel = tex1Dfetch<int2>(*texture, threadIdx.x);
    out[threadIdx.x] = texel.x + texel.y;
}

__global__ void gather(cudaTextureObject_t texture, float4 *out)
{
    *out = tex2Dgather<float4>(texture, 3, 2, 1);
}

template <class Out, class Part>
std::vector<Part> plane(const cudaResourceDesc &resource, cudaTextureReadMode mode)
{
    cudaTextureDesc sampling = {};
    sampling.readMode = mode;
    Texture texture(resource, sampling);
    Array<Part> out(TEXELS * sizeof(Out) / sizeof(Part));
    read_plane<<<1, TEXELS>>>(texture.object, (Out *)out.data);
    return out.read();
}

static void check_formats()
{
    auto byte = [](u32 i) { return mix(i / 4) >> i % 4 * 8 & 255; };
    Image<uchar4> colours({WIDTH, HEIGHT}, 0, [](u32 i) { return bit_cast<uchar4>(mix(i)); });
    EXPECT_EACH((plane<uchar4, unsigned char>(colours.resource, cudaReadModeElementType)), byte(i));
    EXPECT_EACH_NEAR((plane<float4, float>(colours.resource, cudaReadModeNormalizedFloat)), byte(i) / 255.0,
                     1e-7);

    Image<short> heights({WIDTH, HEIGHT}, 0, [](u32 i) { return (short)mix(i); });
    EXPECT_EACH((plane<short, short>(heights.resource, cudaReadModeElementType)), (short)mix(i));
    EXPECT_EACH_NEAR((plane<float, float>(heights.resource, cudaReadModeNormalizedFloat)),
                     fmax((short)mix(i) / 32767.0, -1), 1e-7);
}

// The texture's handle is in device memory, and fetches beyond the end give zero.
static void check_linear()
{
    Array<int2> memory(tabulate(100, [](int i) { return int2{i, -3 * i}; }));
    cudaResourceDesc resource = {cudaResourceTypeLinear};
    resource.res.linear = {memory.data, cudaCreateChannelDesc<int2>(), 90 * sizeof(int2)};
    Texture texture(resource);
    Array<cudaTextureObject_t> handle(std::vector<cudaTextureObject_t>{texture.object});
    Array<int> out(100);
    fetch<<<1, 100>>>(handle, out);
    EXPECT_EACH(out.read(), i < 90 ? -2 * (int)i : 0);
}

static void check_pitched()
{
    Array<float> memory(tabulate(128 * HEIGHT, [](u32 i) { return uniform(i); }));
    cudaResourceDesc resource = {cudaResourceTypePitch2D};
    resource.res.pitch2D = {memory.data, cudaCreateChannelDesc<float>(), WIDTH, HEIGHT, 128 * sizeof(float)};
    EXPECT_EACH((plane<float, float>(resource, cudaReadModeElementType)),
                uniform(i / WIDTH * 128 + i % WIDTH));
}

static void check_gather()
{
    Image<float2> image({WIDTH, HEIGHT}, cudaArrayTextureGather, [](u32 i) { return float2{-1, (float)i}; });
    Texture texture(image.resource);
    Array<float4> out(1);
    gather<<<1, 1>>>(texture.object, out);
    float4 got = out.read()[0];
    EXPECT(got.x == 22 && got.y == 23 && got.z == 13 && got.w == 12);
}

int main()
{
    check_formats();
    check_linear();
    check_pitched();
    check_gather();
    return finish();
}
