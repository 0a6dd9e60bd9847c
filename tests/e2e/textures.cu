// Textures of every shape, in every address mode, with both filters and both kinds of coordinate.
#include "images.cuh"

constexpr u32 SAMPLES = 256;

struct Point {
    float at[3];
    int layer;
};

__global__ void sample(cudaTextureObject_t texture, Shape shape, const Point *points, float *out)
{
    Point p = points[threadIdx.x];
    float x = p.at[0], y = p.at[1], z = p.at[2];
    out[threadIdx.x] = shape == LINE     ? tex1D<float>(texture, x)
                       : shape == PLANE  ? tex2D<float>(texture, x, y)
                       : shape == VOLUME ? tex3D<float>(texture, x, y, z)
                       : shape == LINES  ? tex1DLayered<float>(texture, x, p.layer)
                       : shape == PLANES ? tex2DLayered<float>(texture, x, y, p.layer)
                       : shape == CUBE   ? texCubemap<float>(texture, x, y, z)
                                         : texCubemapLayered<float>(texture, x, y, z, p.layer);
}

static float texel(u32 index)
{
    return 1 + mix(index) % 200;
}

// Gives -1 for the border.
static int address(int i, int size, cudaTextureAddressMode mode)
{
    int period = i & (2 * size - 1);
    return mode == cudaAddressModeWrap     ? period % size
           : mode == cudaAddressModeMirror ? min(period, 2 * size - 1 - period)
           : mode == cudaAddressModeClamp  ? min(max(i, 0), size - 1)
           : i >= 0 && i < size            ? i
                                           : -1;
}

// The point is in texels.
static float filtered(const Layout &layout, const int *sizes, const cudaTextureDesc &sampling, Point point)
{
    bool linear = sampling.filterMode == cudaFilterModeLinear;
    float sum = 0;
    for (u32 corner = 0; corner < (linear ? 1U << layout.axes : 1); corner++) {
        float weight = 1;
        int index = point.layer;
        for (int axis = layout.axes - 1; axis >= 0; axis--) {
            float at = point.at[axis] - 0.5f * linear, fraction = at - floorf(at);
            int far = corner >> axis & 1,
                i = address(floorf(at) + far, sizes[axis], sampling.addressMode[axis]);
            weight *= i < 0 ? 0 : !linear ? 1 : far ? fraction : 1 - fraction;
            index = index * sizes[axis] + i;
        }
        sum += weight * texel(index);
    }
    return sum;
}

static std::vector<float> sampled(const Layout &layout, const cudaTextureDesc &sampling,
                                  const std::vector<Point> &at)
{
    Image<float> image(layout.size, layout.flags, texel);
    Texture texture(image.resource, sampling);
    Array<Point> points(at);
    Array<float> out(SAMPLES);
    sample<<<1, SAMPLES>>>(texture.object, layout.shape, points, out);
    return out.read();
}

// Coordinates are quarters of a texel, so that the hardware's 8-bit weights are exact.
static void check_flat(const Layout &layout, const cudaTextureDesc &sampling)
{
    const int sizes[3] = {(int)layout.size.width, (int)layout.size.height, (int)layout.size.depth};
    std::vector<Point> points(SAMPLES), given(SAMPLES);
    for (u32 i = 0; i < SAMPLES; i++) {
        points[i].layer = given[i].layer = layout.flags ? i % sizes[2] : 0;
        for (u32 axis = 0; axis < layout.axes; axis++) {
            int size = sizes[axis], margin = i % 2 ? size + 2 : 1;
            points[i].at[axis] = mix(3 * i + axis) % (4 * size + 8 * margin) / 4.0f - margin;
            given[i].at[axis] = points[i].at[axis] / (sampling.normalizedCoords ? size : 1);
        }
    }
    int before = failures;
    EXPECT_EACH_NEAR(sampled(layout, sampling, given), filtered(layout, sizes, sampling, points[i]), 1e-3);
    if (failures > before)
        FAIL("with shape %d, address mode %d, filter %d, normalised %d", layout.shape,
             sampling.addressMode[0], sampling.filterMode, sampling.normalizedCoords);
}

// Aims at the centre of each texel of each face, from several distances.
static void check_cube(const Layout &layout)
{
    u32 texels = 16 * layout.size.depth;
    std::vector<Point> points = tabulate(SAMPLES, [&](u32 i) {
        float m = 1 + i % 3, s = m * (i % 4 - 1.5f) / 2, t = m * (i / 4 % 4 - 1.5f) / 2;
        const Point faces[6] = {{{m, -t, -s}}, {{-m, -t, s}}, {{s, m, t}},
                                {{s, -m, -t}}, {{s, -t, m}},  {{-s, -t, -m}}};
        Point point = faces[i / 16 % 6];
        point.layer = i % texels / 96;
        return point;
    });
    cudaTextureDesc sampling = {};
    sampling.normalizedCoords = true;
    EXPECT_EACH(sampled(layout, sampling, points), texel(i % texels));
}

int main()
{
    for (const Layout &layout : LAYOUTS) {
        if (layout.flags & cudaArrayCubemap) {
            check_cube(layout);
            continue;
        }
        for (auto mode :
             {cudaAddressModeClamp, cudaAddressModeBorder, cudaAddressModeWrap, cudaAddressModeMirror})
            for (auto filter : {cudaFilterModePoint, cudaFilterModeLinear}) {
                // NVIDIA's GPUs filter a 1D texture in y too, so a border there would halve its values.
                cudaTextureDesc sampling = {{mode, layout.axes > 1 ? mode : cudaAddressModeClamp, mode},
                                            filter};
                if (mode == cudaAddressModeClamp || mode == cudaAddressModeBorder)
                    check_flat(layout, sampling);
                sampling.normalizedCoords = true;
                check_flat(layout, sampling);
            }
    }
    return finish();
}
