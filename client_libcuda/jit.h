// The options that loading and linking take.
#ifndef TW_CLIENT_LIBCUDA_JIT_H
#define TW_CLIENT_LIBCUDA_JIT_H

#include "client_libcuda/call.h"

// The program's own arrays, which also receive the answers.
typedef struct tw_jit_options {
    unsigned count;
    CUjit_option *names;
    void **values;
} tw_jit_options;

CUresult tw_jit_check(const tw_jit_options *jit);
// Fills in the logs and the time. `failure` is empty after a success.
void tw_jit_answer(const tw_jit_options *jit, const char *failure, uint64_t nanoseconds);

#endif
