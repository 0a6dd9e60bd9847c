// Device printf gives the host's own formatting, once for each call, by the next wait.
#include "capture.cuh"

#define FORMATS(name, n)                                                                                     \
    "%d %5i|%-5u|%04x %#X %o %c %hd %lld %llu %lx %f %.2f %10.3e %g %s|%6s|%.2s 100%%\n", -n, n, n, 255 * n, \
        171 * n, 8 * n, 'A' + n, (short)-n, -(1LL << 40) * n, ~0ULL - n, 1UL << (32 + n), 0.5f * n,          \
        -2.125 * n, 12345.678 * n, 1e-7 * n, "literal", name, name

__global__ void formats(const char *name, int n)
{
    printf(FORMATS(name, n));
    printf("no arguments\n");
}

__global__ void some_threads()
{
    if (threadIdx.x % 3 == 0)
        printf("<%d,%d>\n", blockIdx.x, threadIdx.x);
}

int main()
{
    Array<char> name(std::vector<char>{'w', 'a', 'r', 'p', 0});
    char line[256];
    snprintf(line, sizeof line, FORMATS("warp", 3));
    std::string want = line + std::string("no arguments\n");
    std::string got = capture(stdout, [&] {
        formats<<<1, 1>>>(name, 3);
        wait_for_device();
    });
    EXPECT_CONTAINS(got, want.c_str());
    EXPECT(got.size() == want.size());

    // Threads print in any order. A blocking copy flushes too.
    got = capture(stdout, [&] {
        some_threads<<<4, 100>>>();
        name.read();
    });
    size_t size = 0;
    for (int block = 0; block < 4; block++)
        for (int thread = 0; thread < 100; thread += 3) {
            size += snprintf(line, sizeof line, "<%d,%d>\n", block, thread);
            EXPECT_CONTAINS(got, line);
        }
    EXPECT(got.size() == size);
    return finish();
}
