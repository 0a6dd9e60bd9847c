// The kinds of operand, and the edge and random values that each takes.
#ifndef TW_TESTS_CONFORMANCE_VALUES_H
#define TW_TESTS_CONFORMANCE_VALUES_H

#include <stddef.h>
#include <stdint.h>

enum {
    MAX_OPERANDS = 24
};

typedef enum family {
    INTEGER,
    FLOAT,
    RANGE,   // an integer from `low` to `high`
    COUNT,   // a shift count: mostly small, sometimes huge
    WHOLE,   // a float that holds an integer from `low` to `high`
    NIBBLES, // each nibble is one of those whose bit is set in `high`
} family;

typedef struct kind {
    const char *name;
    const char *type; // of the register
    unsigned bits;
    family family;
    unsigned exponent, mantissa; // a register holds as many such floats as fit
    int low, high;
} kind;

const kind *kind_named(const char *name, size_t length);

// The operands of one row. They depend on nothing but the kinds and the row's number.
void row_values(const kind *const *kinds, unsigned count, uint32_t row, uint64_t *values);

static inline unsigned float_bits(const kind *format)
{
    return 1 + format->exponent + format->mantissa;
}

static inline int float_bias(const kind *format)
{
    return (1 << (format->exponent - 1)) - 1;
}

// The value of the float in the lowest bits.
long double float_value(const kind *format, uint64_t bits);

#endif
