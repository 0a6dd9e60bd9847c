#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/conformance/random.h"
#include "tests/host/api.h"

#define HEAD ".version 7.0\n.target sm_75\n.address_size 64\n"
static char caller[] = HEAD ".extern .func (.param .b32 r) triple(.param .b32 x);\n"
                            ".visible .entry run(.param .u32 x, .param .u64 out) {\n"
                            ".reg .b32 %r; .reg .b64 %d; ld.param.u32 %r, [x]; ld.param.u64 %d, [out];\n"
                            "{ .param .b32 a; .param .b32 b; st.param.b32 [a], %r;\n"
                            "call (b), triple, (a); ld.param.b32 %r, [b]; }\n"
                            "st.global.u32 [%d], %r; ret; }\n";
static char callee[] = HEAD ".visible .func (.param .b32 r) triple(.param .b32 x) {\n"
                            ".reg .b32 %r; ld.param.b32 %r, [x]; mul.lo.u32 %r, %r, 3;\n"
                            "st.param.b32 [r], %r; ret; }\n";

static CUresult add_text(CUlinkState linker, char *text)
{
    return cuLinkAddData(linker, CU_JIT_INPUT_PTX, text, strlen(text) + 1, "unit", 0, NULL, NULL);
}

static void linked_units_call_each_other(void **state)
{
    (void)state;
    CUlinkState linker;
    void *image = NULL;
    size_t size = 0;
    OK(cuLinkCreate(0, NULL, NULL, &linker));
    OK(add_text(linker, caller));
    OK(add_text(linker, callee));
    FAILS(cuLinkAddFile(linker, CU_JIT_INPUT_PTX, "/no/such/file", 0, NULL, NULL), FILE_NOT_FOUND);
    OK(cuLinkDestroy(linker));
    OK(cuLinkCreate(0, NULL, NULL, &linker));
    OK(add_text(linker, caller));
    OK(add_text(linker, callee));
    assert_int_equal(cuLinkComplete(linker, &image, &size), CUDA_SUCCESS);
    // JIT clients keep the bytes, and load them later.
    void *kept = memcpy(malloc(size), image, size);
    OK(cuLinkDestroy(linker));
    CUmodule linked;
    CUfunction run;
    CUdeviceptr word = new_words(1, 0);
    OK(cuModuleLoadData(&linked, kept));
    free(kept);
    OK(cuModuleGetFunction(&run, linked, "run"));
    OK(launch_step(run, NULL, word, 14));
    EQUAL(read_word(word), 42);
}

// CUDA's compiler may find a fault earlier, and has no settled code for a missing function.
static void check_refusal(char *text, const char *culprit)
{
    char log[1024] = "";
    CUjit_option names[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)sizeof log}, *image;
    size_t size;
    CUlinkState linker;
    OK(cuLinkCreate(2, names, values, &linker));
    EQUAL(add_text(linker, text) || cuLinkComplete(linker, &image, &size), true);
    EQUAL(strstr(log, culprit) != NULL, true);
    OK(cuLinkDestroy(linker));
}

static void the_log_names_what_is_wrong(void **state)
{
    (void)state;
    check_refusal(caller, "triple");
    check_refusal((char[]){HEAD ".visible .entry k() { frobnicate; ret; }"}, "frobnicate");
}

// Through a file, so that the library knows the size.
static CUresult load_bytes(const void *bytes, size_t size)
{
    char path[64];
    int file = memfd_create("image", 0);
    EQUAL(write(file, bytes, size), size);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    CUmodule loaded;
    CUresult result = cuModuleLoad(&loaded, path);
    close(file);
    return result ? result : cuModuleUnload(loaded);
}

// What CUDA does with such bytes is not defined.
static void damaged_images_and_libraries_are_refused(void **state)
{
    (void)state;
    if (!on_telewarp())
        skip();
    CUlinkState linker;
    void *image;
    size_t size;
    OK(cuLinkCreate(0, NULL, NULL, &linker));
    char library[] = "!<arch>\nmember.o/       0           0     0     644     99        `\n\177ELF";
    for (size_t length = 1; length < sizeof library; length++) {
        // A library may end between two members.
        CUresult result = cuLinkAddData(linker, CU_JIT_INPUT_LIBRARY, library, length, "", 0, NULL, NULL);
        EQUAL(result, length != 8 ? CUDA_ERROR_INVALID_IMAGE : CUDA_SUCCESS);
    }
    OK(add_text(linker, callee));
    assert_int_equal(cuLinkComplete(linker, &image, &size), CUDA_SUCCESS);
    for (size_t length = 8; length < size; length += 7)
        FAILS(load_bytes(image, length), INVALID_IMAGE);
    uint8_t *bytes = image;
    uint64_t seed = 3;
    for (int round = 0; round < 100; round++) {
        uint32_t at = 8 + random_below(&seed, 32), change = 1 + random_below(&seed, 255);
        bytes[at] ^= (uint8_t)change;
        CUresult result = load_bytes(image, size);
        EQUAL(!result || result == CUDA_ERROR_INVALID_IMAGE || result == CUDA_ERROR_INVALID_PTX, true);
        bytes[at] ^= (uint8_t)change;
    }
    OK(load_bytes(image, size));
    OK(cuLinkDestroy(linker));
}

int test_linker(void)
{
    const struct CMUnitTest linker[] = {API_TEST(linked_units_call_each_other),
                                        API_TEST(the_log_names_what_is_wrong),
                                        API_TEST(damaged_images_and_libraries_are_refused)};
    return cmocka_run_group_tests(linker, NULL, NULL);
}
