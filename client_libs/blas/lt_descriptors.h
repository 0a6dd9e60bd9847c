// cuBLASLt's descriptors. Programs may make room for them themselves, so their sizes are bounded.
#ifndef TW_CLIENT_LIBS_BLAS_LT_DESCRIPTORS_H
#define TW_CLIENT_LIBS_BLAS_LT_DESCRIPTORS_H

#include <stdint.h>

#define TW_LT_DEFAULT_TYPE UINT32_MAX

typedef struct tw_lt_layout {
    uint32_t type, order;
    int64_t rows, columns, leading, batch_step, plane_offset;
    int32_t batches;
    uint32_t batch_mode;
} tw_lt_layout;

typedef struct tw_lt_matmul {
    uint32_t compute, scale_type, pointer_mode, a_op, b_op, c_op, fill, epilogue;
    uint32_t bias_type, aux_type;
    void *bias, *aux;
    int64_t bias_batch_step, aux_leading, aux_batch_step, alpha_batch_step;
    void *scales[7]; // for FP8
    uint32_t scale_modes[4], sm_count_target;
    uint8_t accumulates_fast;
} tw_lt_matmul;

typedef struct tw_lt_transform {
    uint32_t scale_type, pointer_mode, a_op, b_op;
} tw_lt_transform;

// Only kept, since there is one algorithm and it needs no workspace.
typedef struct tw_lt_preference {
    uint32_t search_mode, reductions, alignments[4];
    float most_waves;
    uint64_t workspace_bytes, implementations;
} tw_lt_preference;

#endif
