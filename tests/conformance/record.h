// The file of results recorded from CUDA itself.
#ifndef TW_TESTS_CONFORMANCE_RECORD_H
#define TW_TESTS_CONFORMANCE_RECORD_H

#include "common/map.h"
#include "tests/conformance/table.h"

// All zeros is empty.
typedef struct record {
    tw_arena arena;
    tw_list(struct record_entry *) entries;
    tw_map by_key;
} record;

// Results are a column of the form's rows for each of its outputs.
void record_add(record *all, const form *one, uint64_t *results);
// NULL if the form, or its inputs, changed since the recording.
uint64_t *record_find(const record *all, const form *one, tw_arena *arena);

// These end the process when they fail.
void record_read(record *all, const char *path);
void record_write(const record *all, const char *path);

#endif
