// One kernel that runs several forms, a row of inputs to each thread.
#ifndef TW_TESTS_CONFORMANCE_BATCH_H
#define TW_TESTS_CONFORMANCE_BATCH_H

#include "tests/conformance/gpu.h"
#include "tests/conformance/table.h"

typedef struct batch {
    gpu_launch launch;
    // For each form, where its results stand in the buffer: a column of `rows` values for each output.
    uint64_t **results;
} batch;

// The forms have the same number of rows.
batch batch_make(tw_arena *arena, const form *forms, size_t count);
// After the run, clears the bits of each result that are beyond its operand's width.
void batch_trim(const batch *done, const form *forms, size_t count);

#endif
