// The one parameter of every BLAS kernel. The library and the kernels both include this.
#ifndef TW_CLIENT_LIBS_BLAS_JOB_H
#define TW_CLIENT_LIBS_BLAS_JOB_H

#include <stdint.h>

typedef enum tw_element {
    TW_REAL32,
    TW_REAL64,
    TW_COMPLEX32,
    TW_COMPLEX64,
    TW_INT32, // kernels compute in this and the types above; those below are only stored
    TW_INT8,
    TW_HALF,
    TW_BFLOAT,
    TW_NO_ELEMENT
} tw_element;

// The logarithm of an element's size.
#define TW_ELEMENT_SHIFT(element) (0x11024332U >> (element)*4 & 7)

// An operand's form is its element and these.
enum {
    TW_ELEMENT_MASK = 7,
    TW_CONJUGATED = 8,
    TW_INDIRECT = 16, // a matrix's address is that of an array of pointers; a scalar's words hold its address
    TW_BY_ROWS = 32,  // the elements of a row are nearer to each other than those of a column
    TW_ALIGNED = 64,  // they are adjacent, and the kernel's own runs of them are aligned
};

typedef enum tw_structure {
    TW_DENSE,
    TW_BANDED,    // zeros beyond `below` and `above`, which covers triangles too
    TW_SYMMETRIC, // one of those is 0, and that side mirrors the other
    TW_HERMITIAN
} tw_structure;

typedef enum tw_part {
    TW_WHOLE,
    TW_LOWER,
    TW_UPPER
} tw_part;

typedef enum tw_activation {
    TW_NO_ACTIVATION,
    TW_RELU,
    TW_GELU,
    TW_RELU_GRADIENT,
    TW_GELU_GRADIENT
} tw_activation;

typedef enum tw_reduction {
    TW_DOT,
    TW_SUM_OF_SIZES,
    TW_NORM,
    TW_LARGEST,
    TW_SMALLEST
} tw_reduction;

// All that a kernel branches on. A variant of a kernel has these bits as LOAD_TIME_NUMBER(0).
typedef union tw_mode {
    uint64_t bits;
    struct {
        uint8_t a, b, c, d; // forms
        unsigned alpha : 5, beta : 5;
        unsigned reads_c : 1;
        unsigned structure : 2, has_unit_diagonal : 1; // of A
        unsigned part : 2, has_real_diagonal : 1;      // of D
        unsigned has_bias : 1, bias : 3, activation : 3, has_aux : 1, aux : 3;
        unsigned is_turned : 1; // D is the transpose of what the bias and the auxiliary matrix go with
        unsigned only_sums : 1; // there is no B
        unsigned fuses : 1;
        unsigned zero_multiplies : 1; // an alpha of 0 does not leave out what it multiplies
    } is;
} tw_mode;

// Steps count elements. With TW_INDIRECT, `batch_step` is an offset from each pointer.
typedef struct tw_operand {
    uint64_t address;
    int64_t batch_step;
    int32_t row_step, column_step;
} tw_operand;

enum {
    TW_SLICE_UNIT = 64, // the layers of a grid share the depth in multiples of this
    TW_PLAIN_THREADS = 256,
    TW_TALLY_BYTES = 32,
};

// For a product, D = activation(alpha * A * transpose(B) + beta * C + bias), where A is m by k and B is n by
// k. At 192 bytes, this just fits the push constants of most GPUs.
typedef struct tw_job {
    tw_operand a, b, c, d;
    uint64_t alpha[2], beta[2];
    uint64_t bias, aux;
    int64_t aux_batch_step; // for ReLU, these two count bits
    int32_t aux_step, bias_batch_step;
    int32_t m, n, k, batches;
    int32_t below, above;
    tw_mode mode;
} tw_job;

#endif
