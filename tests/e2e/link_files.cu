// Links linking.cu, as PTX, with its other unit in the kind of file that the name's ending tells.
#include <cuda.h>

#include "check.cuh"

// The program links only the runtime, which knows the driver.
#define DRIVER(name, ...) EXPECT(((decltype(&name))entry_point(#name))(__VA_ARGS__) == CUDA_SUCCESS)

static void *entry_point(const char *name)
{
    void *function;
    CUDA(cudaGetDriverEntryPointByVersion(name, &function, CUDA_VERSION, cudaEnableDefault));
    return function;
}

static CUjitInputType type_of(const char *path)
{
    const char *ending = strrchr(path, '.');
    return !strcmp(ending, ".fatbin")  ? CU_JIT_INPUT_FATBINARY
           : !strcmp(ending, ".cubin") ? CU_JIT_INPUT_CUBIN
           : !strcmp(ending, ".a")     ? CU_JIT_INPUT_LIBRARY
                                       : CU_JIT_INPUT_OBJECT;
}

int main(int argc, char **argv)
{
    if (argc != 3 || !strchr(argv[2], '.')) {
        fprintf(stderr, "usage: link_files FIRST.ptx SECOND.KIND\n");
        return 2;
    }
    Array<int> out(64);
    CUlinkState linker;
    void *image;
    size_t size;
    DRIVER(cuLinkCreate, 0, nullptr, nullptr, &linker);
    DRIVER(cuLinkAddFile, linker, CU_JIT_INPUT_PTX, argv[1], 0, nullptr, nullptr);
    DRIVER(cuLinkAddFile, linker, type_of(argv[2]), argv[2], 0, nullptr, nullptr);
    DRIVER(cuLinkComplete, linker, &image, &size);
    if (failures)
        return finish();
    cudaLibrary_t library;
    cudaKernel_t kernel;
    void *arguments[] = {&out.data};
    CUDA(cudaLibraryLoadData(&library, image, nullptr, nullptr, 0, nullptr, nullptr, 0));
    DRIVER(cuLinkDestroy, linker);
    CUDA(cudaLibraryGetKernel(&kernel, library, "_Z12in_this_unitPi"));
    CUDA(cudaLaunchKernel((const void *)kernel, 1, 64, arguments, 0, nullptr));
    EXPECT_EACH(out.read(), 9 * i + 1000 * (1 + i % 2) + 21);
    return finish();
}
