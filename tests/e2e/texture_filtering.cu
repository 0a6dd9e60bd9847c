// The arithmetic of sampling at arbitrary coordinates: weights, rounding, borders, offsets and cube edges.
#include "images.cuh"

#include <cuda_fp16.h>

typedef cudaTextureObject_t Handle;
constexpr u32 SAMPLES = 2048;
constexpr cudaTextureAddressMode WRAP = cudaAddressModeWrap, CLAMP = cudaAddressModeClamp;
constexpr cudaTextureDesc LINEAR = {{CLAMP, CLAMP, CLAMP}, cudaFilterModeLinear};

template <> cudaChannelFormatDesc cudaCreateChannelDesc<__half>()
{
    return cudaCreateChannelDescHalf();
}

// Between the centres of the first two texels.
HD float between(u32 i, u32 axis)
{
    return 0.5f + uniform(3 * i + axis);
}

// In 256ths: what each of the eight texels gets.
static int weight(u32 i, u32 axes, u32 corner)
{
    int share = 256;
    for (u32 axis : {2, 0, 1}) {
        int fraction = axis < axes ? floor((between(i, axis) - 0.5) * 256 + 0.5) : 0;
        int further = (share * fraction + (axis == 1 && corner % 2 == 0 ? 127 : 128)) / 256;
        share = corner >> axis & 1 ? further : share - further;
    }
    return share;
}

static std::vector<float> sample_square(Handle texture)
{
    return on_device<float>(
        SAMPLES, [=] __device__(u32 i) { return tex2D<float>(texture, between(i, 0), between(i, 1)); });
}

static void check_weights()
{
    auto texel = [](u32 i) { return (float)(mix(i) % 4096); };
    Image<float> square({2, 2}, 0, texel), cube({2, 2, 2}, 0, texel),
        flat({2, 2}, 0, [](u32) { return 0.1f; });
    cudaTextureDesc bordered = LINEAR;
    bordered.addressMode[0] = cudaAddressModeBorder;
    for (const cudaTextureDesc &sampling : {LINEAR, bordered}) {
        EXPECT_EACH(sample_square(Texture(square.resource, sampling).object),
                    SUM(0, 4, weight(i, 2, u) * texel(u)) / 256);
        EXPECT_EACH(sample_square(Texture(flat.resource, sampling).object), 0.1f);
    }
    Texture volume(cube.resource, LINEAR);
    auto got = on_device<float>(SAMPLES, [t = volume.object] __device__(u32 i) {
        return tex3D<float>(t, between(i, 0), between(i, 1), between(i, 2));
    });
    EXPECT_EACH(got, SUM(0, 8, weight(i, 3, u) * texel(u)) / 256);
}

// Bytes are blended to 16 bits, and halves to a half.
static void check_narrow()
{
    auto byte = [](u32 i) { return (unsigned char)mix(i); };
    Image<unsigned char> bytes({2, 2}, 0, byte);
    cudaTextureDesc sampling = LINEAR;
    sampling.readMode = cudaReadModeNormalizedFloat;
    EXPECT_EACH(sample_square(Texture(bytes.resource, sampling).object),
                (float)((SUM(0, 4, weight(i, 2, u) * byte(u)) * 257 + 128) / 256 / 65535.0));

    auto whole = [](u32 i) { return 1024 + mix(i) % 1024; };
    Image<__half> halves({2, 2}, 0, [&](u32 i) { return __float2half(whole(i)); });
    EXPECT_EACH(sample_square(Texture(halves.resource, LINEAR).object),
                (SUM(0, 4, weight(i, 2, u) * whole(u)) + 128) / 256);
}

// A NaN with no weight leaves no trace.
static void check_specials()
{
    const float texels[] = {3, NAN, INFINITY, 5};
    Image<float> line({4}, 0, [&](u32 i) { return texels[i]; });
    Texture texture(line.resource, LINEAR);
    auto got = on_device<float>(
        9, [t = texture.object] __device__(u32 i) { return tex1D<float>(t, i < 8 ? i * 0.5f : NAN); });
    EXPECT(got[0] == 3 && got[1] == 3 && isnan(got[2]) && got[6] == INFINITY && got[7] == 5 && got[8] == 3);
}

// A normalised coordinate is cut to 21, 22 or 23 bits, by the size.
static void check_normalised(u32 width, int bits)
{
    Image<u32> line({width}, 0, [](u32 i) { return i; });
    cudaTextureDesc sampling = {};
    sampling.normalizedCoords = true;
    Texture texture(line.resource, sampling);
    auto at = tabulate(SAMPLES, [&](u32 i) { return (float)(mix(i) % (3 * width)) / width - 1; });
    Array<float> points(at);
    auto got = on_device<u32>(
        SAMPLES, [t = texture.object, x = points.data] __device__(u32 i) { return tex1D<u32>(t, x[i]); });
    EXPECT_EACH(got, (((s64)floor(ldexp(at[i], bits)) & ((1 << bits) - 1)) * width) >> bits);
}

static std::vector<float> colours(Handle texture, u32 count)
{
    return on_device<float>(4 * count, [=] __device__(u32 i) {
        float4 colour = tex1D<float4>(texture, i / 4 + 0.5f);
        return (&colour.x)[i % 4];
    });
}

static void check_colours()
{
    Image<uchar4> line({256}, 0, [](u32 i) { return bit_cast<uchar4>(i * 0x01010101); });
    cudaTextureDesc sampling = {
        {cudaAddressModeBorder}, cudaFilterModePoint, cudaReadModeNormalizedFloat, 0, {0.25f, -1, 2, 0.6f}};
    const int border[] = {64, 0, 255, 153};
    EXPECT_EACH(colours(Texture(line.resource, sampling).object, 257),
                (i < 1024 ? i / 4 : border[i % 4]) / 255.0f);
    sampling.sRGB = true;
    auto got = colours(Texture(line.resource, sampling).object, 256);
    auto light = [](double x) { return x <= 0.04045 ? x / 12.92 : pow((x + 0.055) / 1.055, 2.4); };
    EXPECT_EACH_NEAR(got, i % 4 == 3 ? i / 4 / 255.0 : light(i / 4 / 255.0),
                     light(i / 4 / 255.0) / 150 + 1e-7);
    EXPECT(got[4 * 100] == 8320 / 65536.0f && got[4 * 252] == 64000 / 65536.0f);
}

static void check_offsets_and_halves()
{
    Image<float2> image({5, 3}, 0, [](u32 i) { return float2{(float)i, i / 3.0f}; });
    cudaTextureDesc sampling = {{WRAP, cudaAddressModeMirror}};
    sampling.normalizedCoords = true;
    Texture texture(image.resource, sampling);
    auto got = on_device<u32>(256, [t = texture.object] __device__(u32 i) {
        u32 pair;
        asm("{.reg .b32 unused; tex.2d.v2.f16x2.f32 {%0, unused}, [%1, {%2, %2}], {%3, %4};}"
            : "=r"(pair)
            : "l"(t), "f"(0.01f), "r"(i % 16 - 8), "r"(i / 16 - 8));
        return pair;
    });
    auto wanted = [](u32 i) {
        u32 row = (i / 16 + 4) % 6, index = min(row, 5 - row) * 5 + (i % 16 + 2) % 5;
        return bit_cast<u32>(__floats2half2_rn(index, index / 3.0f));
    };
    EXPECT_EACH(got, wanted(i));
}

// Each face has one value, so the middle of an edge gives the mean of two, and a corner that of three.
static void check_seamless()
{
    Image<float> cube({4, 4, 6}, cudaArrayCubemap, [](u32 i) { return (float)(1 << i / 16); });
    cudaTextureDesc sampling = LINEAR;
    sampling.normalizedCoords = sampling.seamlessCubemap = true;
    Texture texture(cube.resource, sampling);
    auto got = on_device<float>(27, [t = texture.object] __device__(u32 i) {
        return texCubemap<float>(t, i % 3 - 1.0f, i / 3 % 3 - 1.0f, i == 13 ? 1 : i / 9 - 1.0f);
    });
    auto mean = [](u32 i) {
        const u32 signs[] = {i % 3, i / 3 % 3, i == 13 ? 2 : i / 9};
        return SUM(0, 3, signs[u] == 1 ? 0 : 1 << (2 * u + !signs[u])) / SUM(0, 3, 1.0 * (signs[u] != 1));
    };
    EXPECT_EACH_NEAR(got, mean(i), i % 3 != 1 && i / 3 % 3 != 1 && i / 9 != 1 ? 0.1 : 0);
}

int main()
{
    check_weights();
    check_narrow();
    check_specials();
    for (u32 width : {13, 8191, 8193, 16385, 40000, 65535, 65537, 131071})
        check_normalised(width, width <= 8192 ? 21 : width <= 65536 ? 22 : 23);
    check_colours();
    check_offsets_and_halves();
    check_seamless();
    return finish();
}
