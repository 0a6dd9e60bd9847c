// Decides whether a result agrees with CUDA's.
#ifndef TW_TESTS_CONFORMANCE_COMPARE_H
#define TW_TESTS_CONFORMANCE_COMPARE_H

#include "tests/conformance/table.h"

// Whether PTX specifies the form's result for these inputs.
bool is_specified(const form *one, const uint64_t *inputs);
bool results_agree(const form *one, const uint64_t *inputs, unsigned output, uint64_t expected,
                   uint64_t actual);

#endif
