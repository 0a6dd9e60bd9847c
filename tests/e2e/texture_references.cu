// Texture and surface references, which only PTX and the driver's own calls still have.
#define CUDA_ENABLE_DEPRECATED
#include "images.cuh"

#include <cuda.h>

#define DRIVER(name, ...)                                                                      \
    do {                                                                                       \
        void *call;                                                                            \
        CUDA(cudaGetDriverEntryPointByVersion(#name, &call, CUDA_VERSION, cudaEnableDefault)); \
        CUDA((cudaError_t)((decltype(&name))call)(__VA_ARGS__));                               \
    } while (0)

static const char PTX[] = R"(
.version 8.0
.target sm_80
.address_size 64
.global .texref picture;
.global .texref table;
.global .surfref canvas;
.visible .entry paint()
{
    .reg .b32 x, offset, width, unused<3>;
    .reg .f32 u, sample, entry;
    .reg .b64 handle;
    mov.u32 x, %tid.x;
    cvt.rn.f32.u32 u, x;
    mul.f32 u, u, 0.25;
    tex.2d.v4.f32.f32 {sample, unused0, unused1, unused2}, [picture, {u, 0.5}];
    mov.u64 handle, table;
    tex.1d.v4.f32.s32 {entry, unused0, unused1, unused2}, [handle, {x}];
    txq.width.b32 width, [picture];
    cvt.rn.f32.u32 u, width;
    fma.rn.f32 sample, entry, u, sample;
    shl.b32 offset, x, 2;
    sust.b.1d.b32.trap [canvas, {offset}], {sample};
    ret;
})";

int main()
{
    Image<float> picture({4, 1}, 0, [](u32 i) { return (float)i; });
    Image<float> canvas({8}, cudaArraySurfaceLoadStore, [](u32) { return 0.0f; });
    Array<float> table(tabulate(8, [](u32 i) { return 10.0f * i; }));
    CUmodule module;
    CUfunction paint;
    CUtexref sampled, fetched;
    CUsurfref stored;
    size_t offset;
    DRIVER(cuModuleLoadData, &module, PTX);
    DRIVER(cuModuleGetFunction, &paint, module, "paint");
    DRIVER(cuModuleGetTexRef, &sampled, module, "picture");
    DRIVER(cuModuleGetTexRef, &fetched, module, "table");
    DRIVER(cuModuleGetSurfRef, &stored, module, "canvas");
    DRIVER(cuTexRefSetArray, sampled, (CUarray)picture.resource.res.array.array, CU_TRSA_OVERRIDE_FORMAT);
    DRIVER(cuTexRefSetFormat, fetched, CU_AD_FORMAT_FLOAT, 1);
    DRIVER(cuTexRefSetAddress, &offset, fetched, (CUdeviceptr)(table + 1), 24);
    DRIVER(cuSurfRefSetArray, stored, (CUarray)canvas.resource.res.array.array, 0);
    EXPECT(offset == 4);
    DRIVER(cuLaunchKernel, paint, 1, 1, 1, 8, 1, 1, 0, nullptr, nullptr, nullptr);

    // A launch keeps the settings that it was made with.
    DRIVER(cuTexRefSetFlags, sampled, CU_TRSF_NORMALIZED_COORDINATES);
    DRIVER(cuTexRefSetAddressMode, sampled, 0, CU_TR_ADDRESS_MODE_WRAP);
    DRIVER(cuTexRefSetFilterMode, sampled, CU_TR_FILTER_MODE_LINEAR);
    EXPECT_EACH(canvas.read(), i / 4 + (i < 7 ? 40 * i : 0));
    DRIVER(cuLaunchKernel, paint, 1, 1, 1, 8, 1, 1, 0, nullptr, nullptr, nullptr);
    EXPECT_EACH(canvas.read(), (i % 4 + (i + 3) % 4) / 2.0 + (i < 7 ? 40 * i : 0));

    CUfilter_mode filter;
    CUarray array;
    DRIVER(cuTexRefGetFilterMode, &filter, sampled);
    DRIVER(cuSurfRefGetArray, &array, stored);
    EXPECT(filter == CU_TR_FILTER_MODE_LINEAR && array == (CUarray)canvas.resource.res.array.array);
    DRIVER(cuModuleUnload, module);
    return finish();
}
