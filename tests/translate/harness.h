// What the translator's tests share.
#ifndef TW_TESTS_TRANSLATE_HARNESS_H
#define TW_TESTS_TRANSLATE_HARNESS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "tests/conformance/random.h"
#include "translate/ir/build.h"
#include "translate/print/structure.h"

#define HEADING ".version 8.0\n.target sm_80\n.address_size 64\n"
// The body starts on line 5.
#define KERNEL(body)                                                                                   \
    HEADING ".entry k(.param .u64 p) { .reg .b32 %r<9>; .reg .b64 %d<9>; .reg .f32 %f<9>; .reg .pred " \
            "%p<9>;\n" body "\n}"

#define assert_contains(text, part)                                 \
    do {                                                            \
        if (!strstr(text, part))                                    \
            fail_msg("'%s' is missing from '%.2000s'", part, text); \
    } while (0)

// Runs IR with no memory on the host. Each store adds its value to `trace`.
typedef struct interpreter {
    tw_ir *ir;
    uint64_t *values, *variables;
    uint32_t arguments[8], thread;
    uint64_t trace;
} interpreter;

interpreter interpreter_for(tw_ir *ir);
void interpret_graph(interpreter *in);
void interpret_nodes(interpreter *in, const tw_nodes *nodes);
uint64_t value_of(const interpreter *in, const tw_value *value);

#endif
