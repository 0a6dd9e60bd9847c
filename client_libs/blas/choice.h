// Picks the kernel for a product, by its shape and the device.
#ifndef TW_CLIENT_LIBS_BLAS_CHOICE_H
#define TW_CLIENT_LIBS_BLAS_CHOICE_H

#include "client_libs/blas/product.h"

// A row of tiles.def.
typedef struct tw_tile {
    const char *name, *ptx;
    tw_element arithmetic;
    bool is_tensor;
    unsigned rows, columns, depth, threads;
    double alone, crowded;
} tw_tile;

typedef struct tw_choice {
    const tw_tile *tile;     // or NULL for the plain kernel
    unsigned slices;         // of the depth
    bool turns;              // the product is to be transposed first
    bool is_worth_a_variant; // of the plain kernel, which has to be compiled
} tw_choice;

tw_choice tw_choose(const tw_call *call, const tw_product *product);
bool tw_is_tile_name(const char *name);

#endif
