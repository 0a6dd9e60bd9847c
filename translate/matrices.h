// The products that a device with TW_HAS_MATRICES computes itself. Each has 16 x 8 results, and factors whose
// lines take 256 bits. A lane holds the same elements as in PTX's mma, but has those of its upper row first.
#ifndef TW_TRANSLATE_MATRICES_H
#define TW_TRANSLATE_MATRICES_H

#include <stdint.h>

enum {
    TW_NATIVE_ROWS = 16,
    TW_NATIVE_COLUMNS = 8,
    TW_NATIVE_LINE_BITS = 256
};

typedef struct tw_native_product {
    char kind; // of the factors and the sums alike: f, s or u
    uint8_t factor_bits, sum_bits;
} tw_native_product;

static const tw_native_product tw_native_products[] = {
    {'f', 16, 16}, {'f', 16, 32}, {'s', 8, 32}, {'u', 8, 32}};

#endif
