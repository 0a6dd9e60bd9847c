// The table of instruction forms. docs/conformance.md describes its syntax.
#ifndef TW_TESTS_CONFORMANCE_TABLE_H
#define TW_TESTS_CONFORMANCE_TABLE_H

#include <stdbool.h>

#include "common/arena.h"
#include "tests/conformance/values.h"

enum {
    BLOCK_THREADS = 64
};

typedef struct form_options {
    double rows;  // a multiple of BLOCK_THREADS
    double batch; // the most forms in one kernel
    double bits;  // NaNs are compared bit for bit
    double video; // the result that PTX defines for a scalar video instruction passes too
    // An approximate result may be off by the largest of these: ulps, and two powers of two.
    double ulp, relative, absolute;
    // A result is unspecified when the last operand's magnitude is finite and outside this range.
    double least, most;
} form_options;

typedef struct operands {
    const kind *kinds[MAX_OPERANDS];
    unsigned count;
} operands;

typedef struct form {
    const char *group; // the name of its file
    const char *text;  // its line of the table, expanded
    const char *name;  // the statement under test
    const char *ptx;   // with `<` and `>` in place of each input and output
    operands inputs, outputs;
    form_options options;
} form;

typedef tw_list(form) form_list;

// Reads FOLDER/forms/*.txt. A mistake in them ends the process.
form_list table_read(tw_arena *arena, const char *folder);

#endif
