// Formatted stores, reductions, and loads that are wider than a texel.
#include "images.cuh"

#include <limits>

typedef cudaSurfaceObject_t Handle;
constexpr u32 WIDTH = 23;

HD int channel(u32 i)
{
    return (int)mix(i) >> i % 31;
}

__global__ void store_formatted(Handle surface)
{
    u32 i = threadIdx.x;
    asm volatile("sust.p.2d.v4.b32.zero [%0, {%1, %2}], {%3, %4, %5, %6};" ::"l"(surface), "r"(i), "r"(0),
                 "r"(channel(4 * i)), "r"(channel(4 * i + 1)), "r"(channel(4 * i + 2)),
                 "r"(channel(4 * i + 3)));
}

// Channels saturate, and those that the texel lacks are dropped.
template <class Texel, class Part> void check_formatted()
{
    Image<Texel> image({WIDTH, 1}, cudaArraySurfaceLoadStore, [](u32) { return Texel{}; });
    with_surface(image, [](Handle surface) { store_formatted<<<1, 32>>>(surface); });
    const auto texels = image.read();
    const u32 channels = sizeof(Texel) / sizeof(Part);
    const s64 least = std::numeric_limits<Part>::min(), most = std::numeric_limits<Part>::max();
    auto given = [&](u32 i) { return least ? (s64)channel(i) : (s64)(u32)channel(i); };
    EXPECT_EACH(std::vector<Part>((Part *)&texels[0], (Part *)&texels[0] + WIDTH * channels),
                min(max(given(i / channels * 4 + i % channels), least), most));
}

// With one address for all lanes, CUDA took the formatted minimum as unsigned, so this one has two.
__global__ void reduce(Handle surface)
{
    int x = channel(threadIdx.x);
    asm volatile("sured.b.add.1d.u32.trap [%0, {%2}], %1; sured.b.min.1d.u32.trap [%0, {%3}], %1;"
                 "sured.b.max.1d.s32.trap [%0, {%4}], %1; sured.p.min.1d.b32.trap [%0, {%5}], %1;"
                 "sured.b.or.1d.b32.zero [%0, {%6}], %1;" ::"l"(surface),
                 "r"(x), "r"(0), "r"(4), "r"(8), "r"(3 + threadIdx.x % 2), "r"(20));
}

static void check_reductions()
{
    Image<int> image({5}, cudaArraySurfaceLoadStore, [](u32) { return 1000; });
    with_surface(image, [](Handle surface) { reduce<<<1, 64>>>(surface); });
    int want[5] = {1000, 1000, 1000, 1000, 1000};
    for (u32 i = 0; i < 64; i++) {
        want[0] = (u32)want[0] + channel(i);
        want[1] = min((u32)want[1], (u32)channel(i));
        want[2] = max(want[2], channel(i));
        want[3 + i % 2] = min(want[3 + i % 2], channel(i));
    }
    EXPECT_EACH(image.read(), want[i]);
}

// An access must lie wholly within its row.
static void check_wide_loads()
{
    Image<unsigned char> image({WIDTH, 2}, cudaArraySurfaceLoadStore, [](u32 i) { return (unsigned char)i; });
    with_surface(image, [](Handle surface) {
        auto got = on_device<u32>(8, [=] __device__(u32 i) {
            return surf2Dread<uchar4>(surface, 4 * i, 1, cudaBoundaryModeZero).w +
                   100 * (surf2Dread<uint4>(surface, 16 * i, 1, cudaBoundaryModeClamp).w >> 24);
        });
        EXPECT_EACH(got, (i < 5 ? WIDTH + 4 * i + 3 : 0) + 100 * (WIDTH + 15));
    });
}

int main()
{
    check_formatted<unsigned char, unsigned char>();
    check_formatted<char2, signed char>();
    check_formatted<uchar4, unsigned char>();
    check_formatted<short4, short>();
    check_formatted<int4, int>();
    check_reductions();
    check_wide_loads();
    return finish();
}
