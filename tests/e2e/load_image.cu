// Loads the file named by its argument, which is basic.cu as PTX, a fatbin or a cubin, and runs its kernel.
#include "check.cuh"

int main(int argc, char **argv)
{
    static char image[1 << 20];
    FILE *file = argc == 2 ? fopen(argv[1], "rb") : nullptr;
    if (!file || !fread(image, 1, sizeof image - 1, file) || !feof(file) || fclose(file)) {
        fprintf(stderr, "usage: load_image FILE, of less than 1 MiB\n");
        return 2;
    }
    cudaLibrary_t library;
    cudaKernel_t kernel;
    void *scale;
    size_t size;
    int five = 5, count = 100;
    CUDA(cudaLibraryLoadData(&library, image, nullptr, nullptr, 0, nullptr, nullptr, 0));
    CUDA(cudaLibraryGetKernel(&kernel, library, "scale_and_add"));
    CUDA(cudaLibraryGetGlobal(&scale, &size, library, "scale"));
    EXPECT(size == sizeof five);
    CUDA(cudaMemcpy(scale, &five, sizeof five, cudaMemcpyHostToDevice));

    Array<int> x(tabulate(count, [](int i) { return i; })), y(count);
    void *arguments[] = {&x.data, &y.data, &count};
    CUDA(cudaLaunchKernel((const void *)kernel, 2, 64, arguments, 0, nullptr));
    EXPECT_EACH(y.read(), 5 * i);
    CUDA_GIVES(cudaLibraryGetKernel(&kernel, library, "absent"), cudaErrorSymbolNotFound);
    CUDA(cudaLibraryUnload(library));
    return finish();
}
