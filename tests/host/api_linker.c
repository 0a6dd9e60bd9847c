#include <stdlib.h>
#include <string.h>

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

int test_linker(void)
{
    const struct CMUnitTest linker[] = {API_TEST(linked_units_call_each_other),
                                        API_TEST(the_log_names_what_is_wrong)};
    return cmocka_run_group_tests(linker, NULL, NULL);
}
