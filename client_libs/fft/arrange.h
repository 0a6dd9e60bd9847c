// The parameter of the kernel that brings data into the layout that the worker transforms, and back.
#ifndef TW_CLIENT_LIBS_FFT_ARRANGE_H
#define TW_CLIENT_LIBS_FFT_ARRANGE_H

#include <stdint.h>

enum {
    TW_AXES = 4, // a row's first, and the batch's last
    TW_ARRANGING_THREADS = 256
};

typedef struct tw_layout {
    uint64_t address;
    uint64_t steps[TW_AXES]; // in bytes
    uint32_t is_complex;
} tw_layout;

typedef struct tw_arranging {
    tw_layout from, to;
    uint32_t lengths[TW_AXES];
    uint32_t is_half;       // the source has half of each row, and the rest follows by symmetry
    uint32_t batch_is_near; // neighbouring threads go along the batch
} tw_arranging;

#endif
