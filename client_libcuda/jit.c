#include "client_libcuda/jit.h"

#include <stdio.h>
#include <string.h>

static void **jit_value(const tw_jit_options *jit, CUjit_option name)
{
    for (unsigned i = 0; i < jit->count; i++) {
        if (jit->names[i] == name)
            return &jit->values[i];
    }
    return NULL;
}

static void write_log(const tw_jit_options *jit, CUjit_option buffer_name, CUjit_option size_name,
                      const char *text)
{
    void **buffer = jit_value(jit, buffer_name), **size = jit_value(jit, size_name);
    size_t room = size ? (unsigned)(uintptr_t)*size : 0;
    if (!buffer || !*buffer || !room)
        return;
    snprintf(*buffer, room, "%s", text);
    *size = (void *)strlen(*buffer);
}

// The other options tune NVIDIA's compiler, and change no result.
void tw_jit_answer(const tw_jit_options *jit, const char *failure, uint64_t nanoseconds)
{
    write_log(jit, CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, "");
    write_log(jit, CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, failure);
    void **time = jit_value(jit, CU_JIT_WALL_TIME);
    if (time)
        memcpy(time, &(float){(float)nanoseconds / 1e6F}, sizeof(float));
}

CUresult tw_jit_check(const tw_jit_options *jit)
{
    TW_REQUIRE(!jit->count || (jit->names && jit->values));
    void **symbols = jit_value(jit, CU_JIT_GLOBAL_SYMBOL_COUNT);
    return symbols && *symbols ? tw_unsupported("CU_JIT_GLOBAL_SYMBOL_NAMES") : CUDA_SUCCESS;
}
